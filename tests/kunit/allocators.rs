// SPDX-License-Identifier: GPL-2.0

//! The Elasticity Manager with the splits for work-stealing programs.

use crate::scene::{cpus, Scene};
use corral_elastic::Split;
use kernel::prelude::*;

fn eight_cores(split: Split) -> Scene {
    let mut scene = Scene::new([cpus("0-7")]);
    scene.parameters.split = split;
    scene
}

#[kunit_tests(corral_allocators)]
mod tests {
    use super::{eight_cores, Split};
    use corral_policy::CpuSet;

    #[test]
    fn deq_gives_nobody_more_than_its_desire() {
        let mut scene = eight_cores(Split::Deq);
        let apps = [(); 3].map(|()| scene.malleable(CpuSet::ALL, None));
        scene.app(apps[0]).hints[0].desire = Some(1);
        scene.app(apps[1]).hints[0].desire = Some(9);
        scene.decide();
        assert_eq!(apps.map(|app| scene.held(app).count()), [1, 4, 3]);
        scene.app(apps[1]).hints[0].desire = Some(2);
        scene.app(apps[2]).hints[0].max_threads = Some(3);
        scene.decide();
        assert_eq!(apps.map(|app| scene.held(app).count()), [1, 2, 3]);
    }

    #[test]
    fn drep_moves_cores_only_when_a_job_comes_or_goes() {
        let mut scene = eight_cores(Split::Drep);
        let old = scene.malleable(CpuSet::ALL, None);
        scene.decide();
        let new = scene.malleable(CpuSet::ALL, None);
        scene.decide();
        let held = [old, new].map(|app| scene.held(app));
        assert_eq!(held[0].count() + held[1].count(), 8);
        scene.decide();
        assert_eq!([old, new].map(|app| scene.held(app)), held);
        scene.remove(old);
        scene.decide();
        assert_eq!(scene.held(new).count(), 8);
    }

    #[test]
    fn a_flexible_task_is_compressed_while_another_demands_more() {
        let mut scene = eight_cores(Split::Deadline);
        let [flexible, demanding] = [(); 2].map(|()| scene.malleable(CpuSet::ALL, None));
        scene.demand(flexible, [310, 10, 60, 200]);
        for (period, own, other) in [
            (90, (2, Some(90)), (6, Some(60))),
            (30, (5, Some(30)), (3, Some(110))),
        ] {
            scene.demand(demanding, [110, 10, period, 0]);
            scene.decide();
            assert_eq!(
                (scene.admission(demanding), scene.admission(flexible)),
                (own, other)
            );
        }
    }

    #[test]
    fn an_infeasible_demand_is_refused_and_the_one_before_stands() {
        let mut scene = eight_cores(Split::Deadline);
        let [first, second] = [(); 2].map(|()| scene.malleable(CpuSet::ALL, None));
        scene.demand(first, [50, 0, 10, 0]);
        scene.demand(second, [20, 0, 10, 0]);
        scene.decide();
        for demand in [[20, 10, 10, 0], [40, 0, 10, 0]] {
            scene.demand(second, demand);
            scene.decide();
            assert_eq!(
                (scene.admission(first), scene.admission(second)),
                ((5, Some(10)), (2, None))
            );
        }
        scene.remove(first);
        scene.decide();
        assert_eq!(scene.admission(second), (4, Some(10)));
    }

    #[test]
    fn a_half_written_demand_changes_nothing_and_others_get_the_rest() {
        let mut scene = eight_cores(Split::Deadline);
        let [other, task] = [(); 2].map(|()| scene.malleable(CpuSet::ALL, None));
        scene.demand(task, [30, 0, 10, 0]);
        scene.decide();
        scene.demand(task, [70, 0, 10, 0]);
        scene.app(task).hints[0].demand_serial -= 1;
        scene.decide();
        assert_eq!(
            (scene.admission(task), scene.held(other).count()),
            ((3, Some(10)), 5)
        );
        assert!(!scene.held(task).overlaps(&scene.held(other)));
    }
}
