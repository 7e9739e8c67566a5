// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Measures the misses per 1,000 instructions of each busy thread.

use corral_algorithms::busy::Busy;
use corral_policy::{ApplicationId, Fixed, PerApplication, PerThread, Result, ThreadId, View};

/// The rates of threads, and those of their applications, which a new thread starts with.
#[derive(Default)]
pub(super) struct MissRates {
    threads: PerThread<MissRate>,
    applications: PerApplication<MissRate>,
}

#[derive(Default)]
struct MissRate {
    /// As of the last period in which there was a sample.
    smoothed: Option<Fixed>,
    /// The sum of the rates in this period's samples.
    sum: Fixed,
    samples: u32,
}

impl MissRate {
    fn add(&mut self, rate: Fixed) {
        self.sum += rate;
        self.samples = self.samples.saturating_add(1);
    }

    /// Goes halfway to the mean of the period, so that one odd phase moves nothing.
    fn end_period(&mut self, inherited: Option<Fixed>) {
        if self.samples > 0 {
            let mean = self.sum / Fixed::whole(self.samples);
            let previous = self.smoothed.or(inherited).unwrap_or(mean);
            *self = Self {
                smoothed: Some((previous + mean) / Fixed::whole(2)),
                ..Self::default()
            };
        }
    }
}

impl MissRates {
    /// The rate of a `thread` of `app`, unless that application has never been measured.
    pub(super) fn of(&self, app: ApplicationId, thread: ThreadId) -> Option<Fixed> {
        let own = self.threads.get(thread).and_then(|rate| rate.smoothed);
        own.or_else(|| self.applications.get(app)?.smoothed)
    }

    /// Takes in the samples of `view`.
    pub(super) fn update(&mut self, view: &View, busy: &[Busy<'_>]) -> Result {
        self.threads.refresh_awake(view)?;
        self.applications.refresh_awake(view)?;
        for Busy { app, threads, .. } in busy {
            let of_app = self.applications.entry(app.id)?;
            for sample in &app.samples {
                if let Some(rate) = sample.misses_per_kiloinstruction() {
                    of_app.add(rate);
                    if let Some(of_thread) = self.threads.get_mut(sample.thread) {
                        of_thread.add(rate);
                    }
                }
            }
            if !view.window_ends {
                continue;
            }
            if let Some(profile) = &app.profile {
                // In a simulation a thread has the rate with its even share of a group's cache.
                let ways = u64::from(profile.ways()).saturating_mul(view.groups.len() as u64);
                let ways = Fixed::ratio(ways, view.cpus.count().into()).max(Fixed::ONE);
                *of_app = MissRate {
                    smoothed: Some(profile.misses_per_kiloinstruction(ways)),
                    ..MissRate::default()
                };
                continue;
            }
            for thread in threads {
                self.threads.entry(thread.id)?.end_period(of_app.smoothed);
            }
            of_app.end_period(None);
        }
        Ok(())
    }
}
