// SPDX-License-Identifier: GPL-2.0

//! HSP and AARR: who gets the big cores.

use kernel::prelude::*;

#[kunit_tests(corral_hsp)]
mod tests {
    use crate::hybrid::{cpus, hundredths, Hybrid, CLASSES, MODEL};
    use corral_aarr::Aarr;
    use corral_hsp::{utility, Hsp, ESTIMATORS};
    use corral_policy::{ApplicationId, Facilities, Fixed, Policy, ProcessHints};
    use kernel::alloc::{flags::GFP_KERNEL, KBox};

    fn machine<P: Policy>(big: u32, small: u32) -> KBox<Hybrid<P>> {
        KBox::new(Hybrid::new(big, small), GFP_KERNEL).unwrap()
    }

    fn tell(machine: &mut Hybrid<Hsp>, thread: usize, factor: u64) {
        machine.thread(thread).speedup = Some(Fixed::ratio(factor, 100));
        machine.decide();
    }

    #[test]
    fn utility_is_the_factor_until_the_threads_outnumber_the_big_cores() {
        let of = |threads| hundredths(utility(Fixed::ratio(262, 100), threads, 8));
        assert_eq!([1, 8, 12, 16].map(of), [262, 262, 208, 181]);
    }

    #[test]
    fn every_estimator_finds_the_two_highest_factors() {
        for estimator in 0..ESTIMATORS.len() {
            let mut machine = machine::<Hsp>(2, 2);
            machine.view.facilities = Facilities::COUNTERS.and(Facilities::THREAD_DIRECTOR);
            machine.parameters.estimator = estimator;
            machine.policy.on_file("model", Some(MODEL)).unwrap();
            let [.., worst] = CLASSES.map(|code| machine.start(1, code));
            machine.run(20);
            // Only `sample` keeps visiting: each thread once in 4 seconds.
            let visits = if estimator == 0 { 2 } else { 0 };
            let expected = [visits, 80 - visits, 80 - visits, visits];
            assert_eq!(machine.big_periods(80), expected);
            assert!(!machine.is_big(worst));
        }
    }

    #[test]
    fn a_swap_needs_more_than_the_hysteresis() {
        let mut machine = machine::<Hsp>(1, 1);
        let [holder, challenger] = [(); 2].map(|()| machine.start(1, CLASSES[0]));
        tell(&mut machine, holder, 197);
        for (factor, wins) in [(167, false), (206, false), (208, true), (190, true)] {
            tell(&mut machine, challenger, factor);
            assert_eq!(
                [challenger, holder].map(|thread| machine.is_big(thread)),
                [wins, !wins]
            );
        }
    }

    #[test]
    fn an_applications_threads_swap_only_by_priority() {
        let mut machine = machine::<Hsp>(1, 1);
        machine.view.facilities = Facilities::COUNTERS;
        let first = machine.start(2, CLASSES[0]);
        tell(&mut machine, first, 167);
        tell(&mut machine, first + 1, 262);
        assert_eq!(machine.big_periods(60), [60, 0]);
        tell(&mut machine, first + 1, 131);
        machine.thread(first + 1).hints.big_core_priority = 1;
        machine.decide();
        assert_eq!(machine.big_periods(60), [0, 60]);
    }

    /// The thesis's figure 3.23, on a machine with no counters.
    #[test]
    fn sequential_programs_and_the_master_go_first_and_workers_fill_in() {
        let mut machine = machine::<Hsp>(8, 8);
        let master = machine.start(12, CLASSES[0]);
        machine.thread(master).hints.big_core_priority = 1;
        machine.run(1);
        let sequential = [(); 4].map(|()| machine.start(1, CLASSES[0]));
        machine.run(2);
        assert_eq!(sequential.map(|thread| machine.is_big(thread)), [true; 4]);
        assert!(machine.is_big(master));
        assert_eq!(machine.load(&cpus("0-7")), 8);

        let moves = machine.statistic("moves");
        machine.view.applications.pop();
        machine.view.applications.pop();
        machine.decide();
        assert_eq!(machine.load(&cpus("0-7")), 8);
        assert_eq!(machine.statistic("moves"), moves + 2);
    }

    #[test]
    fn a_pause_keeps_the_big_core_and_a_sleep_gives_it_up() {
        let mut machine = machine::<Hsp>(1, 1);
        let [best, other] = [(); 2].map(|()| machine.start(1, CLASSES[0]));
        tell(&mut machine, best, 262);
        machine.run(2);
        machine.thread(best).run_time_ns += 1;
        machine.thread(best).runnable = false;
        machine.decide();
        assert!(!machine.is_big(other) && machine.plan.wants_follow_up());
        machine.decide();
        assert!(machine.is_big(other));
        machine.decide();
        assert!(!machine.plan.wants_follow_up());
        machine.thread(best).runnable = true;
        machine.decide();
        assert_eq!(
            [best, other].map(|thread| machine.is_big(thread)),
            [true, false]
        );
    }

    #[test]
    fn a_starting_program_sees_all_its_cpus() {
        let mut machine = machine::<Hsp>(1, 1);
        let main = machine.start(1, CLASSES[0]);
        machine.thread(main).is_main = true;
        machine.decide();
        assert!(!machine.is_big(main) && machine.plan.wants_follow_up());
        machine.run(1);
        assert!(machine.is_big(main));
    }

    #[test]
    fn whole_cores_fill_before_siblings_and_the_fastest_first() {
        let mut machine = machine::<Hsp>(4, 3);
        (machine.view.sibling_cpus, machine.view.slow_cpus) = (cpus("1,3"), cpus("6"));
        let loads = [(); 9].map(|()| {
            machine.start(1, CLASSES[0]);
            machine.decide();
            ["0-3", "4-5", "6"].map(|list| machine.load(&cpus(list)))
        });
        assert_eq!(loads[..3], [[1, 0, 0], [2, 0, 0], [2, 1, 0]]);
        assert_eq!(loads[3..6], [[2, 2, 0], [2, 2, 1], [3, 2, 1]]);
        assert_eq!(loads[6..], [[4, 2, 1], [4, 2, 2], [4, 3, 2]]);
    }

    #[test]
    fn threads_of_a_narrow_affinity_do_not_pile_on_its_one_big_core() {
        let mut machine = machine::<Hsp>(4, 4);
        let first = machine.start(2, CLASSES[0]);
        (first..first + 2).for_each(|thread| machine.thread(thread).allowed = cpus("0,7"));
        machine.run(2);
        assert_eq!(["0", "7"].map(|list| machine.load(&cpus(list))), [1, 1]);
    }

    #[test]
    fn a_malleable_team_is_asked_to_leave_room() {
        let mut machine = machine::<Hsp>(4, 4);
        machine.start(8, CLASSES[0]);
        let hints = ProcessHints {
            malleable: true,
            ..ProcessHints::default()
        };
        machine.view.applications[0].hints.push(hints).unwrap();
        let targets = [0, 2, 20].map(|threads| {
            machine.start(threads, CLASSES[0]);
            machine
                .view
                .applications
                .retain(|app| !app.threads.is_empty());
            machine.decide();
            machine.plan.grant(ApplicationId(0))?.thread_target
        });
        assert_eq!(targets, [None, Some(6), Some(2)]);
    }

    #[test]
    fn aarr_shares_big_core_time_equally_and_a_newcomer_is_owed_nothing() {
        let mut machine = machine::<Aarr>(2, 3);
        machine.start(3, CLASSES[2]);
        machine.start(1, CLASSES[3]);
        machine.decide();
        let near = |share: u32, wanted: u32| share.abs_diff(wanted) <= 4;
        assert!(machine
            .big_periods::<4>(200)
            .iter()
            .all(|&periods| near(periods, 100)));
        machine.start(1, CLASSES[0]);
        machine.decide();
        assert!(machine
            .big_periods::<5>(100)
            .iter()
            .all(|&periods| near(periods, 40)));
    }
}
