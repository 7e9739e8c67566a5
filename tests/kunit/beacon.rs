// SPDX-License-Identifier: GPL-2.0

//! The modes of the beacon scheduler, and its three cases of overlap.

use crate::{scene::cpus, stage::Stage};
use kernel::prelude::*;

const REUSE: bool = true;
const STREAM: bool = false;

#[inline(never)]
fn four_cores() -> KBox<Stage> {
    KBox::new(Stage::new([cpus("0-3")]), GFP_KERNEL).unwrap()
}

#[kunit_tests(corral_beacon)]
mod tests {
    use super::{four_cores, REUSE, STREAM};
    use corral_beacon::Mode;

    #[test]
    fn the_first_beacon_sets_the_mode_and_the_last_completion_ends_it() {
        let mut stage = four_cores();
        let jobs = [(REUSE, 6), (STREAM, 1), (REUSE, 6), (REUSE, 4)]
            .map(|(kind, size)| stage.announce(kind, size, 1000));
        stage.decide(0);
        assert_eq!(
            (stage.mode(), jobs.map(|job| stage.runs(job))),
            (Mode::Reuse, [true, false, false, true])
        );
        stage.complete(jobs[0]);
        stage.complete(jobs[3]);
        stage.decide(1);
        assert_eq!((stage.runs(jobs[1]), stage.runs(jobs[2])), (false, true));
        stage.complete(jobs[2]);
        stage.decide(1);
        assert_eq!((stage.mode(), stage.runs(jobs[1])), (Mode::Stream, true));
        stage.complete(jobs[1]);
        stage.decide(1);
        assert_eq!(stage.mode(), Mode::Free);
    }

    #[test]
    fn enough_waiting_streams_end_reuse_mode_and_run_as_memory_allows() {
        let mut stage = four_cores();
        let reuser = stage.announce(REUSE, 1, 1000);
        let streams = [(); 3].map(|()| stage.announce(STREAM, 400, 1000));
        stage.decide(0);
        stage.decide(250);
        assert_eq!(stage.mode(), Mode::Reuse);
        stage.announce(STREAM, 400, 1000);
        let late = stage.announce(REUSE, 1, 1000);
        stage.decide(1);
        assert_eq!(
            (stage.mode(), stage.runs(late), stage.runs(reuser)),
            (Mode::Stream, false, false)
        );
        assert_eq!(streams.map(|job| stage.runs(job)), [true, true, false]);
    }

    #[test]
    fn reuse_loops_end_stream_mode_only_if_they_would_fill_the_cache() {
        let mut stage = four_cores();
        stage.announce(STREAM, 1, 1000);
        stage.announce(REUSE, 6, 1000);
        stage.decide(0);
        stage.decide(250);
        assert_eq!(stage.mode(), Mode::Stream);
        stage.announce(REUSE, 6, 1000);
        stage.decide(1);
        assert_eq!(stage.mode(), Mode::Reuse);
    }

    #[test]
    fn only_a_small_overlap_is_allowed_and_ends_if_the_first_loop_is_late() {
        let mut stage = four_cores();
        stage.announce(REUSE, 8, 1000);
        let next = stage.announce(REUSE, 8, 2000);
        let runs = [0, 799, 1, 199, 1].map(|ms| {
            stage.decide(ms);
            stage.runs(next)
        });
        assert_eq!(runs, [false, false, true, true, false]);
    }
}
