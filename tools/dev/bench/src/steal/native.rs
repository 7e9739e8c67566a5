// SPDX-License-Identifier: GPL-2.0

//! The part that needs no module, and runs on the host's own CPUs.

use super::flows::{self, Experiment};
use super::kernels::{self, Corral, Rayon};
use super::{sample_size, Findings, Speed, Step};
use crate::stats::{geometric_means, percentile, ratio_of};
use crate::{results::ResultsFolder, system};
use anyhow::{ensure, Context, Result};
use corral_harness::schedule::schedule;
use corral_stats::geometric_mean;
use corral_steal::server::{Equal, Needs, Server};
use corral_steal::{Pool, Settings};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{sync::Arc, thread, time::Duration};

pub const NAME: &str = "steal-native";
const REPEATS: usize = 15;
const FLOW_REPEATS: usize = 5;
/// Few, since the jobs arrive in real time.
const FLOW_JOBS: usize = 150;
const REALLOCATIONS: usize = 201;

/// The times of one kernel in one repeat.
#[derive(Clone, Copy, Default, serde::Serialize)]
struct Times {
    corral_s: f64,
    rayon_s: f64,
}

/// Without a folder for the `results`, the run is a quick one.
pub fn run(results: &ResultsFolder) -> Result<()> {
    let (threads, repeats) = (system::cpus()?, results.repeats(REPEATS));
    ensure!(threads > 1, "this needs two CPUs or more");
    let mut findings = Findings::default();
    compare_with_rayon(threads, repeats, &mut findings)?;
    let samples = (0..repeats).map(|_| reallocations(threads));
    let samples = samples.collect::<Result<Vec<_>>>()?;
    let medians = samples.iter().map(|samples| percentile(samples, 50));
    findings.figures.add("reallocation_us", ratio_of(medians));
    let p99 = percentile(&samples.concat(), 99);
    findings.figures.add_number("reallocation_p99_us", p99);
    findings.keep_runs("reallocation_us", samples)?;
    let experiment = Experiment {
        cpus: threads,
        speed: Speed::measure(Step::Arithmetic, threads),
        jobs: sample_size(!results.is_given(), FLOW_JOBS),
        repeats: repeats.min(FLOW_REPEATS),
    };
    flows::compare(experiment, "native_", &mut findings)?;
    let title = format!("On the host's {threads} CPUs (measured, with 95% intervals)");
    findings.figures.print(&title)?;
    results.save_runs(NAME, &findings.runs)?;
    results.save_figures(NAME, &findings.figures, &[])
}

fn compare_with_rayon(threads: usize, repeats: usize, findings: &mut Findings) -> Result<()> {
    let pool = Pool::new(Settings::with_threads(threads))?;
    let rayon = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()?;
    let (own, theirs) = (kernels::all::<Corral>(), kernels::all::<Rayon>());
    // The first repeat only warms up.
    let mut times = vec![vec![Times::default(); repeats + 1]; own.len()];
    for (repeat, kernel, is_rayon) in schedule(repeats + 1, own.len(), &[false, true]) {
        let times = &mut times[kernel][repeat];
        let (seconds, time) = if is_rayon {
            (&mut times.rayon_s, rayon.install(theirs[kernel].1))
        } else {
            (&mut times.corral_s, pool.install(own[kernel].1))
        };
        let time = time.with_context(|| format!("{} has a wrong result", own[kernel].0))?;
        *seconds = time.as_secs_f64();
    }
    let mut all = Vec::new();
    for ((name, _), times) in own.iter().zip(&times) {
        let ratios = times[1..]
            .iter()
            .map(|times| times.corral_s / times.rayon_s);
        let figure = format!("{name}_time_vs_rayon");
        findings.figures.add(figure, ratio_of(ratios.clone()));
        findings.keep_runs(name, &times[1..])?;
        all.push(ratios.collect());
    }
    let mean = ratio_of(geometric_means(&all));
    findings.figures.add("time_vs_rayon", mean);
    let slowest = |a: &&Vec<f64>, b: &&Vec<f64>| geometric_mean(a).total_cmp(&geometric_mean(b));
    let worst = all.iter().max_by(slowest).cloned().and_then(ratio_of);
    findings.figures.add("worst_time_vs_rayon", worst);
    Ok(())
}

/// From the submission of a job to its first instruction, while another is busy on every core.
fn reallocations(threads: usize) -> Result<Vec<f64>> {
    let server = Server::new(Settings::with_threads(threads), 2, Equal)?;
    let is_over = Arc::new(AtomicBool::new(false));
    let flag = is_over.clone();
    server.submit(Needs::default(), move || {
        while !flag.load(Relaxed) {
            kernels::fib::<Corral>(32);
        }
    })?;
    let sample = |_| {
        thread::sleep(Duration::from_millis(3));
        let job = server.submit(Needs::default(), || ())?;
        Ok(job.wait().waited.as_secs_f64() * 1e6)
    };
    let samples = (0..REALLOCATIONS).map(sample).collect();
    is_over.store(true, Relaxed);
    samples
}
