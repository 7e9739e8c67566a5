// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Fork and join through the public interface.

use corral_steal::{
    current_num_threads, join, prelude::*, scope, Pool, Preemption, Scope, Settings,
};
use std::{
    panic::{catch_unwind, AssertUnwindSafe},
    sync::{
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
        Barrier,
    },
    thread,
    time::Duration,
};

fn pool(threads: usize) -> Pool {
    Pool::new(Settings::with_threads(threads)).unwrap()
}

fn message(work: impl FnOnce()) -> &'static str {
    let payload = catch_unwind(AssertUnwindSafe(work)).unwrap_err();
    *payload.downcast().unwrap()
}

/// Counts its leaves, through a seeded mix of joins, scopes and loops.
fn tree(seed: u64, leaves: usize) -> usize {
    if leaves < 2 {
        return leaves;
    }
    let mut rng = fastrand::Rng::with_seed(seed);
    let left = rng.usize(1..leaves);
    let parts = [(rng.u64(..), left), (rng.u64(..), leaves - left)];
    let grow = |(seed, leaves)| tree(seed, leaves);
    match rng.u8(..3) {
        0 => <[_; 2]>::from(join(|| grow(parts[0]), || grow(parts[1])))
            .iter()
            .sum(),
        1 => parts.par_iter().map(|&part| grow(part)).sum(),
        _ => {
            let sum = &AtomicUsize::new(0);
            scope(|scope| {
                let spawn = |part| scope.spawn(move |_| _ = sum.fetch_add(grow(part), SeqCst));
                join(|| spawn(parts[0]), || spawn(parts[1]));
            });
            sum.load(SeqCst)
        }
    }
}

#[test]
fn every_task_runs_once_while_the_cores_change() {
    for preemption in [Preemption::TaskBoundary, Preemption::StealBoundary] {
        let mut settings = Settings::with_threads(6);
        settings.preemption = preemption;
        let pool = &Pool::new(settings).unwrap();
        thread::scope(|threads| {
            let client = |seed: u64| {
                threads.spawn(move || {
                    (0..20).all(|round| pool.install(|| tree(seed + round, 5000)) == 5000)
                })
            };
            let (clients, mut rng) = ([100, 200, 300].map(client), fastrand::Rng::with_seed(1));
            while !clients.iter().all(|client| client.is_finished()) {
                pool.set_limit(rng.usize(1..=6));
                thread::sleep(Duration::from_micros(50));
            }
            assert_eq!(clients.map(|client| client.join().unwrap()), [true; 3]);
        });
    }
}

#[test]
fn without_the_module_a_pool_has_all_its_threads_and_no_more() {
    let (pool, all) = (pool(4), Barrier::new(4));
    assert_eq!((pool.cores(), pool.install(current_num_threads)), (4, 4));
    assert_eq!(pool.answer(Duration::ZERO), None);
    let (inside, peak) = (AtomicUsize::new(0), AtomicUsize::new(0));
    pool.install(|| {
        (0..16).into_par_iter().with_max_len(1).for_each(|_| {
            peak.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
            thread::sleep(Duration::from_millis(1));
            inside.fetch_sub(1, SeqCst);
        })
    });
    assert!(peak.load(SeqCst) <= 4);
    thread::scope(|threads| (0..4).for_each(|_| _ = threads.spawn(|| pool.install(|| all.wait()))));
}

#[test]
fn a_panic_comes_out_after_the_other_tasks_have_ended() {
    for pool in [pool(1), pool(3)] {
        let has_run = AtomicBool::new(false);
        let slow = || {
            thread::sleep(Duration::from_millis(5));
            has_run.store(true, SeqCst);
        };
        let cases: [(&str, &(dyn Fn() + Sync)); 4] = [
            ("a", &|| _ = join(|| panic!("a"), slow)),
            ("b", &|| _ = join(slow, || panic!("b"))),
            ("task", &|| {
                scope(|scope| {
                    scope.spawn(|_| slow());
                    scope.spawn(|_| panic!("task"))
                })
            }),
            ("body", &|| {
                scope(|scope| {
                    scope.spawn(|_| {
                        slow();
                        panic!("task")
                    });
                    panic!("body")
                })
            }),
        ];
        for (expected, case) in cases {
            assert_eq!(message(|| pool.install(case)), expected);
            assert!(has_run.swap(false, SeqCst), "{expected}");
        }
        let both_panic = || join(|| panic!("a"), || panic!("b"));
        assert_eq!(message(|| _ = pool.install(both_panic)), "a");
        assert_eq!(pool.install(|| tree(1, 100)), 100);
    }
}

#[test]
fn a_scope_takes_tasks_from_tasks_and_from_other_threads() {
    fn branch<'a>(scope: &Scope<'a>, count: &'a AtomicUsize, depth: u32) {
        count.fetch_add(1, SeqCst);
        if depth > 0 {
            (0..2).for_each(|_| scope.spawn(move |scope| branch(scope, count, depth - 1)));
        }
    }
    let (count, other) = (AtomicUsize::new(0), pool(2));
    scope(|scope| {
        thread::scope(|threads| _ = threads.spawn(|| branch(scope, &count, 5)));
        other.install(|| branch(scope, &count, 5));
    });
    assert_eq!(count.into_inner(), 126);
}

#[test]
fn loops_give_what_serial_ones_give() {
    for length in [0, 1, 2, 7, 100, 10_001] {
        let mut numbers = vec![0; length];
        numbers
            .par_iter_mut()
            .enumerate()
            .for_each(|(index, number)| *number = index);
        assert_eq!(numbers, Vec::from_iter(0..length));
        let sum = |chunk: &[usize]| chunk.iter().sum::<usize>();
        let sums: Vec<usize> = numbers.par_chunks(3).map(sum).collect();
        assert_eq!(sums, Vec::from_iter(numbers.chunks(3).map(sum)));
        let text = (0..length)
            .into_par_iter()
            .with_min_len(5)
            .map(|number| number.to_string());
        assert_eq!(
            text.reduce(String::new, |a, b| a + &b),
            String::from_iter(numbers.iter().map(usize::to_string))
        );
    }
}

#[test]
fn settings_out_of_range_are_named() {
    let error = Pool::new(Settings::with_threads(1025)).err().unwrap();
    assert_eq!(error.to_string(), "a runtime has at most 1,024 threads");
    let mut settings = Settings::default();
    settings.quantum = Duration::ZERO;
    let error = Pool::new(settings).err().unwrap();
    assert!(error.to_string().contains("quantum"));
}
