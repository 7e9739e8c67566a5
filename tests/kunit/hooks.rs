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

/// Runs a thread for a second, in `turns_ns` over and over. Returns how many turns were skipped
/// and metered, and the run time that the metered ones stand for.
fn run(turns_ns: &[u64]) -> (u64, u64, u64) {
    let pace = Pace::new();
    let (mut run_time_ns, mut skipped, mut metered, mut covered_ns) = (0, 0, 0, 0);
    for &turn_ns in turns_ns.iter().cycle() {
        if run_time_ns >= SECOND_NS {
            break;
        }
        pace.begin_turn(run_time_ns);
        run_time_ns += turn_ns;
        if pace.end_turn() {
            metered += 1;
            covered_ns += pace.cover(turn_ns, Some(run_time_ns));
        } else {
            skipped += 1;
        }
    }
    (skipped, metered, covered_ns)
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
        assert_eq!(run(&[1_000_000]), (0, 1000, SECOND_NS));
        assert_eq!(
            run(&[10_000, 10_000, 10_000, 4_970_000]),
            (0, 800, SECOND_NS)
        );
    }

    #[test]
    fn short_turns_are_sampled_and_stand_for_the_rest() {
        let (skipped, metered, covered_ns) = run(&[10_000]);
        assert_eq!((skipped + metered, metered), (100_000, 1016));
        assert!((SECOND_NS - 1_000_000..=SECOND_NS).contains(&covered_ns));
    }

    #[test]
    fn a_gap_is_made_up_once_and_not_at_a_tick() {
        let pace = Pace::new();
        while pace.begin_turn(0) {
            pace.end_turn();
        }
        pace.meter_the_rest();
        assert_eq!(pace.cover(4000, None), 4000);
        assert!(pace.end_turn());
        assert_eq!(pace.cover(1000, Some(7000)), 3000);
        assert_eq!(pace.cover(1000, Some(9000)), 1000);
    }
}
