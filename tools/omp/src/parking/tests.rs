// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The clocks are fake and only move when a test moves them, so a wrong park never ends.

use super::{history::SHORT, stall::PERIOD, *};
use std::{
    sync::{
        atomic::{AtomicU32, AtomicU64, Ordering::SeqCst},
        Barrier,
    },
    thread::{self, Scope, ScopedJoinHandle},
    time::{Duration, Instant},
};

#[derive(Default)]
struct Fake {
    target: AtomicU32,
    now_ms: AtomicU64,
    cpu_ms: AtomicU64,
    cpu_reads: AtomicU32,
}

impl Host for Fake {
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

impl Gate<Fake> {
    fn with_target(target: u32) -> Self {
        let gate = Self::new(Fake::default());
        gate.set_target(target);
        gate
    }

    fn set_target(&self, target: u32) {
        self.host.target.store(target, SeqCst);
        self.review();
    }

    fn pass(&self, time: Duration) {
        self.host.now_ms.fetch_add(time.as_millis() as u64, SeqCst);
    }

    /// Lets a period pass, and waits until the one parked thread has looked.
    fn pass_period(&self, cpu_ms: u64) {
        let reads = self.host.cpu_reads.load(SeqCst);
        self.host.cpu_ms.fetch_add(cpu_ms, SeqCst);
        self.pass(PERIOD);
        self.bell.ring();
        until(|| self.host.cpu_reads.load(SeqCst) > reads);
    }
}

fn until(condition: impl Fn() -> bool) {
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

fn turn(seat: &Seat<'_, Fake>) {
    if !seat.may_go_on() {
        seat.await_turn(&|| ());
    }
}

fn enter<'a>(gate: &'a Gate<Fake>, team: &'a Team, ordered: bool) -> Seat<'a, Fake> {
    let seat = Seat::new(gate, team, false);
    seat.begin(Some(Loop {
        ordered,
        ..Loop::default()
    }));
    turn(&seat);
    seat
}

/// Runs `step` on another thread, and returns once that is parked.
fn parks<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    gate: &Gate<Fake>,
    step: impl FnOnce() -> T + Send + 'scope,
) -> ScopedJoinHandle<'scope, T> {
    gate.bell.ring();
    let thread = scope.spawn(step);
    until(|| gate.bell.has_listener() || thread.is_finished());
    assert!(!thread.is_finished(), "the thread did not park");
    thread
}

fn resumes<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    until(|| thread.is_finished());
    thread.join().unwrap()
}

#[test]
fn a_higher_target_wakes_a_parked_thread() {
    let (gate, team) = (Gate::with_target(1), Team::default());
    let _keeper = enter(&gate, &team, false);
    thread::scope(|scope| {
        let surplus = parks(scope, &gate, || enter(&gate, &team, false));
        gate.set_target(2);
        assert!(resumes(surplus).is_counted());
    });
}

#[test]
fn a_lower_target_parks_a_holder_until_the_loop_runs_out() {
    let (gate, team) = (Gate::with_target(2), Team::default());
    let (keeper, holder) = (enter(&gate, &team, false), enter(&gate, &team, false));
    gate.set_target(1);
    turn(&keeper);
    thread::scope(|scope| {
        let holder = parks(scope, &gate, move || {
            turn(&holder);
            holder
        });
        assert_eq!(gate.permits(), 1);
        keeper.finish();
        assert!(!resumes(holder).is_counted());
    });
    assert_eq!(gate.permits(), 0);
}

#[test]
fn an_ordered_loop_keeps_the_threads_it_has() {
    let (gate, team) = (Gate::with_target(2), Team::default());
    let seats = [enter(&gate, &team, true), enter(&gate, &team, true)];
    gate.set_target(1);
    thread::scope(|scope| {
        let seats = resumes(scope.spawn(move || {
            seats.iter().for_each(turn);
            seats
        }));
        assert_eq!(gate.permits(), 2);
        let late = parks(scope, &gate, || enter(&gate, &team, true));
        drop(seats);
        resumes(late);
    });
}

#[test]
fn every_team_gets_one_thread_and_a_nested_master_counts_once() {
    let gate = Gate::with_target(1);
    let teams: [Team; 3] = Default::default();
    thread::scope(|scope| {
        resumes(scope.spawn(|| {
            let _keepers = [0, 1].map(|team| enter(&gate, &teams[team], false));
            let nested = Seat::new(&gate, &teams[2], true);
            nested.begin(Some(Loop::default()));
            turn(&nested);
            assert_eq!(gate.permits(), 2);
        }));
    });
}

#[test]
fn a_loop_that_was_short_parks_only_once_it_is_long() {
    let (gate, earlier, team) = (Gate::with_target(1), Team::default(), Team::default());
    enter(&gate, &earlier, false).finish();
    let keeper = enter(&gate, &team, false);
    thread::scope(|scope| {
        let hurried = resumes(scope.spawn(|| enter(&gate, &team, false)));
        assert!(!hurried.is_counted());
        gate.pass(SHORT);
        let hurried = parks(scope, &gate, move || turn(&hurried));
        keeper.finish();
        resumes(hurried);
    });
    assert!(!gate.history.was_short(Site::default()));
}

#[test]
fn a_parked_thread_stands_in_while_the_others_are_blocked() {
    let (gate, team) = (Gate::with_target(1), Team::default());
    let keeper = enter(&gate, &team, false);
    thread::scope(|scope| {
        let parked = parks(scope, &gate, || enter(&gate, &team, false));
        (0..2).for_each(|_| gate.pass_period(0));
        let stand_in = resumes(parked);
        let stand_in = resumes(scope.spawn(move || {
            turn(&stand_in);
            stand_in
        }));
        turn(&keeper);
        let parked = parks(scope, &gate, move || turn(&stand_in));
        keeper.finish();
        resumes(parked);
    });
}

#[test]
fn a_long_chunk_is_given_more_time() {
    let (gate, team) = (Gate::with_target(1), Team::default());
    let _keeper = enter(&gate, &team, false);
    thread::scope(|scope| {
        let parked = parks(scope, &gate, || enter(&gate, &team, false));
        // Each period is looked at, so the thread is still parked at the last.
        (0..40).for_each(|_| gate.pass_period(250));
        assert!(!resumes(parked).is_counted());
    });
}

/// Runs a team through loops, some of them `nowait`. Returns the most threads seen in chunks.
fn run_team(gate: &Gate<Fake>, seed: u64, on_chunk: impl Fn(u64) + Sync) -> u32 {
    const THREADS: usize = 6;
    const CHUNKS: u32 = 20;
    let random = |key: u64| (seed + key).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    let loops: Vec<_> = (0..50).map(|_| AtomicU32::new(0)).collect();
    let (team, barrier) = (Team::default(), Barrier::new(THREADS));
    let (inside, most) = (AtomicU32::new(0), AtomicU32::new(0));
    let work = || {
        let seat = Seat::new(gate, &team, false);
        for (number, next_chunk) in (0..).zip(&loops) {
            seat.begin(Some(Loop {
                ordered: random(number) % 5 == 0,
                ..Loop::default()
            }));
            loop {
                turn(&seat);
                let chunk = next_chunk.fetch_add(1, SeqCst);
                if chunk >= CHUNKS {
                    break;
                }
                most.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
                on_chunk(random(number * 100 + u64::from(chunk)));
                // Lets the others in. A yield would hand a whole time slice to any other program.
                thread::sleep(Duration::from_micros(20));
                inside.fetch_sub(1, SeqCst);
            }
            seat.finish();
            if random(number) % 2 == 0 {
                barrier.wait();
            }
        }
    };
    thread::scope(|scope| [(); THREADS].map(|()| scope.spawn(work)).map(resumes));
    assert_eq!(gate.permits(), 0, "seed {seed}");
    most.into_inner()
}

#[test]
fn a_target_of_one_is_exact() {
    let gate = Gate::with_target(1);
    // Just long enough not to be short, and too short for a stall.
    let most = run_team(&gate, 1, |_| gate.pass(Duration::from_millis(1)));
    assert_eq!(most, 1);
}

#[test]
fn changing_targets_lose_no_thread_and_no_permit() {
    for seed in 0..3 {
        let gate = Gate::with_target(2);
        run_team(&gate, seed << 32, |random| {
            gate.pass(Duration::from_millis(random % 3));
            if random % 7 == 0 {
                gate.set_target([1, 1, 2, 4, u32::MAX][random as usize % 5]);
            }
        });
    }
}
