// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The sizes of the chunks, and when the loop ends.

use super::*;

#[test]
fn static_hands_out_the_example_of_the_thesis() {
    for cores in [[Big, Big, Small, Small], [Small, Small, Big, Big]] {
        let mut scenario = Scenario::new(Method::Static, 120);
        scenario.cores = cores.into();
        let outcome = scenario.run();
        let expected = cores.map(|core| if core == Big { 40 } else { 20 });
        assert_eq!(outcome.shares(), expected);
        assert_eq!(outcome.end_ns, 40 * MILLISECOND);
        // Chunks of one iteration would come to the same shares.
        assert!(outcome.calls() <= 40, "{:?}", outcome.chunks);
    }
}

#[test]
fn hybrid_leaves_a_fifth_to_single_chunks() {
    let outcome = Scenario::new(Method::Hybrid, 6000).run();
    assert_eq!(outcome.shares(), [2000, 2000, 1000, 1000]);
    for (chunks, fifth) in outcome.chunks.iter().zip([400, 400, 200, 200]) {
        let singles = chunks.iter().rev().take_while(|&&size| size == 1).count();
        assert!((fifth..fifth + 3).contains(&singles), "{singles}");
        assert!(chunks.len() < singles + 20);
    }
}

#[test]
fn dynamic_gives_big_cores_the_factor_in_chunks() {
    let mut scenario = Scenario::new(Method::Dynamic, 6000);
    scenario.schedule = schedule(Method::Dynamic, 5);
    let outcome = scenario.run();
    assert_eq!([outcome.largest(0), outcome.largest(2)], [10, 5]);
}

#[test]
fn guided_gives_each_its_share_of_what_is_left() {
    let mut scenario = Scenario::new(Method::Guided, 3003);
    scenario.cores = vec![Small, Big];
    // The big thread samples twice while the small one samples once.
    let outcome = scenario.run();
    assert_eq!([outcome.largest(0), outcome.largest(1)], [1000, 1333]);
}

#[test]
fn every_method_ends_an_even_loop_on_time() {
    for method in Method::ALL {
        let outcome = Scenario::new(method, 6000).run();
        outcome.assert_ends_near(2000 * MILLISECOND);
    }
}

#[test]
fn very_short_iterations_fall_back_to_static() {
    for method in Method::ALL {
        let mut scenario = Scenario::new(method, 600_000);
        scenario.cost_ns = |_| 10;
        let outcome = scenario.run();
        assert!(outcome.calls() < 100, "{method:?}: {}", outcome.calls());
        outcome.assert_ends_near(2 * MILLISECOND);
    }
}

#[test]
fn the_fall_back_ends_when_iterations_grow() {
    let mut scenario = Scenario::new(Method::Dynamic, 12_000);
    scenario.cost_ns = |index| if index < 6000 { 10_000 } else { MILLISECOND };
    let outcome = scenario.run();
    assert!(outcome.largest(0) > 50 && outcome.calls() > 3000);
    outcome.assert_ends_near(2020 * MILLISECOND);
}

#[test]
fn a_migration_in_mid_loop_does_not_cost_the_loop() {
    for method in [Method::Static, Method::Hybrid, Method::Dynamic] {
        for swap_ms in (100..2000).step_by(100) {
            let mut scenario = Scenario::new(method, 6000);
            scenario.swap_ns = swap_ms * MILLISECOND;
            // With fixed shares it would end after up to 3.9 seconds.
            let end_ms = scenario.run().end_ns / MILLISECOND;
            assert!(end_ms <= 2200, "{method:?} at {swap_ms}: {end_ms}");
        }
    }
}

#[test]
fn chunks_follow_a_migration() {
    let mut scenario = Scenario::new(Method::Dynamic, 6000);
    scenario.swap_ns = 1000 * MILLISECOND;
    let chunks = scenario.run().chunks;
    let early_and_late = |sizes: &[u64]| [sizes[10], sizes[sizes.len() - 10]];
    assert_eq!(early_and_late(&chunks[0]), [2, 1]);
    assert_eq!(early_and_late(&chunks[2]), [1, 2]);
}

#[test]
fn the_others_run_the_share_of_a_parked_thread() {
    for method in Method::ALL {
        let mut scenario = Scenario::new(method, 6001);
        scenario.parked_ns = 1..u64::MAX;
        let outcome = scenario.run();
        assert_eq!(outcome.shares()[0], 1);
        outcome.assert_ends_near(3000 * MILLISECOND);
    }
}

#[test]
fn a_thread_that_is_woken_finds_work() {
    for method in Method::ALL {
        let mut scenario = Scenario::new(method, 3000);
        scenario.cores = vec![Big, Big];
        scenario.parked_ns = 0..1000 * MILLISECOND;
        scenario.run().assert_ends_near(2000 * MILLISECOND);
    }
}

#[test]
fn a_few_skipped_iterations_do_not_leave_the_rest_to_one_thread() {
    for count in [64, 1000] {
        let mut scenario = Scenario::new(Method::Dynamic, count);
        scenario.cost_ns = |iteration| if iteration < 10 { 100 } else { MILLISECOND };
        // The others are still waking when the first thread has run those.
        scenario.late_ns = 10_000;
        let end_ns = scenario.run().end_ns;
        let max_ns = count * MILLISECOND * 2 / 5;
        assert!(end_ns <= max_ns, "{end_ns} for {count}");
    }
}
