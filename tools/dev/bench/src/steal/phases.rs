// SPDX-License-Identifier: GPL-2.0

//! The mean response time of processes whose parallelism changes.

use super::{
    arrivals,
    child::{Child, Kind, Role},
    Findings, Options, Plugin, Ratio, Speed,
};
use crate::schedule::schedule;
use anyhow::Result;
use corral_stats::{geometric_mean, mean};
use corral_steal::Pool;
use fastrand::Rng;
use serde_json::{json, Value};
use std::{
    collections::BTreeMap,
    ops::Range,
    thread,
    time::{Duration, Instant},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Variant {
    Equal,
    Saws,
    ASteal,
}

/// Each has a name, the numbers of its jobs, and the mean time between their arrivals.
const MIXES: [(&str, Range<u64>, Duration); 2] = [
    ("opposite", 0..2, Duration::from_millis(10)),
    ("arrivals", 2..8, Duration::from_secs(1)),
];
/// The parallelism of a wide phase.
const WIDE: usize = 256;

/// The work in ms, and the parallelism, of each phase of a job.
fn phases(job: u64) -> Vec<(f64, usize)> {
    let (narrow, wide) = ((600.0, 1), (4200.0, WIDE));
    let mut rng = Rng::with_seed(job);
    let mut any = || match rng.choice([1, 2, WIDE]) {
        Some(WIDE) | None => (rng.u32(2000..5000).into(), WIDE),
        Some(strands) => (f64::from(rng.u32(400..1000)) * strands as f64, strands),
    };
    match job {
        0 => [narrow, wide].repeat(4),
        1 => [wide, narrow].repeat(4),
        _ => (0..4).map(|_| any()).collect(),
    }
}

pub fn work(pool: &Pool, speed: Speed, job: u64) -> Value {
    pool.install(|| {
        phases(job)
            .into_iter()
            .for_each(|(ms, strands)| speed.strands(ms, strands))
    });
    Value::Null
}

/// The response time of each job in seconds, in the order of arrival.
///
/// The jobs are always the same. `seed` decides when and in which order they arrive.
fn run_mix(mix: usize, seed: u64, variant: Variant, speed: Speed) -> Result<Vec<f64>> {
    let ((_, jobs, gap), mut rng) = (MIXES[mix].clone(), Rng::with_seed(seed));
    let mut jobs = Vec::from_iter(jobs);
    rng.shuffle(&mut jobs);
    let arrivals = arrivals::poisson(&mut rng, jobs.len());
    let start = |job| {
        Child::start(Role {
            seed: job,
            a_steal: variant == Variant::ASteal,
            ..Role::new(Kind::Phased, speed)
        })
    };
    let children = jobs.into_iter().map(start).collect::<Result<Vec<_>>>()?;
    let begin = Instant::now();
    thread::scope(|scope| {
        let release = |(mut child, arrival): (Child, f64)| {
            let due = begin + gap.mul_f64(arrival);
            scope.spawn(move || {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                child.signal()?;
                child.report().map(|_| due.elapsed().as_secs_f64())
            })
        };
        let threads = Vec::from_iter(children.into_iter().zip(arrivals).map(release));
        threads
            .into_iter()
            .flat_map(|thread| thread.join())
            .collect()
    })
}

pub fn run(
    options: &Options,
    plugin: &Plugin,
    speed: Speed,
    findings: &mut Findings,
) -> Result<()> {
    let (mut means, mut runs) = (BTreeMap::new(), Vec::new());
    for (repeat, mix, variant) in schedule(options.repeats(), MIXES.len(), &options.variants()) {
        plugin.set(
            "split",
            if variant == Variant::Equal {
                "equal"
            } else {
                "deq"
            },
        )?;
        let responses = run_mix(mix, repeat as u64, variant, speed)?;
        let (name, variant_name) = (MIXES[mix].0, ["equal", "saws", "a_steal"][variant as usize]);
        println!("  {name:10}{variant_name:8}{:7.2} s", mean(&responses));
        means.insert((variant, repeat, mix), mean(&responses));
        runs.push(json!({"mix": name, "variant": variant_name, "response_s": responses}));
    }
    findings.runs.insert("phases".into(), runs.into());

    let cut = |variant, mixes: Range<usize>| {
        let ratio = |repeat, mix| {
            Some(means.get(&(variant, repeat, mix))? / means.get(&(Variant::Equal, repeat, mix))?)
        };
        let of_repeat = |repeat| {
            mixes
                .clone()
                .map(|mix| ratio(repeat, mix))
                .collect::<Option<Vec<_>>>()
        };
        let samples =
            (0..options.repeats()).map(|repeat| Some(geometric_mean(&of_repeat(repeat)?)));
        Some(Ratio::of(&samples.collect::<Option<Vec<_>>>()?).cut())
    };
    for (variant, name) in [(Variant::Saws, "saws"), (Variant::ASteal, "a_steal")] {
        let each = (0..MIXES.len()).map(|mix| (format!("{}_", MIXES[mix].0), mix..mix + 1));
        for (prefix, mixes) in [(String::new(), 0..MIXES.len())].into_iter().chain(each) {
            if let Some(cut) = cut(variant, mixes) {
                findings.add(format!("{prefix}{name}_response_cut"), cut);
            }
        }
    }
    Ok(())
}
