// SPDX-License-Identifier: GPL-2.0

//! The part that needs no module, and runs on the host's own CPUs.

use super::{
    flows::{self, Experiment},
    kernels::{self, Corral, Rayon},
    median, sample_size, Findings, Ratio, Speed, Step,
};
use crate::schedule::{save, schedule};
use anyhow::{ensure, Context, Result};
use corral_stats::{flat_object, geometric_mean};
use corral_steal::{
    server::{Equal, Needs, Server},
    Pool, Settings,
};
use serde_json::json;
use std::{
    path::PathBuf,
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        Arc,
    },
    thread,
    time::Duration,
};

pub const FILE: &str = "steal-native.json";
const REPEATS: usize = 15;
const FLOW_REPEATS: usize = 5;
/// Few and short, since the jobs arrive in real time and the host may have only two CPUs.
const FLOW_JOBS: usize = 150;
const FLOW_MEDIAN_MS: f64 = 7.5;
const FLOW_TASK_MS: f64 = 0.1;
const REALLOCATIONS: usize = 201;

#[derive(clap::Args)]
pub struct Options {
    /// Write the figures into this folder. Without it, the run is a quick one.
    #[arg(long, value_name = "FOLDER")]
    results: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let threads = thread::available_parallelism()?.get();
    ensure!(threads > 1, "this needs two CPUs or more");
    let is_quick = options.results.is_none();
    let repeats = if is_quick { 1 } else { REPEATS };
    println!("On the host's {threads} CPUs (measured, with 95% intervals)");
    let mut findings = Findings::default();
    compare_with_rayon(threads, repeats, &mut findings)?;
    let samples = (0..repeats)
        .map(|_| reallocations(threads))
        .collect::<Result<Vec<_>>>()?;
    findings.add(
        "reallocation_us",
        Ratio::of(&Vec::from_iter(samples.iter().map(|it| median(it)))),
    );
    let mut all = samples.concat();
    all.sort_by(f64::total_cmp);
    findings.add(
        "reallocation_p99_us",
        Ratio::of(&[all[all.len() * 99 / 100]]),
    );
    findings
        .runs
        .insert("reallocation_us".into(), samples.into());
    let experiment = Experiment {
        cpus: threads,
        speed: Speed::measure(Step::Arithmetic, threads),
        jobs: sample_size(is_quick, FLOW_JOBS),
        median_ms: FLOW_MEDIAN_MS,
        task_ms: FLOW_TASK_MS,
        repeats: repeats.min(FLOW_REPEATS),
    };
    flows::compare(experiment, "native_", &mut findings)?;
    if let Some(folder) = &options.results {
        save(folder, "steal-native-runs.json", &findings.runs.into())?;
        save(folder, FILE, &flat_object(findings.figures).into())?;
    }
    Ok(())
}

fn compare_with_rayon(threads: usize, repeats: usize, findings: &mut Findings) -> Result<()> {
    let pool = Pool::new(Settings::with_threads(threads))?;
    let rayon = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()?;
    let (own, theirs) = (kernels::all::<Corral>(), kernels::all::<Rayon>());
    // The first repeat only warms up.
    let mut seconds = vec![[[0.0; 2]; kernels::COUNT]; repeats + 1];
    for (repeat, kernel, is_rayon) in schedule(repeats + 1, kernels::COUNT, &[false, true]) {
        let time = match is_rayon {
            false => pool.install(own[kernel].1),
            true => rayon.install(theirs[kernel].1),
        };
        let time = time.with_context(|| format!("{} has a wrong result", own[kernel].0))?;
        seconds[repeat][kernel][usize::from(is_rayon)] = time.as_secs_f64();
    }
    let ratios = Vec::from_iter(
        seconds[1..]
            .iter()
            .map(|it| it.map(|[own, theirs]| own / theirs)),
    );
    findings.add(
        "time_vs_rayon",
        Ratio::of(&Vec::from_iter(ratios.iter().map(|it| geometric_mean(it)))),
    );
    for (kernel, (name, _)) in own.iter().enumerate() {
        findings.add(
            format!("{name}_time_vs_rayon"),
            Ratio::of(&Vec::from_iter(ratios.iter().map(|it| it[kernel]))),
        );
        let pairs = seconds[1..]
            .iter()
            .map(|it| json!({"corral_s": it[kernel][0], "rayon_s": it[kernel][1]}));
        findings.runs.insert(name.to_string(), pairs.collect());
    }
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
        Ok(server
            .submit(Needs::default(), || ())?
            .wait()
            .waited
            .as_secs_f64()
            * 1e6)
    };
    let samples = (0..REALLOCATIONS).map(sample).collect();
    is_over.store(true, Relaxed);
    samples
}
