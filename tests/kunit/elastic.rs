// SPDX-License-Identifier: GPL-2.0

//! The Elasticity Manager.

use kernel::prelude::*;

#[kunit_tests(corral_elastic)]
mod tests {
    use crate::scene::{cpus, Scene, MS};
    use corral_policy::{Activity, Alarm, CpuSet, List, ProcessHints};

    #[test]
    fn effective_thread_count_sums_from_the_top() {
        let vector = [10 * MS, 80 * MS, 7 * MS, 2 * MS, MS];
        let activity = Activity(List::collect(vector).unwrap());
        assert_eq!(activity.effective_thread_count(MS), 4);
        assert_eq!(activity.effective_thread_count(3 * MS), 3);
        assert_eq!(activity.effective_thread_count(10 * MS), 2);
        assert_eq!(activity.effective_thread_count(11 * MS), 1);
        assert_eq!(activity.effective_thread_count(91 * MS), 0);
        assert_eq!(Activity::default().effective_thread_count(0), 0);
    }

    /// The thesis's figure 3.9.
    #[test]
    fn lends_and_takes_back() {
        let mut scene = Scene::new([cpus("0-7")]);
        let (rigid, malleable) = (scene.rigid(4), scene.malleable(CpuSet::ALL, None));
        for (busy, lent, target) in [(4, "4-7", 4), (2, "2-7", 6), (4, "4-7", 4)] {
            scene.keep_busy(rigid, busy);
            scene.decide();
            assert_eq!(scene.held(malleable), cpus(lent));
            assert_eq!(scene.grant(malleable).thread_target, Some(target));
            assert!(scene.grant(malleable).confined && !scene.grant(rigid).confined);
        }
    }

    #[test]
    fn takes_back_within_a_window_and_lends_once_the_threads_sleep() {
        let mut scene = Scene::new([cpus("0-7")]);
        let (rigid, malleable) = (scene.rigid(4), scene.malleable(CpuSet::ALL, None));
        scene.keep_busy(rigid, 1);
        scene.decide();
        let (threads, usage_ns) = (1, 8 * MS);
        assert_eq!(scene.grant(rigid).alarm, Some(Alarm { threads, usage_ns }));

        scene.view.window_ends = false;
        scene.record(rigid, 3, &[(1, 4 * MS), (3, 8 * MS)]);
        scene.decide();
        assert_eq!(scene.held(malleable).count(), 5);
        scene.record(rigid, 0, &[]);
        scene.decide();
        assert_eq!(scene.held(malleable).count(), 8);
    }

    #[test]
    fn an_arrival_counts_before_it_has_a_history() {
        let mut scene = Scene::new([cpus("0-7")]);
        let malleable = scene.malleable(CpuSet::ALL, None);
        scene.decide();
        scene.view.window_ends = false;
        let rigid = scene.rigid(3);
        scene.record(rigid, 3, &[]);
        scene.decide();
        assert_eq!(scene.held(malleable), cpus("3-7"));
        scene.remove(rigid);
        scene.decide();
        assert_eq!(scene.held(malleable), cpus("0-7"));
    }

    #[test]
    fn splits_evenly_and_passes_on_what_a_cap_leaves() {
        let mut scene = Scene::new([cpus("0-9")]);
        let apps = [Some(1), None, None].map(|cap| scene.malleable(CpuSet::ALL, cap));
        scene.decide();
        assert_eq!(apps.map(|app| scene.held(app).count()), [1, 5, 4]);
        scene.parameters.max_threads = 3;
        scene.decide();
        assert_eq!(apps.map(|app| scene.held(app).count()), [1, 3, 3]);
    }

    #[test]
    fn a_full_machine_leaves_each_a_core_away_from_pins() {
        let mut scene = Scene::new([cpus("0-3")]);
        let pinned = scene.add([cpus("0")]);
        scene.keep_busy(pinned, 1);
        scene.rigid(8);
        let apps = [(); 2].map(|()| scene.malleable(CpuSet::ALL, None));
        scene.decide();
        assert_eq!(apps.map(|app| scene.held(app)), [cpus("1"), cpus("2")]);
    }

    #[test]
    fn pinned_threads_keep_their_cpus() {
        let mut scene = Scene::new([cpus("0-7")]);
        let rigid = scene.add([cpus("6"), cpus("6"), cpus("3"), CpuSet::ALL]);
        scene.keep_busy(rigid, 3);
        let malleable = scene.malleable(CpuSet::ALL, None);
        scene.decide();
        assert_eq!(scene.held(rigid), cpus("3,6"));
        assert_eq!(scene.held(malleable), cpus("0-2,4-5,7"));
    }

    #[test]
    fn a_pinned_borrower_gets_its_own_cpus() {
        let mut scene = Scene::new([cpus("0-3")]);
        let free = scene.malleable(CpuSet::ALL, None);
        let pinned = scene.malleable(cpus("0-1"), None);
        scene.decide();
        assert_eq!(scene.held(pinned), cpus("0-1"));
        assert_eq!(scene.held(free), cpus("2-3"));
    }

    #[test]
    fn applications_stay_in_one_cache_group() {
        let groups = [cpus("0,2,4,6"), cpus("1,3,5,7")];
        let mut scene = Scene::new(groups);
        let apps = [(); 3].map(|()| scene.malleable(CpuSet::ALL, None));
        scene.decide();
        let held = apps.map(|app| scene.held(app));
        assert_eq!(held.map(|cpus| cpus.count()), [2, 4, 2]);
        assert!(held
            .iter()
            .all(|cpus| groups.iter().any(|g| cpus.is_within(g))));
    }

    #[test]
    fn a_lone_borrower_spans_groups_only_if_allowed() {
        let mut scene = Scene::new([cpus("0-3"), cpus("4-7")]);
        let (rigid, malleable) = (scene.rigid(2), scene.malleable(CpuSet::ALL, None));
        scene.decide();
        assert_eq!(scene.held(rigid), cpus("0-1"));
        assert_eq!(scene.held(malleable), cpus("2-7"));
        scene.parameters.span_groups = false;
        scene.decide();
        assert_eq!(scene.held(malleable), cpus("4-7"));
    }

    #[test]
    fn a_small_team_does_not_cap_the_rest_of_its_application() {
        let mut scene = Scene::new([cpus("0-7")]);
        let mixed = scene.rigid(3);
        let team = ProcessHints {
            pid: 7,
            malleable: true,
            max_threads: Some(2),
            ..Default::default()
        };
        scene.app(mixed).hints.push(team).unwrap();
        scene.decide();
        assert_eq!(scene.held(mixed).count(), 5);
        assert_eq!(scene.grant(mixed).thread_target, Some(2));
    }

    #[test]
    fn idle_applications_can_keep_a_core() {
        let mut scene = Scene::new([cpus("0-3")]);
        scene.add([CpuSet::ALL]);
        let malleable = scene.malleable(CpuSet::ALL, None);
        scene.parameters.idle_reserve = 1;
        scene.decide();
        assert_eq!(scene.held(malleable), cpus("1-3"));
    }
}
