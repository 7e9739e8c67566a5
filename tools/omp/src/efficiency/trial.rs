// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The paper's estimator: a site's cycles per instruction in a team, over those on one thread.
//!
//! The first trial of a site has an experiment beside it. Later ones only count in the master.

use super::{counters::Counters, experiment::Experiment, Inflation};
use crate::{ledger::Site, link, process::Process, seccomp, setting::complain};
use corral::{
    omp::{Estimator as Method, ESTIMATOR},
    unnoticed,
};
use std::{
    io,
    mem::{self, ManuallyDrop},
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

/// The least time between two trials of a site.
const PAUSE_NS: u64 = 250_000_000;
/// For how long the result of one stands.
const LIFE_NS: u64 = 4_000_000_000;

/// What the trials of a site have shown. The numbers are the bits of an `f64`; 0 is unknown.
#[derive(Default)]
pub(crate) struct Findings {
    /// When the last trial began; 0 before the first.
    tried_ns: AtomicU64,
    serial_cpi: AtomicU64,
    inflation: AtomicU64,
    threads: AtomicU32,
    found_ns: AtomicU64,
}

fn load(bits: &AtomicU64) -> Option<f64> {
    Some(f64::from_bits(bits.load(Relaxed))).filter(|&number| number != 0.0)
}

impl Findings {
    pub(super) fn inflation(&self, now_ns: u64) -> Option<Inflation> {
        let is_fresh = now_ns.saturating_sub(self.found_ns.load(Relaxed)) < LIFE_NS;
        Some(Inflation {
            factor: load(&self.inflation).filter(|_| is_fresh)?,
            threads: self.threads.load(Relaxed),
        })
    }

    fn record(&self, parallel_cpi: f64, threads: u32, now_ns: u64) {
        let Some(new) = load(&self.serial_cpi).map(|serial| parallel_cpi / serial) else {
            return;
        };
        let before = self.inflation(now_ns).map_or(new, |old| old.at(threads));
        (self.inflation).store(((before + new) / 2.0).to_bits(), Relaxed);
        self.threads.store(threads, Relaxed);
        self.found_ns.store(now_ns, Relaxed);
    }
}

/// Measures one run of a site until it is dropped.
pub(crate) struct Trial {
    process: &'static Process,
    findings: &'static Findings,
    threads: u32,
    counters: ManuallyDrop<Counters>,
    experiment: Option<Experiment>,
}

fn now_ns() -> u64 {
    link::now().as_nanos() as u64
}

impl Trial {
    #[cold]
    pub(super) fn begin(
        process: &'static Process,
        site: &'static Site,
        serially: &dyn Fn(),
    ) -> Option<Self> {
        let (findings, threads, now_ns) = (&site.findings, process.allocation(), now_ns());
        let tried_ns = findings.tried_ns.load(Relaxed);
        let is_due = tried_ns == 0
            || (load(&findings.serial_cpi).is_some() && now_ns >= tried_ns + PAUSE_NS);
        if !is_due || threads == 1 || !site.is_single() || process.gate.is_capped() {
            return None;
        }
        findings.tried_ns.store(now_ns, Relaxed);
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
                findings,
                threads,
                experiment: experiment.flatten(),
                counters: ManuallyDrop::new(Counters::open()?),
            })
        };
        let give_up = |error: &io::Error| {
            // The next site may find the descriptors or the memory that this one lacked.
            if matches!(
                error.raw_os_error(),
                Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)
            ) {
                return;
            }
            estimator.may_experiment.store(false, Relaxed);
            if is_chosen {
                let reason = format!("cannot count instructions and cycles: {error}");
                complain(ESTIMATOR, &reason);
            }
        };
        unnoticed(|| begin().inspect_err(give_up).ok())
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        if !seccomp::allows_calls() {
            // The region has installed a filter. The copy ends by itself.
            mem::forget(self.experiment.take());
            return;
        }
        unnoticed(|| {
            // SAFETY: The field is not used again.
            let counts = unsafe { ManuallyDrop::take(&mut self.counters) }.read();
            let serial = self.experiment.take().and_then(Experiment::finish);
            if let Some(cpi) = serial.and_then(|counts| counts.cycles_per_instruction()) {
                self.findings.serial_cpi.store(cpi.to_bits(), Relaxed);
            }
            // The first region begins before the process has made a claim.
            let threads = match self.threads {
                0 => self.process.allocation(),
                threads => threads,
            };
            if let Some(cpi) = counts.and_then(|counts| counts.cycles_per_instruction()) {
                self.findings.record(cpi, threads, now_ns());
            }
        });
    }
}
