// SPDX-License-Identifier: GPL-2.0

//! What the hooks do without a lock: counting runnable threads, and choosing the time slices to count.

#[path = "../../rust/corral/tasks/throttle.rs"]
mod throttle;

use kernel::{prelude::*, sync::rcu};
use kernel_ext::runnable_count::{RunnableBit, RunnableCount};
use throttle::SampleThrottle;

const SECOND_NS: u64 = 1_000_000_000;

fn set(bit: &RunnableBit, runnable: bool) -> bool {
    bit.set(runnable, (&rcu::read_lock()).into())
}

#[derive(Default)]
struct Outcome {
    skipped: u64,
    /// For each place in the cycle.
    counted: [u64; 4],
    /// The run time that the counted slices stand for.
    covered_ns: u64,
}

/// Runs a thread for a second, in `slices_ns` over and over.
fn run(slices_ns: &[u64]) -> Outcome {
    let throttle = SampleThrottle::new();
    let (mut run_time_ns, mut outcome) = (0, Outcome::default());
    for (place, &slice_ns) in slices_ns.iter().enumerate().cycle() {
        if run_time_ns >= SECOND_NS {
            break;
        }
        throttle.begin_slice(run_time_ns);
        run_time_ns += slice_ns;
        if throttle.end_slice() {
            outcome.counted[place] += 1;
            outcome.covered_ns += throttle.cover(slice_ns, Some(run_time_ns));
        } else {
            outcome.skipped += 1;
        }
    }
    outcome
}

#[kunit_tests(corral_hooks)]
mod tests {
    use super::*;

    #[test]
    fn a_bit_takes_its_state_from_count_to_count() -> Result {
        let (one, other) = (
            RunnableCount::new(GFP_KERNEL)?,
            RunnableCount::new(GFP_KERNEL)?,
        );
        let (bit, neighbour) = (RunnableBit::default(), RunnableBit::default());
        assert!(set(&bit, true) && !set(&bit, true));
        bit.join(Some(&one));
        neighbour.join(Some(&one));
        assert_eq!(one.count(), 1);
        set(&neighbour, true);
        bit.join(Some(&other));
        assert_eq!((one.count(), other.count()), (1, 1));
        drop(neighbour);
        assert_eq!(one.count(), 0);
        drop(other);
        assert!(set(&bit, false));
        Ok(())
    }

    #[test]
    fn a_sealed_bit_stays_lowered() -> Result {
        let (count, bit) = (RunnableCount::new(GFP_KERNEL)?, RunnableBit::default());
        bit.join(Some(&count));
        set(&bit, true);
        let was_set = bit.seal((&rcu::read_lock()).into());
        bit.join(Some(&count));
        assert!(was_set && !set(&bit, true) && !bit.is_set());
        assert_eq!(count.count(), 0);
        Ok(())
    }

    #[test]
    fn long_slices_and_short_ones_among_them_are_all_counted() {
        for slices_ns in [&[1_000_000][..], &[10_000, 10_000, 10_000, 4_970_000]] {
            let outcome = run(slices_ns);
            assert_eq!((outcome.skipped, outcome.covered_ns), (0, SECOND_NS));
        }
    }

    #[test]
    fn short_slices_are_sampled_evenly_and_stand_for_the_rest() {
        let outcome = run(&[10_000]);
        assert!((1000..1100).contains(&outcome.counted[0]));
        assert!((SECOND_NS - 10_000_000..=SECOND_NS).contains(&outcome.covered_ns));
        let outcome = run(&[900_000, 10_000, 10_000, 10_000]);
        assert!(outcome
            .counted
            .iter()
            .all(|count| (200..320).contains(count)));
    }

    #[test]
    fn a_gap_is_made_up_once_and_not_at_a_tick() {
        let throttle = SampleThrottle::new();
        while throttle.begin_slice(1) {
            throttle.end_slice();
        }
        throttle.count_the_rest();
        assert_eq!(throttle.cover(4000, None), 4000);
        assert!(throttle.end_slice());
        assert_eq!(throttle.cover(1000, Some(7000)), 3000);
        assert_eq!(throttle.cover(1000, Some(9000)), 1000);
    }
}
