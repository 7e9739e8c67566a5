// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lists and CPU sets against the standard library, on seeded random input.

use corral_policy::{
    Application, Cpu, CpuSet, Error, List, PerThread, Plan, Thread, ThreadId, View,
};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

#[test]
fn lists_sort_like_slices() {
    let mut rng = Rng::with_seed(1);
    for length in 0..300 {
        let mut expected: Vec<u8> = (0..length).map(|_| rng.u8(..)).collect();
        let mut list = List::collect(expected.iter().copied()).unwrap();
        list.sort_by_key(|&item| item);
        expected.sort();
        assert_eq!(*list, *expected);
    }
}

#[test]
fn lists_and_plans_stop_growing_at_the_limit() {
    let (mut pages, mut plan) = (List::new(), Plan::default());
    let refusal = (0..).find_map(|_: u64| pages.push([0u8; 4096]).err());
    assert_eq!(refusal, Some(Error::OutOfMemory));
    assert_eq!(size_of_val(&*pages), List::<u8>::MOST_BYTES);
    let refusal = (0..).find_map(|id| plan.confine_thread(ThreadId(id), CpuSet::ALL).err());
    assert_eq!(refusal, Some(Error::OutOfMemory));
    assert!(List::collect(std::iter::repeat(())).is_err());
}

/// A view of one application with the threads `ids`, of which the last are `sleepers`.
fn view_of(ids: &[ThreadId], sleepers: u32) -> View {
    let threads = ids.iter().map(|&id| Thread {
        id,
        ..Thread::default()
    });
    let app = Application {
        threads: List::collect(threads).unwrap(),
        sleepers,
        ..Application::default()
    };
    View {
        applications: List::collect([app]).unwrap(),
        ..View::default()
    }
}

#[test]
fn tables_follow_threads_that_come_and_go_in_any_order() {
    let (mut rng, mut table) = (Rng::with_seed(3), PerThread::<u32>::default());
    let mut ages = BTreeMap::new();
    for _ in 0..200 {
        let mut ids = Vec::from_iter((0..40).map(ThreadId).filter(|_| rng.u8(..4) != 0));
        ages = BTreeMap::from_iter(ids.iter().map(|id| (*id, ages.get(id).unwrap_or(&0) + 1)));
        rng.shuffle(&mut ids);
        table.refresh(&view_of(&ids, 0)).unwrap();
        ids.iter().for_each(|&id| *table.get_mut(id).unwrap() += 1);
        assert!(table.iter().copied().eq(ages.clone()));
    }
}

#[test]
fn tables_keep_sleepers_and_in_time_drop_threads_that_have_ended() {
    let (mut rng, mut table) = (Rng::with_seed(4), PerThread::<u32>::default());
    let mut wakeups = BTreeMap::from_iter((0..300).map(|id| (ThreadId(id), 0)));
    for newest in 300..6000 {
        let ended = *rng.choice(wakeups.keys()).unwrap();
        wakeups.remove(&ended);
        wakeups.insert(ThreadId(newest), 0);
        let mut ids = Vec::from_iter(wakeups.keys().copied());
        rng.shuffle(&mut ids);
        let view = view_of(&ids, 290);

        table.refresh_awake(&view).unwrap();
        for thread in view.awake_threads() {
            let (value, expected) = (table.get_mut(thread.id), wakeups.get_mut(&thread.id));
            let (value, expected) = value.zip(expected).unwrap();
            assert_eq!(value, expected);
            (*value, *expected) = (*value + 1, *expected + 1);
        }
        assert!(table.iter().is_sorted_by(|one, next| one.0 < next.0));
        assert!(table.iter().count() < 1000);
    }
}

#[test]
fn tables_make_no_values_for_sleepers_at_each_decision() {
    let mut table = PerThread::<u32>::default();
    let view = view_of(&Vec::from_iter((0..5000).map(ThreadId)), 4990);
    (0..500).for_each(|_| table.refresh_awake(&view).unwrap());
    assert_eq!(table.iter().count(), 10);
}

#[test]
fn cpu_sets_list_count_and_print_their_members() {
    let mut rng = Rng::with_seed(2);
    for size in 0..1000 {
        let numbers = (0..size).map(|_| rng.u32(..Cpu::LIMIT));
        let expected: BTreeSet<Cpu> = numbers.filter_map(Cpu::new).collect();
        let set: CpuSet = expected.iter().copied().collect();
        assert!(set.iter().eq(expected.iter().copied()));
        assert_eq!(set.count() as usize, expected.len());
        assert_eq!(CpuSet::parse(&set.to_string()), Ok(set));
    }
}
