// SPDX-License-Identifier: GPL-2.0

//! The Elasticity Manager with SCAF's split.

use crate::scene::{cpus, Scene};
use corral_elastic::Split;
use kernel::prelude::*;

fn scaf_on(list: &str) -> Scene {
    let mut scene = Scene::new([cpus(list)]);
    scene.parameters.split = Split::Scaf;
    scene
}

#[kunit_tests(corral_scaf)]
mod tests {
    use super::scaf_on;
    use crate::scene::{cpus, MS};
    use corral_policy::CpuSet;

    /// Speedups of 8 on 12 threads and of 1.5 on 4.
    #[test]
    fn the_papers_example_gives_14_and_2() {
        let mut scene = scaf_on("0-15");
        let apps = [(); 2].map(|()| scene.malleable(CpuSet::ALL, None));
        scene.report(apps[0], 2, 3, 12);
        scene.report(apps[1], 3, 8, 4);
        scene.decide();
        assert_eq!(apps.map(|app| scene.held(app).count()), [14, 2]);
        assert_eq!(scene.grant(apps[1]).thread_target, Some(2));
    }

    #[test]
    fn rigid_load_comes_off_and_no_gain_still_gets_a_core() {
        let mut scene = scaf_on("0-7");
        scene.rigid(3);
        let apps = [(); 2].map(|()| scene.malleable(CpuSet::ALL, None));
        scene.report(apps[0], 1, 1, 4);
        scene.report(apps[1], 1, 4, 4);
        scene.decide();
        assert_eq!(apps.map(|app| scene.held(app).count()), [4, 1]);
    }

    #[test]
    fn unmanaged_load_keeps_the_cores_that_it_runs_on() {
        let mut scene = scaf_on("0-7");
        let app = scene.malleable(CpuSet::ALL, None);
        for cpu in [2, 5] {
            scene.load(cpu, 100, Default::default());
        }
        scene.settle();
        assert_eq!(scene.held(app), cpus("0-1,3-4,6-7"));
        scene.view.unmanaged.clear();
        (0..3).for_each(|_| scene.decide());
        assert_eq!(scene.held(app), cpus("0-7"));
    }

    #[test]
    fn a_silent_client_is_rigid_until_it_speaks() {
        let mut scene = scaf_on("0-7");
        let [quiet, other] = [(); 2].map(|()| scene.malleable(CpuSet::ALL, None));
        scene.report(other, 1, 1, 4);
        scene.keep_busy(quiet, 1);
        for (now_ms, beat, lent) in [(0, 1, 4), (2000, 1, 4), (2001, 1, 7), (2002, 2, 4)] {
            scene.view.now_ns = now_ms * MS;
            scene.app(quiet).hints[0].heartbeat = Some(beat);
            scene.decide();
            assert_eq!(scene.held(other).count(), lent);
            assert_eq!(scene.grant(quiet).confined, lent == 4);
        }
    }

    #[test]
    fn only_rivals_are_asked_to_measure() {
        let mut scene = scaf_on("0-7");
        let first = scene.malleable(CpuSet::ALL, None);
        scene.decide();
        assert!(!scene.grant(first).wants_efficiency);
        scene.malleable(CpuSet::ALL, None);
        scene.decide();
        assert!(scene.grant(first).wants_efficiency);
    }
}
