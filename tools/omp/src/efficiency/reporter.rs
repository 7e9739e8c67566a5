// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs on the watcher: samples the process, probes it now and then, and reports to the page.

use super::{
    probe::{self, ProbeTarget},
    reading::Reading,
    Inflation,
};
use crate::{parking::Host, process::Process, region_times::Site};
use corral_algorithms::scaf::Filter;
use std::time::Duration;

/// The pause after a probe is this many times as long as the probe held the program to one thread.
const PAUSE_FACTOR: u64 = 33;
/// A program that ends sooner could not make up for a probe.
const FIRST_PROBE_NS: u64 = 2_000_000_000;
const MIN_PAUSE_NS: u64 = 1_000_000_000;
/// Each probe without a result doubles the pause, up to this factor.
const MAX_BACK_OFF: u64 = 16;

/// Each window of a probe needs this many chunks from each thread.
const MIN_CHUNKS: u64 = 8;
/// Or it needs so many whole runs on all cores, and on one. There the run that is under way takes
/// up much of the window.
const MIN_RUNS: [u64; 2] = [2, 1];

/// One thread shows nothing of how a program scales, so the report expires after this long on one.
/// Without a report, the plugin gives the process enough threads to measure again.
const EXPIRY_NS: u64 = 8_000_000_000;

pub(crate) struct Reporter<'a> {
    process: &'a Process,
    /// The end of the last sample, and the threads that the process has had since.
    last: Option<(Reading, u32)>,
    filter: Filter,
    probed: Option<Inflation>,
    until_probe_ns: u64,
    back_off: u64,
    on_one_thread_ns: u64,
}

fn read(process: &Process) -> Reading {
    let device = process.device();
    let wall_ns = device.now().as_nanos() as u64;
    Reading {
        wall_ns,
        parallel_ns: process.region_times.parallel_ns(wall_ns),
        cpu_ns: device.cpu_time().as_nanos() as u64,
        ..Reading::default()
    }
}

impl<'a> Reporter<'a> {
    pub(crate) fn new(process: &'a Process) -> Self {
        let mut reporter = Self {
            process,
            last: None,
            filter: Filter::default(),
            probed: None,
            until_probe_ns: FIRST_PROBE_NS,
            back_off: 1,
            on_one_thread_ns: 0,
        };
        reporter.start_sample();
        reporter
    }

    fn is_on(&self) -> bool {
        self.process.estimator.is_on(self.process.device())
    }

    fn start_sample(&mut self) {
        let process = self.process;
        self.last = self.is_on().then(|| (read(process), process.allocation()));
    }

    /// Ends the sample early if the target has changed, since it must have had only one.
    pub(crate) fn check_target(&mut self) {
        let allocation = self.is_on().then(|| self.process.allocation());
        if self.last.map(|(_, threads)| threads) != allocation {
            self.end_sample();
        }
    }

    /// Reports, and probes if that is due, which can take a second.
    pub(crate) fn report(&mut self) {
        let busiest = self.end_sample();
        let device = self.process.device();
        if let (Some(site), 0) = (busiest, self.until_probe_ns) {
            self.probe(site);
            self.start_sample();
        }
        if self.on_one_thread_ns >= EXPIRY_NS || !self.is_on() {
            self.filter = Filter::default();
            device.set_efficiency(None);
        } else if let Some(estimate) = self.filter.estimate() {
            device.set_efficiency(Some(estimate));
        }
    }

    /// Returns the site that took the most time, unless experiments make a probe needless.
    fn end_sample(&mut self) -> Option<&'a Site> {
        let last = self.last;
        self.start_sample();
        let ((since, threads), (now, _)) = last.zip(self.last)?;
        let sample = now - since;
        let times = self.process.region_times.take_times(sample.parallel_ns);
        if threads < 2 {
            self.on_one_thread_ns += sample.wall_ns;
            return None;
        }
        self.on_one_thread_ns = 0;
        self.until_probe_ns = self.until_probe_ns.saturating_sub(sample.wall_ns);

        let tested = tested_inflation(&times, threads, now.wall_ns);
        let inflation = tested.or(self.probed.map(|probed| probed.at(threads)));
        let period = sample.period(threads, inflation.unwrap_or(1.0));
        self.filter.add(&period);
        let (busiest, _) = times.into_iter().max_by_key(|&(_, ns)| ns)?;
        tested.is_none().then_some(busiest)
    }

    fn probe(&mut self, site: &'a Site) {
        let (process, threads) = (self.process, self.process.allocation());
        // A team that can neither shrink nor park has one core only if the plugin sees to that.
        let by_runs = !site.parks.get() || (site.shrinks.get() && site.is_brief());
        let can_cap = site.parks.get() || site.shrinks.get();
        if threads < 2 || !site.is_single() {
            return;
        }
        let progress = &process.estimator.progress;
        progress.watch(Some(site));
        let mut target = ProbedSite {
            process,
            threads,
            by_runs,
            needs_consent: !(can_cap && process.estimator.chosen.is_some()),
            stage: Stage::Before,
        };
        let chunks = [MIN_CHUNKS * u64::from(threads), MIN_CHUNKS];
        let outcome = probe::run(
            &mut target,
            threads,
            if by_runs { MIN_RUNS } else { chunks },
        );
        progress.watch(None);

        self.back_off = match outcome.inflation {
            Some(_) => 1,
            None => (2 * self.back_off).min(MAX_BACK_OFF),
        };
        self.until_probe_ns = (outcome.cost_ns * PAUSE_FACTOR).max(MIN_PAUSE_NS * self.back_off);
        if let Some(new) = outcome.inflation {
            let before = self.probed.map_or(new.factor, |old| old.at(threads));
            let factor = (before + new.factor) / 2.0;
            self.probed = Some(Inflation { factor, threads });
        }
    }
}

/// The mean of the experiments' results, if they cover most of the time.
fn tested_inflation(times: &[(&Site, u64)], threads: u32, now_ns: u64) -> Option<f64> {
    let (mut sum, mut covered_ns, mut all_ns) = (0.0, 0, 0);
    for &(site, ns) in times {
        all_ns += ns;
        if let Some(inflation) = site.results.inflation(now_ns) {
            sum += inflation.at(threads) * ns as f64;
            covered_ns += ns;
        }
    }
    (2 * covered_ns > all_ns).then(|| sum / covered_ns as f64)
}

struct ProbedSite<'a> {
    process: &'a Process,
    threads: u32,
    /// Whether the runs of the site are the steps. Otherwise chunks are.
    by_runs: bool,
    /// Whether it waits for the plugin to take the other cores. The plugin does so only if another
    /// program can use them, so a probe then leaves none idle.
    needs_consent: bool,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Before,
    Capped,
    After,
}

impl ProbedSite<'_> {
    fn is_on_one_core(&self) -> bool {
        self.stage == Stage::Capped && (!self.needs_consent || self.process.allocation() == 1)
    }
}

impl ProbeTarget for ProbedSite<'_> {
    fn read(&self) -> Reading {
        let (now, progress) = (read(self.process), &self.process.estimator.progress);
        if !self.by_runs {
            let (work, steps) = progress.totals();
            return Reading { work, steps, ..now };
        }
        // Part of a run cannot be told from the rest, so all other time counts as serial.
        let runs = progress.runs();
        Reading {
            wall_ns: now.wall_ns,
            cpu_ns: (now.wall_ns + runs.cpu_ns).saturating_sub(runs.parallel_ns),
            ..runs
        }
    }

    fn wait(&mut self, time: Duration) -> bool {
        let semaphore = &self.process.semaphore;
        semaphore.host.mapped().heartbeat();
        semaphore.host.wait(time);
        semaphore.cap(self.is_on_one_core());
        let is_unchanged = self.stage != Stage::Before || self.process.allocation() == self.threads;
        is_unchanged && !self.process.watcher.must_end()
    }

    fn cap(&mut self, is_capped: bool) {
        self.stage = if is_capped {
            Stage::Capped
        } else {
            Stage::After
        };
        let device = self.process.device();
        device.mapped().set_desire(is_capped.into());
        device.notify();
        self.process.semaphore.cap(self.is_on_one_core());
    }

    fn is_capped(&self) -> bool {
        self.is_on_one_core()
    }

    fn is_changing(&self) -> bool {
        let has_its_cores = if self.stage == Stage::Capped {
            self.is_on_one_core()
        } else {
            self.process.allocation() > 1
        };
        !has_its_cores || self.process.semaphore.is_oversubscribed()
    }
}
