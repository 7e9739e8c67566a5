// SPDX-License-Identifier: GPL-2.0

//! Decides when a batch starts another job.

pub(super) struct Admission {
    cores: usize,
    max_waiting: usize,
    pub(super) is_draining: bool,
}

impl Admission {
    pub(super) fn new(cores: usize, max_waiting: usize) -> Self {
        Self {
            cores,
            max_waiting,
            is_draining: false,
        }
    }

    /// Of the `started` jobs that have not ended, `waiting` are held in a beacon.
    ///
    /// Heavy jobs that arrive faster than they fit in the cache must overflow it at some time.
    /// Starting one more for each that ends would keep it overflowing. So once `max_waiting` jobs
    /// wait, the cores go to them until none waits, and the cache is no longer oversubscribed.
    pub(super) fn may_start(&mut self, started: usize, waiting: usize) -> bool {
        let is_full = waiting >= self.max_waiting;
        let has_enough = started >= self.cores + self.max_waiting.min(waiting);
        self.is_draining = waiting > 0 && (self.is_draining || is_full && has_enough);
        if self.is_draining {
            return started < self.cores;
        }
        !has_enough
    }
}

#[cfg(test)]
mod tests {
    use super::Admission;

    /// The decisions of a batch on 4 cores, as it goes through `states`.
    fn decisions(states: [(usize, usize); 6]) -> [bool; 6] {
        let mut admission = Admission::new(4, 12);
        states.map(|(started, waiting)| admission.may_start(started, waiting))
    }

    #[test]
    fn a_job_starts_for_each_free_core() {
        let states = [(3, 0), (4, 0), (4, 1), (5, 1), (15, 12), (16, 13)];
        assert_eq!(decisions(states), [true, false, true, false, true, false]);
    }

    #[test]
    fn at_the_limit_the_waiting_jobs_drain_before_more_start() {
        let states = [(16, 12), (15, 12), (8, 5), (4, 1), (3, 0), (4, 1)];
        assert_eq!(decisions(states), [false, false, false, false, true, true]);
    }

    #[test]
    fn there_is_always_a_job_for_each_core() {
        for max_waiting in [0, 2] {
            let mut admission = Admission::new(4, max_waiting);
            assert!(!admission.may_start(4 + max_waiting, 9));
            assert!(admission.may_start(3, 9));
        }
    }
}
