// SPDX-License-Identifier: GPL-2.0

//! The mean response time of processes whose parallelism changes.

use super::child::{Child, Kind, Role};
use super::ideal::{self, Job, Phase};
use super::{arrivals, Findings, Setup, Speed, CPUS};
use crate::options::Choice;
use crate::stats::{geometric_means, ratio_of};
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
/// As in the paper, this many jobs arrive, and each is one of six programs.
const ARRIVALS: usize = 16;

fn phases(program: u64) -> Vec<Phase> {
    let (narrow, wide) = ((600.0, 1), (4200.0, WIDE));
    let mut rng = Rng::with_seed(program);
    let mut any = || match rng.choice([1, 2, WIDE]) {
        Some(WIDE) | None => (rng.u32(2000..5000).into(), WIDE),
        Some(strands) => (f64::from(rng.u32(400..1000)) * strands as f64, strands),
    };
    match program {
        0 => [narrow, wide].repeat(4),
        1 => [wide, narrow].repeat(4),
        _ => (0..4).map(|_| any()).collect(),
    }
}

pub fn work(pool: &Pool, speed: Speed, program: u64) -> Vec<f64> {
    pool.install(|| {
        for (ms, strands) in phases(program) {
            speed.strands(ms, strands);
        }
    });
    Vec::new()
}

/// The program of each job, and when it arrives.
fn jobs(mix: Mix, seed: u64) -> Vec<(u64, Duration)> {
    let mut rng = Rng::with_seed(seed);
    // The programs, and the mean time between their arrivals.
    let (mut programs, gap) = match mix {
        Mix::Opposite => (vec![0, 1], Duration::from_millis(10)),
        Mix::Arrivals => {
            let programs = (0..ARRIVALS).map(|_| rng.u64(2..8));
            (programs.collect(), Duration::from_secs(1))
        }
    };
    rng.shuffle(&mut programs);
    let arrivals = arrivals::poisson(&mut rng, programs.len());
    let arrivals = arrivals.into_iter().map(|gaps| gap.mul_f64(gaps));
    programs.into_iter().zip(arrivals).collect()
}

/// The simulated mean response time with ideal feedback, over that with an even split.
fn ideal_ratio(mix: Mix, seed: u64) -> Result<f64> {
    let jobs = Vec::from_iter(jobs(mix, seed).into_iter().map(|(program, arrival)| Job {
        arrival_ms: arrival.as_secs_f64() * 1e3,
        phases: phases(program),
    }));
    let mean = |is_feedback| ideal::mean_response_ms(&jobs, CPUS, is_feedback);
    Ok(mean(true)? / mean(false)?)
}

/// The response time of each job in seconds, in the order of arrival.
fn run_mix(mix: Mix, seed: u64, variant: Variant, speed: Speed) -> Result<Vec<f64>> {
    let jobs = jobs(mix, seed);
    let start = |&(program, _): &_| {
        Child::start(Role {
            seed: program,
            a_steal: variant == Variant::ASteal,
            ..Role::new(Kind::Phased, speed)
        })
    };
    let children = jobs.iter().map(start).collect::<Result<Vec<_>>>()?;
    let begin = Instant::now();
    thread::scope(|scope| {
        let release = |(mut child, (_, arrival)): (Child, (_, Duration))| {
            let due = begin + arrival;
            scope.spawn(move || {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                child.signal()?;
                child.report().map(|_| due.elapsed().as_secs_f64())
            })
        };
        let threads = Vec::from_iter(children.into_iter().zip(jobs).map(release));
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
        // The paper's baseline is a strict partition.
        setup.plugin.set("share_idle", "0")?;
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
    let of_mix = |&mix| (0..setup.options.repeats()).map(move |seed| ideal_ratio(mix, seed as u64));
    let ideal = mixes.iter().map(|mix| of_mix(mix).collect());
    let ideal = ideal.collect::<Result<Vec<Vec<_>>>>()?;
    let mut add_bound = |prefix: &str, ideal: &[Vec<f64>]| {
        let name = format!("{prefix}simulated_response_cut_bound");
        let left = ratio_of(geometric_means(ideal));
        findings.figures.add(name, left.map(Ratio::cut));
    };
    add_bound("", &ideal);
    for (mix, ideal) in mixes.iter().zip(ideal.chunks(1)) {
        add_bound(&format!("{}_", mix.name()), ideal);
    }
    findings.keep_runs("phases", trials)
}
