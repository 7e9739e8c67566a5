// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The paper's estimator: a site's cycles per instruction in a team, over those on one thread.
//!
//! The first trial of a site has an experiment beside it. Later ones only count in the master.

use super::{counters::Counters, experiment::Experiment, Inflation};
use crate::{process::Process, region_times::Site, seccomp, setting::warn_once};
use corral::{
    omp::{Estimator as Method, ESTIMATOR},
    sys::{now_ns, preserve_errno},
};
use std::{
    io,
    mem::{self, ManuallyDrop},
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

/// The least time between two trials of a site.
const MIN_PAUSE_NS: u64 = 250_000_000;
/// How long the result of a trial stays valid.
const MAX_AGE_NS: u64 = 4_000_000_000;

/// What the trials of a site have shown. The numbers are the bits of an `f64`; 0 is unknown.
#[derive(Default)]
pub(crate) struct TrialResults {
    /// When the last trial began; 0 before the first.
    tried_ns: AtomicU64,
    serial_cpi: AtomicU64,
    inflation: AtomicU64,
    threads: AtomicU32,
    recorded_ns: AtomicU64,
}

fn load(bits: &AtomicU64) -> Option<f64> {
    Some(f64::from_bits(bits.load(Relaxed))).filter(|&number| number != 0.0)
}

impl TrialResults {
    pub(super) fn inflation(&self, now_ns: u64) -> Option<Inflation> {
        let is_fresh = now_ns.saturating_sub(self.recorded_ns.load(Relaxed)) < MAX_AGE_NS;
        let factor = load(&self.inflation)?;
        let threads = self.threads.load(Relaxed);
        is_fresh.then_some(Inflation { factor, threads })
    }

    fn record(&self, parallel_cpi: f64, threads: u32, now_ns: u64) {
        let Some(new) = load(&self.serial_cpi).map(|serial| parallel_cpi / serial) else {
            return;
        };
        let before = self.inflation(now_ns).map_or(new, |old| old.at(threads));
        let mean = (before + new) / 2.0;
        self.inflation.store(mean.to_bits(), Relaxed);
        self.threads.store(threads, Relaxed);
        self.recorded_ns.store(now_ns, Relaxed);
    }
}

/// Measures one run of a site until it is dropped.
pub(crate) struct Trial {
    process: &'static Process,
    results: &'static TrialResults,
    threads: u32,
    counters: ManuallyDrop<Counters>,
    experiment: Option<Experiment>,
}

impl Trial {
    #[cold]
    pub(super) fn begin(
        process: &'static Process,
        site: &'static Site,
        serially: &dyn Fn(),
    ) -> Option<Self> {
        let (results, threads, now_ns) = (&site.results, process.allocation(), now_ns());
        let tried_ns = results.tried_ns.load(Relaxed);
        let is_due = tried_ns == 0
            || (load(&results.serial_cpi).is_some() && now_ns >= tried_ns + MIN_PAUSE_NS);
        if !is_due || threads == 1 || !site.is_single() || process.semaphore.is_capped() {
            return None;
        }
        results.tried_ns.store(now_ns, Relaxed);
        let estimator = &process.estimator;
        let is_chosen = estimator.chosen == Some(Method::Experiment);
        let begin = || {
            // Even a filter that allows the device may kill a process that counts or forks.
            if !(seccomp::is_unfiltered() || (is_chosen && seccomp::allows_calls())) {
                return Err(io::ErrorKind::Unsupported.into());
            }
            // This finds out whether there are counters before anything is forked.
            drop(Counters::open()?);
            let experiment = (tried_ns == 0).then(|| Experiment::start(serially));
            Ok(Self {
                process,
                results,
                threads,
                experiment: experiment.flatten(),
                counters: ManuallyDrop::new(Counters::open()?),
            })
        };
        let give_up = |error: &io::Error| {
            // The next site may find the descriptors or the memory that this one lacked.
            if let Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM) = error.raw_os_error() {
                return;
            }
            estimator.may_experiment.store(false, Relaxed);
            if is_chosen {
                let reason = format!("cannot count instructions and cycles: {error}");
                warn_once(ESTIMATOR, &reason);
            }
        };
        preserve_errno(|| begin().inspect_err(give_up).ok())
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        if !seccomp::allows_calls() {
            // The region has installed a filter. The copy ends by itself.
            mem::forget(self.experiment.take());
            return;
        }
        preserve_errno(|| {
            // SAFETY: The field is not used again.
            let counts = unsafe { ManuallyDrop::take(&mut self.counters) }.read();
            let serial = self.experiment.take().and_then(Experiment::finish);
            if let Some(cpi) = serial.and_then(|counts| counts.cycles_per_instruction()) {
                self.results.serial_cpi.store(cpi.to_bits(), Relaxed);
            }
            // The first region begins before the process has made a claim.
            let threads = match self.threads {
                0 => self.process.allocation(),
                threads => threads,
            };
            if let Some(cpi) = counts.and_then(|counts| counts.cycles_per_instruction()) {
                self.results.record(cpi, threads, now_ns());
            }
        });
    }
}
