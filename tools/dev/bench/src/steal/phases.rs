// SPDX-License-Identifier: GPL-2.0

//! The mean response time of processes whose parallelism changes.

use super::child::{Child, Kind, Role};
use super::{arrivals, Findings, Setup, Speed};
use crate::options::Choice;
use crate::trials::{interleave, Outcome, Trials};
use anyhow::Result;
use clap::ValueEnum;
use corral_stats::{mean, Ratio};
use corral_steal::Pool;
use fastrand::Rng;
use std::thread;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Variant {
    Equal,
    Saws,
    ASteal,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mix {
    Opposite,
    Arrivals,
}

#[derive(serde::Serialize)]
struct ResponseTimes {
    mean_s: f64,
    response_s: Vec<f64>,
}

impl Outcome for ResponseTimes {}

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

pub fn work(pool: &Pool, speed: Speed, job: u64) -> Vec<f64> {
    pool.install(|| {
        for (ms, strands) in phases(job) {
            speed.strands(ms, strands);
        }
    });
    Vec::new()
}

/// The response time of each job in seconds, in the order of arrival.
///
/// The jobs are always the same. `seed` decides when and in which order they arrive.
fn run_mix(mix: Mix, seed: u64, variant: Variant, speed: Speed) -> Result<Vec<f64>> {
    // The numbers of its jobs, and the mean time between their arrivals.
    let (jobs, gap) = match mix {
        Mix::Opposite => (0..2, Duration::from_millis(10)),
        Mix::Arrivals => (2..8, Duration::from_secs(1)),
    };
    let (mut jobs, mut rng) = (Vec::from_iter(jobs), Rng::with_seed(seed));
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

pub(super) fn run(setup: &Setup<'_>, findings: &mut Findings) -> Result<()> {
    let mixes = Mix::value_variants();
    let cases = interleave(setup.options.repeats(), mixes, &setup.options.variants());
    let mut trials = Trials::new(cases.len());
    trials.run(&cases, |(repeat, mix, variant)| {
        let is_equal = variant == Variant::Equal;
        let split = if is_equal { "equal" } else { "deq" };
        setup.plugin.set("split", split)?;
        let response_s = run_mix(mix, repeat as u64, variant, setup.speed)?;
        let mean_s = mean(&response_s);
        Ok(ResponseTimes { mean_s, response_s })
    })?;
    for own in [Variant::Saws, Variant::ASteal] {
        let mut add_cut = |prefix: &str, mixes: &[Mix]| {
            let name = format!("{prefix}{}_response_cut", own.name());
            let left =
                trials.cost_ratio(mixes, own, &[Variant::Equal], |trial| trial.outcome.mean_s);
            findings.figures.add(name, left.map(Ratio::cut));
        };
        add_cut("", mixes);
        for &mix in mixes {
            add_cut(&format!("{}_", mix.name()), &[mix]);
        }
    }
    findings.keep_runs("phases", trials)
}
