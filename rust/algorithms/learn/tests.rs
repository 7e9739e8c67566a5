// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The rules for unusual phases, which the model in `tests/policies/learning.rs` does not produce.

#![allow(
    clippy::arithmetic_side_effects,
    clippy::indexing_slicing,
    clippy::unwrap_used
)]

use super::{counts::Counts, miss_ratio::MissRatios, phase::Change, record::Record, COUNTING};
use crate::busy::Busy;
use corral_policy::{Application, Cache, CpuSet, Fixed, List, PerfEvent, Sample, Thread};

const WAY_BYTES: u64 = 1 << 20;
/// What a miss costs in the usual phase, and in a prefetched stream.
const USUAL_CYCLES: u64 = 200;
const CHEAP_CYCLES: u64 = 10;

/// A million instructions with 40,000 references, of which `percent` miss.
fn counts(percent: u64, miss_cycles: u64) -> Counts {
    let (instructions, references) = (1_000_000, 40_000);
    let misses = references * percent / 100;
    Counts {
        run_time_ns: 1_000_000,
        cycles: instructions + misses * miss_cycles,
        instructions,
        references,
        misses,
    }
}

/// A program that has been swept through 1 to 8 ways.
fn swept() -> Record {
    let mut record = Record::default();
    for ways in 1..=8 {
        let (estimate, counts) = (&mut record.estimate, counts(45 - 5 * ways, USUAL_CYCLES));
        estimate.add_to_usual(counts);
        estimate.stalls.add(&counts);
        estimate
            .miss_ratios
            .add(counts, Fixed::ratio(ways, 1))
            .unwrap();
    }
    record.profile = record.estimate.profile(11).unwrap();
    record
}

/// Gives `record` two samples with these `counts`, in which the program held that many `ways`.
fn observe(record: &mut Record, counts: Counts, ways: u64) {
    let (mut app, thread, events) = (Application::default(), Thread::default(), COUNTING.big);
    let count = |index| match events.get(index)? {
        PerfEvent::Instructions => Some(counts.instructions),
        PerfEvent::Cycles => Some(counts.cycles),
        PerfEvent::CacheReferences => Some(counts.references),
        _ => Some(counts.misses),
    };
    let sample = Sample {
        thread: thread.id,
        run_time_ns: counts.run_time_ns,
        events,
        counts: core::array::from_fn(count),
        occupancy_bytes: Some(ways * WAY_BYTES),
        ..Sample::default()
    };
    app.samples = List::collect([sample; 2]).unwrap();
    let busy = Busy {
        app: &app,
        threads: List::collect([&thread]).unwrap(),
        allowed: CpuSet::ALL,
    };
    let cache = Cache {
        way_bytes: Some(WAY_BYTES),
        ..Cache::default()
    };
    record.observe(0, &busy, (&thread, &cache), None).unwrap();
}

#[test]
fn a_burst_of_cheap_misses_counts_for_no_size() {
    for (miss_cycles, is_counted) in [(USUAL_CYCLES, true), (CHEAP_CYCLES, false)] {
        let mut record = swept();
        observe(&mut record, counts(90, miss_cycles), 10);
        let seen = record.estimate.miss_ratios.seen_at(10);
        assert_eq!(seen.references > 0, is_counted, "{miss_cycles} cycles");
    }
}

#[test]
fn a_long_span_of_cheap_misses_puts_all_sizes_in_doubt() {
    for (miss_cycles, sizes_kept) in [(USUAL_CYCLES, 4), (CHEAP_CYCLES, 0)] {
        let mut estimate = swept().estimate;
        estimate.doubt(Change::Unseen(counts(90, miss_cycles)), Fixed::whole(4));
        let kept = (1..=8).filter(|&ways| estimate.miss_ratios.seen_at(ways).references > 0);
        assert_eq!(kept.count(), sizes_kept, "{miss_cycles} cycles");
    }
}

#[test]
fn many_samples_of_a_small_size_refute_a_few_that_miss_more_at_a_larger() {
    // The percentage of misses at 4 ways, after some samples with 10 there and one with 90 at 8 ways.
    let percent_after = |samples| {
        let mut ratios = MissRatios::default();
        ratios
            .add(counts(90, USUAL_CYCLES), Fixed::whole(8))
            .unwrap();
        for _ in 0..samples {
            ratios
                .add(counts(10, USUAL_CYCLES), Fixed::whole(4))
                .unwrap();
        }
        (ratios.curve(8).unwrap()[3] * Fixed::whole(100)).round()
    };
    assert_eq!(percent_after(7), 10);
    // On less evidence, the two sizes are pooled.
    assert_eq!(percent_after(3), 30);
}
