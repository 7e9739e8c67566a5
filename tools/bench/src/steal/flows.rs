// SPDX-License-Identifier: GPL-2.0

//! The mean flow time of jobs that arrive at random at a server under DREP.

use super::{Findings, Options, Plugin, Ratio, Speed, CPUS};
use crate::{
    schedule::schedule,
    stats::{geometric_mean, mean},
};
use anyhow::Result;
use corral_steal::{
    server::{Drep, Needs, Server},
    Preemption::{self, StealBoundary, TaskBoundary},
    Settings,
};
use fastrand::Rng;
use serde_json::json;
use std::{
    f64::consts::TAU,
    thread,
    time::{Duration, Instant},
};

const LOAD_PERCENTS: [u32; 3] = [60, 75, 90];
const JOBS: usize = 150;
const CONTAINERS: usize = 32;
/// Work is log-normal, as that of search requests is: most are short, and a few are very long.
const MEDIAN_MS: f64 = 150.0;
const SIGMA: f64 = 1.6;
const LONGEST_MS: f64 = 50.0 * MEDIAN_MS;

/// On the host every time is this much shorter, since a CPU wakes in microseconds there.
const NATIVE_SCALE: f64 = 0.05;

/// Where the server runs.
#[derive(Clone, Copy)]
struct Rig {
    cpus: usize,
    /// It has the scale in it.
    speed: Speed,
    scale: f64,
}

/// When each job arrives, and its work in ms.
fn trace(rig: Rig, seed: u64, load_percent: u32) -> Vec<(Duration, f64)> {
    let mut rng = Rng::with_seed(seed);
    let mut exponential = || -(1.0 - rng.f64()).ln();
    let gaps = Vec::from_iter((0..JOBS).map(|_| exponential()));
    let mut normal = || (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
    let works =
        Vec::from_iter((0..JOBS).map(|_| (MEDIAN_MS * (SIGMA * normal()).exp()).min(LONGEST_MS)));
    // Scaled so that even a short trace has the stated load.
    let gap_ms = mean(&works) / (rig.cpus as f64 * f64::from(load_percent) / 100.0) / mean(&gaps);
    let arrivals = gaps.iter().scan(Duration::ZERO, |at, gap| {
        *at += Duration::from_secs_f64(gap * gap_ms * rig.scale / 1e3);
        Some(*at)
    });
    arrivals.zip(works).collect()
}

fn server(rig: Rig, preemption: Preemption) -> Result<Server> {
    let mut settings = Settings::with_threads(rig.cpus);
    settings.preemption = preemption;
    Ok(Server::new(settings, CONTAINERS, Drep::default())?)
}

/// Each job's time from when it was due to its end, in seconds.
fn serve(server: &Server, trace: &[(Duration, f64)], speed: Speed) -> Result<Vec<f64>> {
    let (start, mut jobs) = (Instant::now(), Vec::new());
    for &(arrival, ms) in trace {
        thread::sleep(arrival.saturating_sub(start.elapsed()));
        jobs.push(server.submit(Needs::default(), move || {
            speed.parallel(ms);
            (start.elapsed() - arrival).as_secs_f64()
        })?);
    }
    jobs.into_iter().map(|it| Ok(it.wait().result?)).collect()
}

pub fn run(
    options: &Options,
    plugin: &Plugin,
    speed: Speed,
    findings: &mut Findings,
) -> Result<()> {
    plugin.set("split", "equal")?;
    corral::Device::open()?.attach()?;
    let (cpus, scale) = (CPUS, 1.0);
    compare(Rig { cpus, speed, scale }, options.repeats(), "", findings)
}

pub fn run_natively(cpus: usize, repeats: usize, findings: &mut Findings) -> Result<()> {
    let scale = NATIVE_SCALE;
    let speed = Speed((Speed::measure(cpus).0 as f64 * scale) as u64);
    compare(Rig { cpus, speed, scale }, repeats, "native_", findings)
}

fn compare(rig: Rig, repeats: usize, prefix: &str, findings: &mut Findings) -> Result<()> {
    let (mut ratios, mut runs) = (vec![[1.0; LOAD_PERCENTS.len()]; repeats], Vec::new());
    let variants = [TaskBoundary, StealBoundary];
    for (repeat, load, preemption) in schedule(repeats, LOAD_PERCENTS.len(), &variants) {
        let (server, percent) = (server(rig, preemption)?, LOAD_PERCENTS[load]);
        // A server that has been up for a while has its threads.
        serve(&server, &trace(rig, 0, 90)[..JOBS / 10], rig.speed)?;
        let flows = serve(&server, &trace(rig, 1 + repeat as u64, percent), rig.speed)?;
        let name = format!("{preemption:?}");
        println!("  {percent}% {name:14}{:7.3} s", mean(&flows));
        ratios[repeat][load] *= mean(&flows).powi(if preemption == TaskBoundary { 1 } else { -1 });
        runs.push(json!({"load_percent": percent, "preemption": name, "flow_s": flows}));
    }
    findings.runs.insert("flows".into(), runs.into());
    let cut = |of: &dyn Fn(&[f64]) -> f64| {
        Ratio::of(&Vec::from_iter(ratios.iter().map(|it| of(it)))).cut()
    };
    findings.add(format!("{prefix}drep_flow_cut"), cut(&geometric_mean));
    for (load, percent) in LOAD_PERCENTS.into_iter().enumerate() {
        findings.add(
            format!("{prefix}load_{percent}_drep_flow_cut"),
            cut(&|it| it[load]),
        );
    }
    Ok(())
}
