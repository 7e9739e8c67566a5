// SPDX-License-Identifier: GPL-2.0

//! Decides when a batch starts another job.

/// A batch starts one more job for each that the plugin holds back, up to a limit.
///
/// Towards the end that limit falls, so that none is held back once there is only one job left to
/// start for each core. Otherwise the heavy jobs would all run last, and most cores would idle beside
/// the last of them.
pub(super) struct Admission {
    pub(super) cores: usize,
    pub(super) max_waiting: usize,
    pub(super) unstarted: u64,
}

impl Admission {
    /// Whether a job would start if enough of the `started` ones were held back.
    pub(super) fn has_room(&self, started: usize) -> bool {
        let spare = self.unstarted.saturating_sub(self.cores as u64);
        started < self.cores + spare.min(self.max_waiting as u64) as usize
    }

    /// Of the `started` jobs that have not ended, the plugin has `held` back some.
    pub(super) fn may_start(&self, started: usize, held: usize) -> bool {
        started < self.cores + held && self.has_room(started)
    }
}

#[cfg(test)]
mod tests {
    use super::Admission;

    /// The decisions of a batch on 4 cores, for numbers of jobs that are started and held back.
    fn decisions<const N: usize>(unstarted: u64, states: [(usize, usize); N]) -> [bool; N] {
        let admission = Admission {
            cores: 4,
            max_waiting: 12,
            unstarted,
        };
        states.map(|(started, held)| admission.may_start(started, held))
    }

    #[test]
    fn a_job_starts_for_each_free_core_up_to_the_limit() {
        let states = [(3, 0), (4, 0), (4, 1), (5, 1), (15, 12), (16, 13)];
        assert_eq!(
            decisions(99, states),
            [true, false, true, false, true, false]
        );
    }

    #[test]
    fn the_limit_falls_towards_the_end_of_the_list() {
        assert_eq!(decisions(7, [(6, 3), (7, 4), (6, 4)]), [true, false, true]);
        assert_eq!(decisions(1, [(4, 3), (3, 3)]), [false, true]);
    }
}
