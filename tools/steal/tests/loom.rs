// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs the roster's own source under loom, which tries the interleavings of a few workers.
//!
//! A lost wake-up shows as a deadlock. The deques are crossbeam's, and here only a count.

#[allow(dead_code)]
#[path = "../src/roster.rs"]
mod roster;

mod sync {
    pub(crate) use loom::sync::{atomic, Condvar, Mutex, MutexGuard};
}

use loom::{cell::UnsafeCell, thread};
use roster::{Flag, Roster, Seat, Work, MUGGABLE, SURPLUS};
use std::sync::Arc;
use sync::atomic::{AtomicUsize, Ordering::*};

fn lock<T>(mutex: &sync::Mutex<T>) -> sync::MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

struct Model {
    roster: Roster,
    queued: Vec<AtomicUsize>,
    /// Touched only with a core in hand. If there is one core, loom proves that it is never shared.
    core: UnsafeCell<usize>,
}

impl Work for Model {
    fn queued(&self, team: usize) -> usize {
        self.queued[team].load(Relaxed)
    }

    fn hire(&self, _: Seat) -> bool {
        true
    }
}

fn seat(team: usize, index: usize) -> Seat {
    Seat { team, index }
}

fn check(teams: usize, workers: usize, scenario: fn(&Arc<Model>)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(move || {
        #[allow(clippy::arc_with_non_send_sync)] // Loom's threads are all on one real thread.
        scenario(&Arc::new(Model {
            roster: Roster::new(teams, workers),
            queued: (0..teams).map(|_| AtomicUsize::new(0)).collect(),
            core: UnsafeCell::new(0),
        }))
    });
}

impl Model {
    fn spawn(self: &Arc<Self>, work: impl FnOnce(&Self) + 'static) -> thread::JoinHandle<()> {
        let model = self.clone();
        thread::spawn(move || work(&model))
    }

    fn inject(&self, team: usize) {
        self.queued[team].fetch_add(1, Relaxed);
        self.roster.offer(self, team);
    }

    /// As the worker's search. Says whether it found a task.
    fn search(&self, seat: Seat, awaited: Option<&Flag>) -> bool {
        let take = || self.queued[seat.team].fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1));
        let found = loop {
            if awaited.is_some_and(Flag::is_set) {
                break false;
            } else if self.flags(seat) & (SURPLUS | MUGGABLE) == 0 && take().is_ok() {
                break true;
            } else if !self.roster.rest(self, seat, awaited, || {}) {
                return false;
            }
        };
        self.roster.end_search(self, seat.team);
        found
    }

    fn flags(&self, seat: Seat) -> u32 {
        self.roster.signals(seat.team).flags()
    }

    fn first_task(&self, seat: Seat) -> bool {
        self.roster.await_core(seat) && self.search(seat, None)
    }

    fn retire(&self, seat: Seat) {
        self.roster.begin_search(seat.team);
        assert!(!self.search(seat, None));
    }

    fn use_core(&self) -> usize {
        // SAFETY: Loom fails the test if two accesses race.
        self.core.with_mut(|uses| unsafe {
            *uses += 1;
            *uses
        })
    }

    /// Two workers of team 0 each get a task, and one core is taken away again.
    fn start_two_then_shrink(&self) {
        self.queued[0].store(2, Relaxed);
        self.roster.allot(self, 2, |_| 2);
        for index in 0..2 {
            assert!(self.first_task(seat(0, index)));
        }
        self.roster.allot(self, 1, |_| 1);
    }
}

#[test]
fn a_task_from_outside_finds_a_worker_that_is_falling_asleep() {
    check(1, 1, |model| {
        model.roster.allot(&**model, 1, |_| 1);
        model.inject(0);
        let worker = model.spawn(|model| {
            assert!(model.first_task(seat(0, 0)));
            model.roster.begin_search(0);
            assert!(model.search(seat(0, 0), None));
        });
        model.inject(0);
        worker.join().unwrap();
    });
}

#[test]
fn a_task_is_not_left_to_a_searcher_who_has_found_another() {
    check(1, 2, |model| {
        model.roster.allot(&**model, 2, |_| 2);
        model.inject(0);
        // Each keeps its core, as with a long task.
        let workers =
            [0, 1].map(|index| model.spawn(move |it| assert!(it.first_task(seat(0, index)))));
        model.inject(0);
        workers.map(|it| it.join().unwrap());
    });
}

#[test]
fn a_suspended_thief_is_mugged_by_the_worker_that_waits_for_it() {
    check(1, 2, |model| {
        model.start_two_then_shrink();
        let flag = Arc::new(Flag::default());
        let stolen = flag.clone();
        let thief = model.spawn(move |model| {
            model.roster.suspend(model, seat(0, 1), || {});
            model.use_core();
            if stolen.set() {
                model.roster.rouse(model, seat(0, 0));
            }
            model.retire(seat(0, 1));
        });
        model.roster.begin_search(0);
        assert!(!model.search(seat(0, 0), Some(&flag)));
        assert_eq!(model.use_core(), 2);
        model.roster.close();
        thief.join().unwrap();
    });
}

#[test]
fn of_two_busy_workers_one_keeps_the_last_core_and_both_finish() {
    check(1, 2, |model| {
        model.start_two_then_shrink();
        let workers = [0, 1].map(|index| {
            model.spawn(move |model| {
                model.roster.suspend(model, seat(0, index), || {});
                match model.use_core() {
                    1 => model.retire(seat(0, index)),
                    _ => model.roster.close(),
                }
            })
        });
        workers.map(|it| it.join().unwrap());
    });
}

#[test]
fn a_core_goes_to_another_team_and_back_without_being_shared() {
    check(2, 1, |model| {
        model
            .roster
            .allot(&**model, 1, |team| usize::from(team == 0));
        model.inject(0);
        let old = model.spawn(|model| {
            assert!(model.first_task(seat(0, 0)));
            model.use_core();
            model.roster.suspend(model, seat(0, 0), || {});
            if model.use_core() == 3 {
                return model.roster.close();
            }
            model.retire(seat(0, 0));
        });
        let new = model.spawn(|model| {
            assert!(model.first_task(seat(1, 0)));
            if model.use_core() == 3 {
                return model.roster.close();
            }
            model.roster.allot(model, 1, |team| usize::from(team == 0));
            model.retire(seat(1, 0));
        });
        model
            .roster
            .allot(&**model, 1, |team| usize::from(team == 1));
        model.inject(1);
        old.join().unwrap();
        new.join().unwrap();
    });
}
