// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Measures how well the process turns cores into speed, for SCAF.
//!
//! The speedup of parallel code is taken to be the cores that it keeps busy, divided by its
//! [`Inflation`]: how much more CPU time the same work takes than on one thread. The first shows in
//! the process's CPU time. The second comes from a serial [`experiment`], or from a [`probe`].

mod counters;
mod experiment;
mod probe;
mod progress;
mod reading;
mod reporter;
mod trial;

pub(crate) use reporter::Reporter;
pub(crate) use trial::TrialResults;

use crate::{device::DeviceHandle, process::Process, region_times::Site};
use corral::omp::Estimator as Method;
use progress::Progress;
use reading::Inflation;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use trial::Trial;

/// What the threads of a process share with its [`Reporter`].
pub(crate) struct Estimator {
    /// The estimator that the user has chosen, with which the process measures under any plugin.
    chosen: Option<Method>,
    /// False once it is known that there can be no experiments.
    may_experiment: AtomicBool,
    pub(crate) progress: Progress,
}

impl Estimator {
    pub(crate) fn new(chosen: Option<Method>) -> Self {
        Self {
            chosen,
            may_experiment: AtomicBool::new(chosen != Some(Method::Progress)),
            progress: Progress::default(),
        }
    }

    #[inline]
    pub(crate) fn is_on(&self, device: &DeviceHandle) -> bool {
        self.chosen.is_some() || device.mapped().wants_efficiency()
    }

    /// Measures the run of `site` that is about to start, if that is due. `serially` runs it on one
    /// thread, and is called only in a copy of the process.
    #[inline]
    pub(crate) fn begin_trial(
        &self,
        process: &'static Process,
        site: &'static Site,
        serially: &dyn Fn(),
    ) -> Option<Trial> {
        let is_wanted = self.is_on(process.device()) && self.may_experiment.load(Relaxed);
        is_wanted.then(|| Trial::begin(process, site, serially))?
    }
}
