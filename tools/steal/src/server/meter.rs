// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Measures the job that runs in a team.

use super::Job;
use crate::{
    account::{DesireEstimator, Totals},
    runtime::Runtime,
};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// A job's use of its cores is judged only after it has had them for this long in all.
const MIN_ALLOTTED: Duration = Duration::from_millis(1);
/// A job that works for this part of its cores' time may be able to use more.
const EFFICIENT: f64 = 0.85;

/// The figures of a [`Job`] that are measured.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub(super) struct Report {
    desire: usize,
    pub(super) working: Duration,
    pub(super) stealing: Duration,
    remaining: Option<Duration>,
    usable: Option<usize>,
}

impl Report {
    pub(super) fn apply_to(&self, job: &mut Job) {
        (job.desire, job.working, job.stealing) = (self.desire.max(1), self.working, self.stealing);
        (job.remaining, job.usable) = (self.remaining, self.usable);
    }
}

/// The cores that a job has had since its use of them was last judged.
struct Window {
    working_before: Duration,
    /// Cores times time.
    allotted: Duration,
    peak_cores: usize,
}

pub(super) struct Meter {
    team: usize,
    estimator: DesireEstimator,
    /// What the team had spent on earlier jobs.
    spent_before: Totals,
    cores: usize,
    cores_since: Instant,
    window: Window,
    usable: Option<usize>,
    had_forecast: bool,
}

impl Meter {
    /// For a job that is about to begin in `team`, with no cores.
    pub(super) fn new(runtime: &Runtime, team: usize) -> Self {
        let reading = runtime.read(team);
        runtime.teams[team].loops.begin_job();
        Self {
            team,
            estimator: DesireEstimator::new(reading),
            spent_before: reading.totals,
            cores: 0,
            cores_since: reading.at,
            window: Window {
                working_before: reading.totals.working,
                allotted: Duration::ZERO,
                peak_cores: 0,
            },
            usable: None,
            had_forecast: false,
        }
    }

    pub(super) fn cores(&self) -> usize {
        self.cores
    }

    /// Whether the last report had a forecast.
    pub(super) fn has_forecast(&self) -> bool {
        self.had_forecast
    }

    pub(super) fn set_cores(&mut self, cores: usize) {
        if cores != self.cores {
            self.count_allotted(Instant::now());
            self.cores = cores;
            self.window.peak_cores = self.window.peak_cores.max(cores);
        }
    }

    fn count_allotted(&mut self, now: Instant) {
        self.window.allotted += now.saturating_duration_since(self.cores_since) * self.cores as u32;
        self.cores_since = now;
    }

    fn restart_window(&mut self, now: Instant, working_before: Duration) {
        self.cores_since = now;
        self.window = Window {
            working_before,
            allotted: Duration::ZERO,
            peak_cores: self.cores,
        };
    }

    /// Works out the job's desire, and the cores that it can use.
    pub(super) fn end_quantum(&mut self, runtime: &Runtime) {
        let (reading, settings) = (runtime.read(self.team), &runtime.settings);
        let estimator = &mut self.estimator;
        estimator.update(reading, settings.feedback, self.cores, settings.threads);
        self.count_allotted(reading.at);
        if self.window.allotted < MIN_ALLOTTED {
            return;
        }
        let (working, peak) = (reading.totals.working, self.window.peak_cores);
        let worked = working.saturating_sub(self.window.working_before);
        let used = worked.div_duration_f64(self.window.allotted);
        self.usable = Some(if used >= EFFICIENT {
            self.estimator.desire.clamp(peak, 2 * peak)
        } else {
            // `round` would make a program that links the static library need libm.
            ((used * peak as f64 + 0.5) as usize).max(1)
        });
        self.restart_window(reading.at, working);
    }

    pub(super) fn report(&mut self, runtime: &Runtime) -> Report {
        let reading = runtime.read(self.team);
        let (before, now) = (self.spent_before.working, reading.totals.working);
        let forecast = runtime.teams[self.team]
            .loops
            .forecast(before, now, self.cores);
        if self.had_forecast && forecast.is_none() {
            // What was measured during the loop says nothing about what follows it.
            self.usable = None;
            self.restart_window(reading.at, now);
        }
        self.had_forecast = forecast.is_some();
        let spent = reading.totals - self.spent_before;
        Report {
            desire: self.estimator.desire,
            working: spent.working,
            stealing: spent.stealing,
            remaining: forecast.map(|forecast| forecast.work),
            usable: self.usable.max(forecast.map(|forecast| forecast.parts)),
        }
    }
}
