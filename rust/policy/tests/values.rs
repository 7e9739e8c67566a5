// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lists and CPU sets against the standard library, on seeded random input.

use corral_policy::{Cpu, CpuSet, List};
use fastrand::Rng;
use std::collections::BTreeSet;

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
