// SPDX-License-Identifier: GPL-2.0

//! The demo's first scene: a service beside a compressor, under `cpu.idle` and under `elastic`.

use crate::elastic::{service, window};
use crate::{inputs, job::Job, plugin::Plugin, programs::Program, system};
use anyhow::{ensure, Result};
use corral_harness::cgroup::Cgroup;
use corral_stats::mean;
use std::fs;
use std::time::{Duration, Instant};

const CPUS: usize = 8;
/// This holds 1,200 requests, and a few runs of the batch job.
const WINDOW: Duration = Duration::from_millis(1500);
const INPUT_BYTES: usize = 1000 << 10;
const BATCH: &str = "xz -c -1 -T0 --block-size=16KiB logs.txt";

struct Outcome {
    p50_us: f64,
    p99_us: f64,
    /// The mean time of a run of the batch job, if there was one.
    batch_seconds: Option<f64>,
}

pub fn run() -> Result<()> {
    system::ensure_stock()?;
    system::start_transcript();
    inputs::enter_scratch_folder()?;
    fs::write("logs.txt", inputs::text(INPUT_BYTES))?;
    let service = Cgroup::new("service")?;
    service.write("../cgroup.subtree_control", "+cpu")?;
    let slice = Cgroup::new("user.slice")?;
    slice.write("cgroup.subtree_control", "+cpu")?;
    let job = Cgroup::new("user.slice/job")?;
    let program = Program::new("xz", BATCH);
    let batch = Job::new(&program, &job);
    batch.start("expected.xz")?.finish()?;

    println!(
        "\nA service with four workers answers 800 requests a second, in the cgroup /service."
    );
    println!(
        "Debian's unmodified xz runs again and again on all {CPUS} CPUs, in {}:",
        job.path()
    );
    println!("\nguest# {BATCH}\n");
    let mut rows = Vec::new();
    let mut show = |title, batch| {
        let outcome = measure(&service, batch)?;
        println!(
            "{title}: 99% of the requests take under {:.0} us.\n",
            outcome.p99_us
        );
        rows.push((title, outcome));
        anyhow::Ok(())
    };
    show("The service alone", None)?;
    show("Stock Linux", Some(&batch))?;
    for (title, cgroup) in [
        ("cpu.idle on the job", &job),
        ("cpu.idle on its whole slice", &slice),
    ] {
        println!("guest# echo 1 > /sys/fs/cgroup{}/cpu.idle", cgroup.path());
        cgroup.write("cpu.idle", "1")?;
        show(title, Some(&batch))?;
        cgroup.write("cpu.idle", "0")?;
    }
    let plugin = Plugin::load("elastic")?;
    system::write("attach", &service.path())?;
    system::write("borrow", &job.path())?;
    show("Corral", Some(&batch))?;
    plugin.ensure_running()?;
    plugin.unload()?;

    println!("\n== Result (measured): the service's latency, and the time of one run of xz\n");
    println!("{:30}{:>9}{:>9}{:>9}", "", "p50, us", "p99, us", "xz, s");
    for (title, outcome) in &rows {
        let seconds = |seconds| format!("{seconds:.2}");
        let seconds = outcome.batch_seconds.map(seconds).unwrap_or_default();
        let Outcome { p50_us, p99_us, .. } = outcome;
        println!("  {title:28}{p50_us:9.0}{p99_us:9.0}{seconds:>9}");
    }
    if let [_, (_, stock), .., (_, corral)] = &rows[..] {
        let verdict = super::verdict("p99 of stock Linux", corral.p99_us / stock.p99_us);
        println!("\n{verdict}");
    }
    println!("The outputs were identical. `make bench B=elastic` has more programs and baselines.");
    Ok(())
}

/// Restarts `batch` for as long as the service runs. Its last run does not count.
fn measure(cgroup: &Cgroup, batch: Option<&Job<'_>>) -> Result<Outcome> {
    let server = service::server(CPUS, 1, 0, &window::arguments(WINDOW, true)?);
    let end = Instant::now() + window::LEAD + WINDOW;
    let serving = Job::new(&server, cgroup).start("latency")?;
    let mut times = Vec::new();
    if let Some(batch) = batch {
        while Instant::now() < end {
            times.push(batch.start("logs.xz")?.finish()?.wall);
            let is_same = fs::read("logs.xz")? == fs::read("expected.xz")?;
            ensure!(is_same, "the output of xz has changed");
        }
    }
    times.pop();
    serving.finish()?;
    let [p50_us, p99_us] = window::numbers("latency")?;
    Ok(Outcome {
        p50_us,
        p99_us,
        batch_seconds: (!times.is_empty()).then(|| mean(&times)),
    })
}
