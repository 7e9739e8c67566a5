// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The clocks are fake and only move when a test moves them, so a wrong park never ends.

use super::{history::MAX_SHORT_LOOP, stall::PERIOD, *};
use std::{
    sync::{
        atomic::{AtomicU32, AtomicU64, Ordering::SeqCst},
        Barrier,
    },
    thread::{self, Scope, ScopedJoinHandle},
    time::{Duration, Instant},
};

#[derive(Default)]
struct FakeHost {
    target: AtomicU32,
    now_ms: AtomicU64,
    cpu_ms: AtomicU64,
    cpu_reads: AtomicU32,
}

impl Host for FakeHost {
    fn target(&self) -> u32 {
        self.target.load(SeqCst)
    }

    fn now(&self) -> Duration {
        Duration::from_millis(self.now_ms.load(SeqCst))
    }

    fn cpu_time(&self) -> Duration {
        let time = Duration::from_millis(self.cpu_ms.load(SeqCst));
        self.cpu_reads.fetch_add(1, SeqCst);
        time
    }
}

type FakeSemaphore = Semaphore<FakeHost>;
type FakeThread<'a> = ThreadState<'a, FakeHost>;

impl FakeSemaphore {
    fn with_target(target: u32) -> Self {
        let semaphore = Self::new(FakeHost::default());
        semaphore.set_target(target);
        semaphore
    }

    fn set_target(&self, target: u32) {
        self.host.target.store(target, SeqCst);
        self.wake_if_free();
    }

    fn advance(&self, time: Duration) {
        self.host.now_ms.fetch_add(time.as_millis() as u64, SeqCst);
    }

    /// Lets a period pass, and waits until the one parked thread has checked for a stall.
    fn advance_period(&self, cpu_ms: u64) {
        let reads = self.host.cpu_reads.load(SeqCst);
        self.host.cpu_ms.fetch_add(cpu_ms, SeqCst);
        self.advance(PERIOD);
        self.wakeups.notify_all();
        wait_until(|| self.host.cpu_reads.load(SeqCst) > reads);
    }
}

fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        // A panic would wait for the parked threads.
        if start.elapsed() > Duration::from_secs(120) {
            eprintln!("{:?} hangs", thread::current().name());
            std::process::abort();
        }
        thread::sleep(Duration::from_micros(100));
    }
}

fn turn(state: FakeThread<'_>) -> FakeThread<'_> {
    if !state.may_continue() {
        state.await_turn(&|| ());
    }
    state
}

fn a_loop(ordered: bool) -> Option<Loop> {
    let key = LoopKey::default();
    Some(Loop { key, ordered })
}

fn enter<'a>(semaphore: &'a FakeSemaphore, team: &'a Team, ordered: bool) -> FakeThread<'a> {
    let state = ThreadState::new(semaphore, team, false);
    state.begin(a_loop(ordered));
    turn(state)
}

/// Runs `step` on another thread, and returns once that is parked.
fn parks<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    semaphore: &FakeSemaphore,
    step: impl FnOnce() -> T + Send + 'scope,
) -> ScopedJoinHandle<'scope, T> {
    semaphore.wakeups.notify_all();
    let thread = scope.spawn(step);
    wait_until(|| semaphore.wakeups.has_waiter() || thread.is_finished());
    assert!(!thread.is_finished(), "the thread did not park");
    thread
}

fn resumes<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    wait_until(|| thread.is_finished());
    thread.join().unwrap()
}

#[test]
fn a_higher_target_wakes_a_parked_thread() {
    let (semaphore, team) = (Semaphore::with_target(1), Team::default());
    let _leader = enter(&semaphore, &team, false);
    thread::scope(|scope| {
        let surplus = parks(scope, &semaphore, || enter(&semaphore, &team, false));
        semaphore.set_target(2);
        assert!(resumes(surplus).is_counted());
    });
}

#[test]
fn a_lower_target_parks_a_holder_until_the_loop_runs_out() {
    let (semaphore, team) = (Semaphore::with_target(2), Team::default());
    let [leader, holder] = [(); 2].map(|()| enter(&semaphore, &team, false));
    semaphore.set_target(1);
    let leader = turn(leader);
    thread::scope(|scope| {
        let holder = parks(scope, &semaphore, || turn(holder));
        assert_eq!(semaphore.permits(), 1);
        leader.finish();
        assert!(!resumes(holder).is_counted());
    });
    assert_eq!(semaphore.permits(), 0);
}

#[test]
fn an_ordered_loop_keeps_the_threads_it_has() {
    let (semaphore, team) = (Semaphore::with_target(2), Team::default());
    let holders = [(); 2].map(|()| enter(&semaphore, &team, true));
    semaphore.set_target(1);
    thread::scope(|scope| {
        let holders = resumes(scope.spawn(|| holders.map(turn)));
        assert_eq!(semaphore.permits(), 2);
        let late = parks(scope, &semaphore, || enter(&semaphore, &team, true));
        drop(holders);
        resumes(late);
    });
}

#[test]
fn every_team_gets_one_thread_and_a_nested_master_counts_once() {
    let semaphore = Semaphore::with_target(1);
    let teams: [Team; 3] = Default::default();
    thread::scope(|scope| {
        resumes(scope.spawn(|| {
            let _leaders = [0, 1].map(|team| enter(&semaphore, &teams[team], false));
            let nested = ThreadState::new(&semaphore, &teams[2], true);
            nested.begin(a_loop(false));
            let _nested = turn(nested);
            assert_eq!(semaphore.permits(), 2);
        }));
    });
}

#[test]
fn a_loop_that_was_short_parks_only_once_it_is_long() {
    let (semaphore, earlier, team) = (Semaphore::with_target(1), Team::default(), Team::default());
    enter(&semaphore, &earlier, false).finish();
    let leader = enter(&semaphore, &team, false);
    thread::scope(|scope| {
        let in_short_loop = resumes(scope.spawn(|| enter(&semaphore, &team, false)));
        assert!(!in_short_loop.is_counted());
        semaphore.advance(MAX_SHORT_LOOP);
        let in_short_loop = parks(scope, &semaphore, || drop(turn(in_short_loop)));
        leader.finish();
        resumes(in_short_loop);
    });
    assert!(!semaphore.history.was_short(LoopKey::default()));
}

#[test]
fn a_parked_thread_runs_while_the_others_are_blocked() {
    let (semaphore, team) = (Semaphore::with_target(1), Team::default());
    let leader = enter(&semaphore, &team, false);
    thread::scope(|scope| {
        let parked = parks(scope, &semaphore, || enter(&semaphore, &team, false));
        (0..2).for_each(|_| semaphore.advance_period(0));
        let recovering = resumes(parked);
        let recovering = resumes(scope.spawn(|| turn(recovering)));
        let leader = turn(leader);
        let parked = parks(scope, &semaphore, || drop(turn(recovering)));
        leader.finish();
        resumes(parked);
    });
}

#[test]
fn a_long_chunk_is_given_more_time() {
    let (semaphore, team) = (Semaphore::with_target(1), Team::default());
    let _leader = enter(&semaphore, &team, false);
    thread::scope(|scope| {
        let parked = parks(scope, &semaphore, || enter(&semaphore, &team, false));
        // Each period is checked, so the thread is still parked at the last.
        (0..40).for_each(|_| semaphore.advance_period(250));
        assert!(!resumes(parked).is_counted());
    });
}

/// Runs a team through loops, some of them `nowait`. Returns the most threads seen in chunks.
fn run_team(semaphore: &FakeSemaphore, seed: u64, on_chunk: impl Fn(u64) + Sync) -> u32 {
    const THREADS: usize = 6;
    const CHUNKS: u32 = 20;
    let random = |key: u64| (seed + key).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    let loops: Vec<_> = (0..50).map(|_| AtomicU32::new(0)).collect();
    let (team, barrier) = (Team::default(), Barrier::new(THREADS));
    let (inside, peak) = (AtomicU32::new(0), AtomicU32::new(0));
    let work = || {
        let mut state = ThreadState::new(semaphore, &team, false);
        for (number, next_chunk) in (0..).zip(&loops) {
            state.begin(a_loop(random(number) % 5 == 0));
            loop {
                state = turn(state);
                let chunk = next_chunk.fetch_add(1, SeqCst);
                if chunk >= CHUNKS {
                    break;
                }
                peak.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
                on_chunk(random(number * 100 + u64::from(chunk)));
                // Lets the others in. A yield would hand a whole time slice to any other program.
                thread::sleep(Duration::from_micros(20));
                inside.fetch_sub(1, SeqCst);
            }
            state.finish();
            if random(number) % 2 == 0 {
                barrier.wait();
            }
        }
    };
    thread::scope(|scope| [(); THREADS].map(|()| scope.spawn(work)).map(resumes));
    assert_eq!(semaphore.permits(), 0, "seed {seed}");
    peak.into_inner()
}

#[test]
fn a_target_of_one_is_exact() {
    let semaphore = Semaphore::with_target(1);
    // Just long enough not to be short, and too short for a stall.
    let peak = run_team(&semaphore, 1, |_| {
        semaphore.advance(Duration::from_millis(1))
    });
    assert_eq!(peak, 1);
}

#[test]
fn changing_targets_lose_no_thread_and_no_permit() {
    for seed in 0..3 {
        let semaphore = Semaphore::with_target(2);
        run_team(&semaphore, seed << 32, |random| {
            semaphore.advance(Duration::from_millis(random % 3));
            if random % 7 == 0 {
                semaphore.set_target([1, 1, 2, 4, u32::MAX][random as usize % 5]);
            }
        });
    }
}
