// SPDX-License-Identifier: GPL-2.0

//! AMCilk's elastic scenario: one task's period falls to a third now and then, and a flexible task
//! is compressed meanwhile.

use super::child::{Child, Kind, Role};
use super::{sample_size, work::TASK_MS, Findings, Setup, Speed};
use anyhow::{bail, Result};
use corral_steal::{prelude::*, Answer, Deadline, Pool};
use fastrand::Rng;
use std::time::{Duration, Instant};
use std::{io, thread};

const JOBS: usize = 200;
/// The period falls once in so many jobs, on average.
const JOBS_PER_EPISODE: usize = 20;
/// A task states this much more work than it has, as a worst case.
const MARGIN: f64 = 1.25;
/// A bound on a job's critical path: the workers' wake-ups, the splitting of the loop and one task.
const SPAN: Duration = Duration::from_millis(2);

/// The work and the period, in ms. They take 2 cores, or 5 at a third of the period; and 6.
const DEMANDING: (f64, u64) = (70.0, 60);
const FLEXIBLE: (f64, u64) = (220.0, 50);
/// The flexible task reads its granted period after this many tasks.
const TASKS_PER_LOOK: usize = 16;

fn demand(work_ms: f64, period_ms: u64) -> Deadline {
    Deadline {
        work: Duration::from_secs_f64(work_ms * MARGIN / 1e3),
        span: SPAN,
        period: Duration::from_millis(period_ms),
        ..Deadline::default()
    }
}

fn granted(pool: &Pool) -> Result<Duration> {
    match pool.answer(Duration::from_secs(10)) {
        Some(Answer::Granted(period)) => Ok(period),
        answer => bail!("a demand got {answer:?}"),
    }
}

/// Runs a job that was released at `release`, and sleeps until the next. Returns its response
/// time over its period.
fn job(release: &mut Instant, work: impl FnOnce() -> Result<Duration>) -> Result<f64> {
    let period = work()?;
    let response = release.elapsed();
    thread::sleep(period.saturating_sub(response));
    *release += period.max(response);
    Ok(response.div_duration_f64(period))
}

pub fn demanding(pool: &Pool, speed: Speed, seed: u64, jobs: usize) -> Result<Vec<f64>> {
    let ((work_ms, period_ms), mut rng) = (DEMANDING, Rng::with_seed(seed));
    let mut periods = vec![period_ms; jobs];
    for _ in 0..jobs / JOBS_PER_EPISODE {
        let episode = periods
            .iter_mut()
            .skip(rng.usize(1..jobs))
            .take(rng.usize(1..=10));
        episode.for_each(|period| *period = period_ms / 3);
    }
    pool.demand(demand(work_ms, period_ms));
    granted(pool)?;
    let (mut release, mut stated) = (Instant::now(), period_ms);
    // The demand rises with the release of the job that needs it, and nothing waits for the answer.
    let next = |period_ms| {
        job(&mut release, || {
            if std::mem::replace(&mut stated, period_ms) != period_ms {
                pool.demand(demand(work_ms, period_ms));
            }
            pool.install(|| speed.parallel(work_ms));
            granted(pool)
        })
    };
    periods.into_iter().map(next).collect()
}

/// Returns the longest period that was granted meanwhile. The task can be compressed and get its
/// cores back within one job.
fn flexible_job(pool: &Pool, speed: Speed) -> Duration {
    let task = |index| {
        speed.parallel(TASK_MS);
        let answer = (index % TASKS_PER_LOOK == 0).then(|| pool.answer(Duration::ZERO));
        match answer.flatten() {
            Some(Answer::Granted(period)) => period,
            _ => Duration::ZERO,
        }
    };
    let tasks = (0..(FLEXIBLE.0 / TASK_MS) as usize).into_par_iter();
    let periods = tasks.with_max_len(1).map(task);
    periods.reduce(|| Duration::ZERO, Duration::max)
}

/// Until it is sent a line.
pub fn flexible(pool: &Pool, speed: Speed) -> Result<Vec<f64>> {
    let mut wish = demand(FLEXIBLE.0, FLEXIBLE.1);
    wish.longest_period = 3 * wish.period;
    pool.demand(wish);
    granted(pool)?;
    let stop = thread::spawn(|| io::stdin().read_line(&mut String::new()));
    let (mut release, mut responses) = (Instant::now(), Vec::new());
    while !stop.is_finished() {
        responses.push(job(&mut release, || {
            let before = granted(pool)?;
            let meanwhile = pool.install(|| flexible_job(pool, speed));
            Ok(before.max(meanwhile).max(granted(pool)?))
        })?);
    }
    Ok(responses)
}

pub(super) fn run(setup: &Setup<'_>, findings: &mut Findings) -> Result<()> {
    let (options, speed) = (setup.options, setup.speed);
    setup.plugin.set("split", "deadline")?;
    let mut responses = [Vec::new(), Vec::new()];
    for repeat in 0..options.repeats() {
        let mut flexible = Child::start(Role::new(Kind::Flexible, speed))?;
        let mut demanding = Child::start(Role {
            seed: repeat as u64,
            count: sample_size(options.quick, JOBS),
            ..Role::new(Kind::Demanding, speed)
        })?;
        flexible.signal()?;
        demanding.signal()?;
        responses[0].extend(demanding.report()?);
        flexible.signal()?;
        responses[1].extend(flexible.report()?);
    }
    for (name, responses) in ["deadline", "flexible"].into_iter().zip(responses) {
        let misses = responses.iter().filter(|&&response| response > 1.0).count();
        let figures = &mut findings.figures;
        figures.add_number(format!("{name}_misses"), misses as f64);
        figures.add_number(format!("{name}_jobs"), responses.len() as f64);
        let latest = responses.iter().copied().fold(0.0, f64::max);
        figures.add_number(format!("{name}_worst_response"), latest);
        findings.keep_runs(&format!("{name}_response_over_period"), responses)?;
    }
    Ok(())
}
