// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs the source of `core_tokens` and `deque` under loom, which tries the interleavings of a few
//! workers.
//!
//! A lost wake-up shows as a deadlock. For `core_tokens`, a deque is only a count.

#[allow(dead_code)]
#[path = "../src/core_tokens.rs"]
mod core_tokens;
#[path = "../src/deque.rs"]
mod deque;

mod sync {
    pub(crate) use loom::sync::{atomic, Condvar, Mutex, MutexGuard};

    pub(crate) fn full_fence() {
        atomic::fence(atomic::Ordering::SeqCst);
    }
}

use core_tokens::{CoreTokens, DoneFlag, TeamOps, WorkerId, MUGGABLE, SURPLUS};
use loom::{cell::UnsafeCell, thread};
use std::sync::Arc;
use sync::atomic::{AtomicUsize, Ordering::*};

fn lock<T>(mutex: &sync::Mutex<T>) -> sync::MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

struct Model {
    tokens: CoreTokens,
    queued: Vec<AtomicUsize>,
    /// Touched only with a core in hand. If there is one core, loom proves that it is never shared.
    core: UnsafeCell<usize>,
}

impl TeamOps for Model {
    fn queued(&self, team: usize) -> usize {
        self.queued[team].load(Relaxed)
    }

    fn spawn_worker(&self, _: WorkerId) -> bool {
        true
    }
}

fn worker_id(team: usize, index: usize) -> WorkerId {
    WorkerId { team, index }
}

fn check(teams: usize, workers: usize, scenario: fn(&Arc<Model>)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(move || {
        #[allow(clippy::arc_with_non_send_sync)] // Loom's threads are all on one real thread.
        scenario(&Arc::new(Model {
            tokens: CoreTokens::new(teams, workers),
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
        self.tokens.notify_work(self, team);
    }

    /// Models `Worker::search`. Returns whether it found a task.
    fn search(&self, id: WorkerId, awaited: Option<&DoneFlag>) -> bool {
        let take =
            || self.queued[id.team].fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        let found = loop {
            if awaited.is_some_and(DoneFlag::is_set) {
                break false;
            } else if self.flags(id) & (SURPLUS | MUGGABLE) == 0 && take().is_ok() {
                break true;
            } else if !self.tokens.park(self, id, awaited, || {}) {
                return false;
            }
        };
        self.tokens.end_search(self, id.team);
        found
    }

    fn flags(&self, id: WorkerId) -> u32 {
        self.tokens.team_shared(id.team).flags()
    }

    fn first_task(&self, id: WorkerId) -> bool {
        self.tokens.await_core(id) && self.search(id, None)
    }

    fn retire(&self, id: WorkerId) {
        self.tokens.begin_search(id.team);
        assert!(!self.search(id, None));
    }

    fn give_the_core_to(&self, owner: usize) {
        self.tokens
            .allot(self, 1, |team| usize::from(team == owner));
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
        self.tokens.allot(self, 2, |_| 2);
        for index in 0..2 {
            assert!(self.first_task(worker_id(0, index)));
        }
        self.tokens.allot(self, 1, |_| 1);
    }
}

#[test]
fn a_task_from_outside_finds_a_worker_that_is_falling_asleep() {
    check(1, 1, |model| {
        model.tokens.allot(&**model, 1, |_| 1);
        model.inject(0);
        let worker = model.spawn(|model| {
            assert!(model.first_task(worker_id(0, 0)));
            model.tokens.begin_search(0);
            assert!(model.search(worker_id(0, 0), None));
        });
        model.inject(0);
        worker.join().unwrap();
    });
}

#[test]
fn a_task_is_not_left_to_a_searcher_who_has_found_another() {
    check(1, 2, |model| {
        model.tokens.allot(&**model, 2, |_| 2);
        model.inject(0);
        // Each keeps its core, as with a long task.
        let workers = [0, 1]
            .map(|index| model.spawn(move |model| assert!(model.first_task(worker_id(0, index)))));
        model.inject(0);
        workers.map(|worker| worker.join().unwrap());
    });
}

#[test]
fn a_suspended_thief_is_mugged_by_the_worker_that_waits_for_it() {
    check(1, 2, |model| {
        model.start_two_then_shrink();
        let flag = Arc::new(DoneFlag::default());
        let stolen = flag.clone();
        let thief = model.spawn(move |model| {
            model.tokens.suspend(model, worker_id(0, 1), || {});
            model.use_core();
            if stolen.set() {
                model.tokens.wake_waiter(model, worker_id(0, 0));
            }
            model.retire(worker_id(0, 1));
        });
        model.tokens.begin_search(0);
        assert!(!model.search(worker_id(0, 0), Some(&flag)));
        assert_eq!(model.use_core(), 2);
        model.tokens.close();
        thief.join().unwrap();
    });
}

#[test]
fn of_two_busy_workers_one_keeps_the_last_core_and_both_finish() {
    check(1, 2, |model| {
        model.start_two_then_shrink();
        let workers = [0, 1].map(|index| {
            model.spawn(move |model| {
                model.tokens.suspend(model, worker_id(0, index), || {});
                match model.use_core() {
                    1 => model.retire(worker_id(0, index)),
                    _ => model.tokens.close(),
                }
            })
        });
        workers.map(|worker| worker.join().unwrap());
    });
}

#[test]
fn a_core_goes_to_another_team_and_back_without_being_shared() {
    check(2, 1, |model| {
        model.give_the_core_to(0);
        model.inject(0);
        let old = model.spawn(|model| {
            assert!(model.first_task(worker_id(0, 0)));
            model.use_core();
            model.tokens.suspend(model, worker_id(0, 0), || {});
            if model.use_core() == 3 {
                return model.tokens.close();
            }
            model.retire(worker_id(0, 0));
        });
        let new = model.spawn(|model| {
            assert!(model.first_task(worker_id(1, 0)));
            if model.use_core() == 3 {
                return model.tokens.close();
            }
            model.give_the_core_to(0);
            model.retire(worker_id(1, 0));
        });
        model.give_the_core_to(1);
        model.inject(1);
        old.join().unwrap();
        new.join().unwrap();
    });
}

/// The owner pushes `pushes` items and pops all that are left, while each thief tries `steals` times.
fn check_deque(slots: usize, pushes: usize, thieves: usize, steals: usize) {
    let number = |[first, second]: deque::Item| {
        assert_eq!(first, second, "an item is torn");
        first.addr()
    };
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || {
        let deque = Arc::new(deque::Deque::new(slots));
        let owner = deque.owner().unwrap();
        assert!(deque.owner().is_none());
        let thieves = Vec::from_iter((0..thieves).map(|_| {
            let deque = deque.clone();
            thread::spawn(move || {
                Vec::from_iter((0..steals).flat_map(|_| deque.steal()).map(number))
            })
        }));
        for item in 1..=pushes {
            owner.push([std::ptr::without_provenance_mut(item); 2]);
        }
        let mut taken = Vec::from_iter(std::iter::from_fn(|| owner.pop()).map(number));
        assert!(taken.iter().rev().is_sorted());
        taken.extend(thieves.into_iter().flat_map(|thief| thief.join().unwrap()));
        taken.sort();
        assert_eq!((taken, owner.len()), (Vec::from_iter(1..=pushes), 0));
    });
}

#[test]
fn two_thieves_and_the_owner_take_each_item_once() {
    check_deque(2, 2, 2, 1);
}

#[test]
fn a_deque_loses_nothing_while_it_wraps_or_grows() {
    check_deque(1, 3, 1, 2);
}
