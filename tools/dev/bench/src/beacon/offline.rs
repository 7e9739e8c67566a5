// SPDX-License-Identifier: GPL-2.0

//! The best schedule that a search finds for a batch of one kernel, by simulation.
//!
//! It knows which jobs are large and how they slow each other, and costs nothing itself. It only
//! chooses when each job starts.

use super::CPUS;
use std::collections::BTreeMap;

/// The seconds that jobs take alone, in the order of their list.
pub struct Jobs {
    pub large: Vec<f64>,
    pub small: Vec<f64>,
}

/// How `count` large jobs slow each other, between the counts that were measured.
fn slowdown(measured: &BTreeMap<usize, f64>, count: usize) -> f64 {
    let (&low, &least) = measured.range(..=count).next_back().unwrap_or((&1, &1.0));
    match measured.range(count + 1..).next() {
        Some((&high, &most)) if count > low => {
            least + (most - least) * (count - low) as f64 / (high - low) as f64
        }
        _ => least,
    }
}

/// The seconds of a batch in which `early` large jobs run at a time while small ones are left to
/// start, and `late` afterwards.
fn simulate(jobs: &Jobs, measured: &BTreeMap<usize, f64>, early: usize, late: usize) -> f64 {
    let (mut next_large, mut next_small) = (jobs.large.iter(), jobs.small.iter());
    // The work that is left of each running job, in seconds alone.
    let (mut large, mut small, mut seconds) = (Vec::<f64>::new(), Vec::<f64>::new(), 0.0);
    loop {
        for _ in large.len() + small.len()..CPUS {
            let limit = if next_small.len() > 0 { early } else { late };
            if large.len() < limit && next_large.len() > 0 {
                large.extend(next_large.next());
            } else {
                small.extend(next_small.next());
            }
        }
        let factor = slowdown(measured, large.len());
        let ends = large
            .iter()
            .map(|left| left * factor)
            .chain(small.iter().copied());
        let Some(step) = ends.reduce(f64::min) else {
            return seconds;
        };
        seconds += step;
        for (running, done) in [(&mut large, step / factor), (&mut small, step)] {
            running.iter_mut().for_each(|left| *left -= done);
            running.retain(|&left| left > 1e-9);
        }
    }
}

/// The time of the list's own order, with the large jobs first, over that of the best schedule.
pub fn gain(jobs: &Jobs, measured: &BTreeMap<usize, f64>) -> f64 {
    let limits = (1..=CPUS).flat_map(|early| (1..=CPUS).map(move |late| (early, late)));
    let times = limits.map(|(early, late)| simulate(jobs, measured, early, late));
    simulate(jobs, measured, CPUS, CPUS) / times.fold(f64::INFINITY, f64::min)
}

#[test]
fn the_search_finds_the_schedule_in_which_nothing_overflows() {
    let jobs = Jobs {
        large: vec![1.0; 32],
        small: vec![1.0; 32],
    };
    let knee = BTreeMap::from([(8, 1.0), (10, 3.0), (16, 3.0)]);
    assert_eq!((slowdown(&knee, 3), slowdown(&knee, 9)), (1.0, 2.0));
    // Two rounds of 3 s and two of 1 s, against four of 1 s.
    assert_eq!(gain(&jobs, &knee), 2.0);
    assert_eq!(gain(&jobs, &BTreeMap::new()), 1.0);
}
