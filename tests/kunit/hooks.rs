// SPDX-License-Identifier: GPL-2.0

//! What the hooks do without a lock: counting runnable threads, and choosing the turns to meter.

#[path = "../../rust/corral/tracker/pace.rs"]
mod pace;

use kernel::{prelude::*, sync::rcu};
use kernel_ext::tally::{Flag, Tally};
use pace::Pace;

const SECOND_NS: u64 = 1_000_000_000;

const fn tick_ns() -> u64 {
    4_000_000
}

fn set(flag: &Flag, raised: bool) -> bool {
    flag.set(raised, (&rcu::read_lock()).into())
}

#[derive(Default)]
struct Outcome {
    skipped: u64,
    /// For each place in the cycle.
    metered: [u64; 4],
    /// The run time that the metered turns stand for.
    covered_ns: u64,
}

/// Runs a thread for a second, in `turns_ns` over and over.
fn run(turns_ns: &[u64]) -> Outcome {
    let pace = Pace::new();
    let (mut run_time_ns, mut outcome) = (0, Outcome::default());
    for (place, &turn_ns) in turns_ns.iter().enumerate().cycle() {
        if run_time_ns >= SECOND_NS {
            break;
        }
        pace.begin_turn(run_time_ns);
        run_time_ns += turn_ns;
        if pace.end_turn() {
            outcome.metered[place] += 1;
            outcome.covered_ns += pace.cover(turn_ns, Some(run_time_ns));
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
    fn a_flag_takes_its_weight_from_tally_to_tally() -> Result {
        let (one, other) = (Tally::new(GFP_KERNEL)?, Tally::new(GFP_KERNEL)?);
        let (flag, neighbour) = (Flag::default(), Flag::default());
        assert!(set(&flag, true) && !set(&flag, true));
        flag.join(Some(&one));
        neighbour.join(Some(&one));
        assert_eq!((one.count(), flag.group()), (1, neighbour.group()));
        set(&neighbour, true);
        flag.join(Some(&other));
        assert_eq!((one.count(), other.count()), (1, 1));
        assert!(flag.group() != neighbour.group());
        drop(neighbour);
        assert_eq!(one.count(), 0);
        drop(other);
        assert!(set(&flag, false));
        Ok(())
    }

    #[test]
    fn a_sealed_flag_stays_lowered() -> Result {
        let (tally, flag) = (Tally::new(GFP_KERNEL)?, Flag::default());
        flag.join(Some(&tally));
        set(&flag, true);
        let was_raised = flag.seal((&rcu::read_lock()).into());
        flag.join(Some(&tally));
        assert!(was_raised && !set(&flag, true) && !flag.is_raised());
        assert_eq!(tally.count(), 0);
        Ok(())
    }

    #[test]
    fn long_turns_and_short_ones_among_them_are_all_metered() {
        for turns_ns in [&[1_000_000][..], &[10_000, 10_000, 10_000, 4_970_000]] {
            let outcome = run(turns_ns);
            assert_eq!((outcome.skipped, outcome.covered_ns), (0, SECOND_NS));
        }
    }

    #[test]
    fn short_turns_are_sampled_evenly_and_stand_for_the_rest() {
        let outcome = run(&[10_000]);
        assert!((1000..1100).contains(&outcome.metered[0]));
        assert!((SECOND_NS - 10_000_000..=SECOND_NS).contains(&outcome.covered_ns));
        let outcome = run(&[900_000, 10_000, 10_000, 10_000]);
        assert!(outcome.metered.iter().all(|it| (200..320).contains(it)));
    }

    #[test]
    fn a_gap_is_made_up_once_and_not_at_a_tick() {
        let pace = Pace::new();
        while pace.begin_turn(1) {
            pace.end_turn();
        }
        pace.meter_the_rest();
        assert_eq!(pace.cover(4000, None), 4000);
        assert!(pace.end_turn());
        assert_eq!(pace.cover(1000, Some(7000)), 3000);
        assert_eq!(pace.cover(1000, Some(9000)), 1000);
    }
}
