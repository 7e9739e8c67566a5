// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The tests that end quanta by hand, or look at the workers' states.

use super::*;
use crate::{account::State as WorkerState, boundary, join, scope, Feedback, Preemption};
use std::{sync::atomic::AtomicBool, thread, time::Instant};

fn eventually(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < 120, "the condition never held");
        thread::sleep(Duration::from_micros(200));
    }
}

/// Ends the long tasks, even if an assertion fails.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// A long task with many boundaries, which leaves the host's cores to the test.
fn long_task(is_over: &AtomicBool) {
    while !is_over.load(SeqCst) {
        thread::sleep(Duration::from_micros(200));
        boundary();
    }
}

impl Pool {
    fn count(&self, state: WorkerState) -> usize {
        let workers = self.runtime().teams[0].workers();
        let states = workers.iter().map(|worker| lock(&worker.account).state);
        states.filter(|&actual| actual == state).count()
    }

    /// Waits until `working` workers work, and all others sleep.
    fn settle(&self, working: usize) {
        let others = || self.runtime().teams[0].workers().len().checked_sub(working);
        eventually(|| {
            self.count(WorkerState::Working) == working
                && Some(self.count(WorkerState::Asleep)) == others()
        });
    }
}

/// The desires of a job of ten long tasks, if each is granted.
fn desires_at_a_parallelism_of_ten(feedback: Feedback) -> Vec<usize> {
    let mut settings = Settings::with_threads(32);
    settings.feedback = feedback;
    let (pool, is_over) = (Pool::new(settings).unwrap(), AtomicBool::new(false));
    let has_spawned = AtomicBool::new(false);
    pool.set_limit(1);
    thread::scope(|threads| {
        let _release = SetOnDrop(&is_over);
        threads.spawn(|| {
            pool.install(|| {
                scope(|scope| {
                    (1..10).for_each(|_| scope.spawn(|_| long_task(&is_over)));
                    has_spawned.store(true, SeqCst);
                    long_task(&is_over);
                })
            })
        });
        eventually(|| has_spawned.load(SeqCst));
        let mut estimator = DesireEstimator::new(pool.runtime().read(0));
        let quantum = |_| {
            let desire = estimator.desire;
            pool.set_limit(desire);
            pool.settle(desire.min(10));
            estimator.last = pool.runtime().read(0);
            thread::sleep(Duration::from_millis(1));
            estimator.update(pool.runtime().read(0), feedback, desire, 32);
            desire
        };
        (0..9).map(quantum).collect()
    })
}

#[test]
fn a_steal_oscillates_where_saws_settles() {
    let a_steal = desires_at_a_parallelism_of_ten(Feedback::ASteal);
    assert_eq!(a_steal, [1, 2, 4, 8, 16, 8, 16, 8, 16]);
    let saws = desires_at_a_parallelism_of_ten(Feedback::Saws);
    assert_eq!(saws, [1, 19, 10, 10, 10, 10, 10, 10, 10]);
}

#[test]
fn a_suspended_frame_ends_although_its_core_never_comes_back() {
    let pool = Pool::new(Settings::with_threads(4)).unwrap();
    let is_over = AtomicBool::new(false);
    let started = AtomicUsize::new(0);
    let leaf = || {
        started.fetch_add(1, SeqCst);
        long_task(&is_over);
        1
    };
    let pair = || <[_; 2]>::from(join(leaf, leaf)).iter().sum::<i32>();
    thread::scope(|threads| {
        let release = SetOnDrop(&is_over);
        let job = threads.spawn(|| pool.install(|| join(pair, pair)));
        eventually(|| started.load(SeqCst) == 4);
        pool.set_limit(1);
        pool.settle(1);
        assert_eq!(pool.runtime().tokens.suspended(0), 3);
        drop(release);
        assert_eq!(job.join().unwrap(), (2, 2));
    });
}

#[test]
fn a_worker_mugs_before_it_steals() {
    let pool = Pool::new(Settings::with_threads(2)).unwrap();
    let (events, may_go_on) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let log = |event| lock(&events).push(event);
    let owner = || {
        eventually(|| may_go_on.load(SeqCst));
        pool.set_limit(1);
        // The push is the boundary at which this worker loses its core.
        join(|| log("mugged"), || log("stealable"));
    };
    let thief = || {
        log("thief");
        may_go_on.store(true, SeqCst);
        log("started");
        eventually(|| pool.runtime().tokens.suspended(0) == 1);
    };
    pool.install(|| join(owner, thief));
    assert_eq!(*lock(&events), ["thief", "started", "mugged", "stealable"]);
}

#[test]
fn at_steal_boundaries_a_busy_worker_keeps_its_core() {
    let mut settings = Settings::with_threads(2);
    settings.preemption = Preemption::StealBoundary;
    let (pool, arrived) = (Pool::new(settings).unwrap(), AtomicUsize::new(0));
    let meet = |round: usize| {
        arrived.fetch_add(1, SeqCst);
        eventually(|| arrived.load(SeqCst) >= 2 * round);
    };
    let half = || {
        meet(1);
        pool.set_limit(1);
        boundary();
        // With one of them suspended, they could not meet again.
        meet(2);
    };
    pool.install(|| join(half, half));
    assert_eq!(pool.cores(), 1);
}
