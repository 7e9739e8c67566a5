// SPDX-License-Identifier: GPL-2.0

//! When a batch starts another job.

pub(super) struct Room {
    cores: usize,
    most_waiting: usize,
    is_draining: bool,
}

impl Room {
    pub(super) fn new(cores: usize, most_waiting: usize) -> Self {
        Self {
            cores,
            most_waiting,
            is_draining: false,
        }
    }

    pub(super) fn is_draining(&self) -> bool {
        self.is_draining
    }

    /// Of the `started` jobs that have not ended, `waiting` are held in a beacon.
    ///
    /// Heavy jobs that come faster than they fit must overflow the cache at some time. Taking one
    /// more for each that leaves would keep it overflowing for good. So once the room is full, the
    /// cores go to those who wait until none does, and then the cache is in order again.
    pub(super) fn takes_another(&mut self, started: usize, waiting: usize) -> bool {
        let is_full = waiting >= self.most_waiting;
        let has_enough = started >= self.cores + self.most_waiting.min(waiting);
        self.is_draining = waiting > 0 && (self.is_draining || is_full && has_enough);
        match self.is_draining {
            true => started < self.cores,
            false => !has_enough,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Room;

    #[test]
    fn a_job_starts_for_each_free_core() {
        let mut room = Room::new(4, 12);
        let states = [(3, 0), (4, 0), (4, 1), (5, 1), (15, 12), (16, 13)];
        assert_eq!(
            states.map(|(started, waiting)| room.takes_another(started, waiting)),
            [true, false, true, false, true, false]
        );
    }

    #[test]
    fn a_full_room_empties_before_it_takes_more() {
        let mut room = Room::new(4, 12);
        let states = [(16, 12), (15, 12), (8, 5), (4, 1), (3, 0), (4, 1)];
        assert_eq!(
            states.map(|(started, waiting)| room.takes_another(started, waiting)),
            [false, false, false, false, true, true]
        );
    }

    #[test]
    fn there_is_always_a_job_for_each_core() {
        for most_waiting in [0, 2] {
            let mut room = Room::new(4, most_waiting);
            assert!(!room.takes_another(4 + most_waiting, 9));
            assert!(room.takes_another(3, 9));
        }
    }
}
