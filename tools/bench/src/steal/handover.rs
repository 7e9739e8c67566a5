// SPDX-License-Identifier: GPL-2.0

//! From one process's demand for a second core to its task running there, while another is busy
//! on all the rest.

use super::{
    child::{Child, Kind},
    median, Findings, Options, Plugin, Ratio, Speed,
};
use anyhow::{ensure, Result};
use corral_steal::{join, Answer, Deadline, Pool};
use serde_json::Value;
use std::{
    hint,
    sync::OnceLock,
    thread,
    time::{Duration, Instant},
};

const SAMPLES: usize = 41;

pub fn run(
    options: &Options,
    plugin: &Plugin,
    speed: Speed,
    findings: &mut Findings,
) -> Result<()> {
    plugin.set("split", "deadline")?;
    let mut repeats = Vec::new();
    for _ in 0..options.repeats() {
        let mut hog = Child::start(Kind::Hog, speed, 0, false)?;
        let mut claimant = Child::start(Kind::Claimant, speed, 0, false)?;
        hog.signal()?;
        claimant.signal()?;
        repeats.push(serde_json::from_value::<Vec<f64>>(claimant.report()?)?);
    }
    let medians = Vec::from_iter(repeats.iter().map(|it| median(it)));
    findings.add("process_reallocation_us", Ratio::of(&medians));
    findings
        .runs
        .insert("process_reallocation_us".into(), repeats.into());
    Ok(())
}

fn cores(count: u64) -> Deadline {
    Deadline {
        work: Duration::from_secs(count),
        period: Duration::from_secs(1),
        ..Deadline::default()
    }
}

pub fn claim(pool: &Pool) -> Result<Value> {
    let sample = || {
        pool.demand(cores(1));
        let answer = pool.answer(Duration::from_secs(10));
        ensure!(
            matches!(answer, Some(Answer::Granted(_))) && pool.cores() == 1,
            "it got {answer:?}"
        );
        // The other process spreads over the core again.
        thread::sleep(Duration::from_millis(150));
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
    (0..SAMPLES).map(|_| sample()).collect()
}
