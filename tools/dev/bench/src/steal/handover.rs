// SPDX-License-Identifier: GPL-2.0

//! From one process's demand for a second core to its task running there, while another is busy
//! on all the rest.

use super::child::{Child, Kind, Role};
use super::{sample_size, Findings, Setup};
use crate::stats::{percentile, ratio_of};
use anyhow::{ensure, Result};
use corral_steal::{join, Answer, Deadline, Pool};
use fastrand::Rng;
use std::time::{Duration, Instant};
use std::{hint, ops::Range, sync::OnceLock, thread};

const SAMPLES: usize = 101;
/// The other process has the core again after one default period of the plugin. A random part of
/// a second period makes the demand come at any point of a period, a tick and a task.
const REST_US: Range<u64> = 50_000..100_000;

pub(super) fn run(setup: &Setup<'_>, findings: &mut Findings) -> Result<()> {
    let (options, speed) = (setup.options, setup.speed);
    setup.plugin.set("split", "deadline")?;
    let mut repeats = Vec::new();
    for repeat in 0..options.repeats() {
        let mut hog = Child::start(Role::new(Kind::Hog, speed))?;
        let mut claimant = Child::start(Role {
            seed: repeat as u64,
            count: sample_size(options.quick, SAMPLES),
            ..Role::new(Kind::Claimant, speed)
        })?;
        hog.signal()?;
        claimant.signal()?;
        repeats.push(claimant.report()?);
    }
    let median = ratio_of(repeats.iter().map(|samples| percentile(samples, 50)));
    findings.figures.add("process_reallocation_us", median);
    for percent in [90, 99] {
        let name = format!("process_reallocation_p{percent}_us");
        let time = percentile(&repeats.concat(), percent);
        findings.figures.add_number(name, time);
    }
    findings.keep_runs("process_reallocation_us", repeats)
}

fn cores(count: u64) -> Deadline {
    Deadline {
        work: Duration::from_secs(count),
        period: Duration::from_secs(1),
        ..Deadline::default()
    }
}

pub fn claim(pool: &Pool, seed: u64, samples: usize) -> Result<Vec<f64>> {
    let mut rng = Rng::with_seed(seed);
    let mut sample = || {
        pool.demand(cores(1));
        let answer = pool.answer(Duration::from_secs(10));
        ensure!(
            matches!(answer, Some(Answer::Granted(_))) && pool.cores() == 1,
            "it got {answer:?}"
        );
        thread::sleep(Duration::from_micros(rng.u64(REST_US)));
        let begun = OnceLock::new();
        let demand_and_wait = || {
            let asked = Instant::now();
            pool.demand(cores(2));
            while begun.get().is_none() {
                hint::spin_loop();
            }
            asked
        };
        let (asked, begun) =
            pool.install(|| join(demand_and_wait, || *begun.get_or_init(Instant::now)));
        ensure!(begun > asked, "the task ran without a second core");
        Ok((begun - asked).as_secs_f64() * 1e6)
    };
    (0..samples).map(|_| sample()).collect()
}
