// SPDX-License-Identifier: GPL-2.0

//! What limits on cache and bandwidth do for a sorting service beside a streaming job, on `cache8`.

use super::kernels::{sort::sort, Corral};
use super::{arrivals, Findings};
use crate::options::{Choice, LOCKSTEP_REPEATS};
use crate::trials::{interleave, Outcome, Trial, Trials};
use crate::{plugin::Plugin, results::ResultsFolder, system};
use anyhow::{ensure, Result};
use clap::ValueEnum;
use corral_stats::mean;
use corral_steal::server::{Board, Drep, Job, Needs, Policy, Server};
use corral_steal::{prelude::*, Settings};
use fastrand::Rng;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{iter, mem, process, sync::Arc, thread};

pub const NAME: &str = "steal-limits";
/// The CPUs of one cache. The streaming job has half of them.
const CPU_LIST: &str = "0-3";
const CORES: usize = 4;
const STREAM_CORES: usize = 2;
const CONTAINERS: usize = 16;

/// The paper's 500,000 numbers, for a cache that is a twentieth of the paper's.
const SHORT_ITEMS: usize = 25_000;
const LONG_ITEMS: usize = 10 * SHORT_ITEMS;
/// One job in so many is long.
const LONG_PERIOD: usize = 20;
const JOBS: usize = 2 * LONG_PERIOD;
const LOADS: [f64; 2] = [0.75, 0.9];

/// Three times the cache.
const STREAM_ITEMS: usize = 512 << 10;
const STREAM_PART_ITEMS: usize = 8 << 10;
const STREAM_WAYS: u32 = 3;
/// A tenth of the memory's bandwidth.
const STREAM_MBPS: u32 = 200;
/// Corral finds the delay for a cap by feedback, in steps of a quarter of a second.
const SETTLING: Duration = Duration::from_millis(600);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    Sorting,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Variant {
    Alone,
    Unlimited,
    CacheLimit,
    BandwidthLimit,
    BothLimits,
}

impl Variant {
    /// Those of the streaming job.
    fn needs(self) -> Needs {
        let is = |single| self == single || self == Self::BothLimits;
        Needs {
            cache_ways: is(Self::CacheLimit).then_some(STREAM_WAYS),
            bandwidth_mbps: is(Self::BandwidthLimit).then_some(STREAM_MBPS),
            ..Needs::default()
        }
    }
}

#[derive(serde::Serialize)]
struct Served {
    /// The mean flow time at each of the loads.
    medium_ms: f64,
    high_ms: f64,
    /// How much of its array the streaming job has updated.
    stream_mbps: f64,
}

impl Outcome for Served {}

/// The first job keeps the stream's cores, and DREP divides the others.
#[derive(Default)]
struct BesideStream(Drep);

fn others<'a, 'b>(board: &'a mut Board<'b>) -> &'a mut Board<'b> {
    if let Some((stream, others)) = mem::take(&mut board.jobs).split_first_mut() {
        (stream.cores, board.jobs) = (STREAM_CORES, others);
    }
    board.cores = board.cores.saturating_sub(STREAM_CORES);
    board
}

impl Policy for BesideStream {
    fn on_request(&mut self, board: &mut Board<'_>) {
        self.0.on_request(others(board));
    }

    fn on_start(&mut self, board: &mut Board<'_>) {
        self.0.on_start(others(board));
    }

    fn on_exit(&mut self, board: &mut Board<'_>, job: &Job) {
        self.0.on_exit(others(board), job);
    }
}

/// What the streaming job shares with the benchmark.
#[derive(Default)]
struct Stream {
    bytes: AtomicU64,
    is_over: AtomicBool,
}

impl Stream {
    /// Loads, changes and stores an array over and over.
    fn run(&self) {
        let mut items = vec![1u64; STREAM_ITEMS];
        while !self.is_over.load(Relaxed) {
            items.par_chunks_mut(STREAM_PART_ITEMS).for_each(|part| {
                part.iter_mut()
                    .for_each(|item| *item = item.wrapping_add(3));
                self.bytes.fetch_add(size_of_val(part) as u64, Relaxed);
            });
        }
    }

    /// Stands in for that, so that the service has the same cores when it is alone.
    fn sleep(&self) {
        while !self.is_over.load(Relaxed) {
            thread::sleep(Duration::from_millis(50));
        }
    }
}

/// A server, and the numbers from which its jobs take their input.
struct Service {
    server: Server,
    numbers: Arc<[u64]>,
    stream: Arc<Stream>,
}

impl Service {
    /// Starts with the streaming job as the first.
    fn start(variant: Variant) -> Result<Self> {
        let server = Server::new(
            Settings::with_threads(CORES),
            CONTAINERS,
            BesideStream::default(),
        )?;
        let stream = Arc::new(Stream::default());
        let own = stream.clone();
        server.submit(variant.needs(), move || match variant {
            Variant::Alone => own.sleep(),
            _ => own.run(),
        })?;
        let mut rng = Rng::with_seed(0);
        let numbers = iter::repeat_with(|| rng.u64(..)).take(LONG_ITEMS).collect();
        Ok(Self {
            server,
            numbers,
            stream,
        })
    }

    /// Submits a job at each of `arrivals`, and returns their mean flow time in ms.
    fn serve(&self, arrivals: &[Duration], rng: &mut Rng) -> Result<f64> {
        let (start, first_long) = (Instant::now(), rng.usize(..LONG_PERIOD));
        let mut jobs = Vec::new();
        for (index, &arrival) in arrivals.iter().enumerate() {
            let is_long = index % LONG_PERIOD == first_long;
            let length = if is_long { LONG_ITEMS } else { SHORT_ITEMS };
            let (numbers, first) = (self.numbers.clone(), rng.usize(..=LONG_ITEMS - length));
            thread::sleep(arrival.saturating_sub(start.elapsed()));
            jobs.push(self.server.submit(Needs::default(), move || {
                let mut items = numbers[first..][..length].to_vec();
                sort::<Corral, _>(&mut items, &mut vec![0; length], false);
                (items.is_sorted(), start.elapsed() - arrival)
            })?);
        }
        let mut flows_ms = Vec::new();
        for job in jobs {
            let (is_sorted, flow) = job.wait().result?;
            ensure!(is_sorted, "a job has a wrong result");
            flows_ms.push(flow.as_secs_f64() * 1e3);
        }
        Ok(mean(&flows_ms))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.stream.is_over.store(true, Relaxed);
    }
}

/// The time between arrivals at which the service, alone, is fully loaded.
fn full_load_gap() -> Result<Duration> {
    let (service, start) = (Service::start(Variant::Alone)?, Instant::now());
    service.serve(&[Duration::ZERO; LONG_PERIOD], &mut Rng::with_seed(0))?;
    Ok(start.elapsed() / LONG_PERIOD as u32)
}

fn measure(variant: Variant, seed: u64, gap: Duration) -> Result<Served> {
    let service = Service::start(variant)?;
    let bytes = &service.stream.bytes;
    if variant.needs() != Needs::default() {
        thread::sleep(SETTLING);
    }
    let (mut rng, start, before) = (Rng::with_seed(seed), Instant::now(), bytes.load(Relaxed));
    let [medium_ms, high_ms] = LOADS.map(|load| {
        let arrivals = arrivals::poisson(&mut rng, JOBS).into_iter();
        let arrivals = Vec::from_iter(arrivals.map(|arrival| gap.mul_f64(arrival / load)));
        service.serve(&arrivals, &mut rng)
    });
    Ok(Served {
        medium_ms: medium_ms?,
        high_ms: high_ms?,
        stream_mbps: (bytes.load(Relaxed) - before) as f64 / 1e6 / start.elapsed().as_secs_f64(),
    })
}

/// Without a folder for the `results`, the run is a quick one.
pub fn run(results: &ResultsFolder) -> Result<()> {
    system::ensure_stock()?;
    system::modprobe("corral_testbed")?;
    // Limits hold while any plugin is active. This one has nobody to lend to.
    let plugin = Plugin::load("elastic")?;
    system::run(&["taskset", "-pc", CPU_LIST, &process::id().to_string()])?;
    corral::Device::open()?.attach()?;
    let (gap, workloads) = (full_load_gap()?, &[Workload::Sorting]);
    let variants = Variant::value_variants();
    let cases = interleave(results.repeats(LOCKSTEP_REPEATS), workloads, variants);
    let mut trials = Trials::new(cases.len());
    trials.run(&cases, |(repeat, _, variant)| {
        measure(variant, 1 + repeat as u64, gap)
    })?;
    plugin.ensure_running()?;

    let mut findings = Findings::default();
    let mut add = |variant: Variant, figure, baseline, value: fn(&Served) -> f64| {
        let value = |trial: &Trial<_, _, Served>| value(&trial.outcome);
        let ratio = trials.cost_ratio(workloads, variant, &[baseline], value);
        findings
            .figures
            .add(format!("{}_{figure}", variant.name()), ratio);
    };
    for &variant in &variants[1..] {
        add(variant, "medium_flow_vs_alone", Variant::Alone, |served| {
            served.medium_ms
        });
        add(variant, "high_flow_vs_alone", Variant::Alone, |served| {
            served.high_ms
        });
    }
    for &variant in &variants[2..] {
        add(variant, "stream_speed", Variant::Unlimited, |served| {
            served.stream_mbps
        });
    }
    findings.keep_runs("limits", trials)?;
    findings
        .figures
        .print("Beside a streaming job (modelled, with 95% intervals)")?;
    results.save_runs(NAME, &findings.runs)?;
    results.save_figures(NAME, &findings.figures, &[])
}
