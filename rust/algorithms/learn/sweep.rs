// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sampling mode: one application in a partition that grows a way at a time.

use super::{counts::Counts, smooth, Settings};
use crate::busy::Busy;
use corral_policy::{
    ApplicationId, Cache, Fixed, Length, List, Profile, Result, ThreadId, WayMask, Window,
};

const WINDOW: Length = Length::Instructions(10_000_000);
/// How long to wait for a sample from a thread that sleeps,
const ASLEEP_TIMEOUT_NS: u64 = 100_000_000;
/// and from one that is runnable.
const RUNNABLE_TIMEOUT_NS: u64 = 1_000_000_000;
/// With fewer misses per 1,000 cycles, more cache cannot help.
const HARDLY_ANY_MISSES: Fixed = Fixed::ratio(1, 5);
/// A program is plainly streaming if that many ways
const STREAMING_PROBE: usize = 5;
/// leave this much of the misses that it has with one,
const STREAMING_MISSES: Fixed = Fixed::ratio(85, 100);
/// and this much of the time.
const STREAMING_TIME: Fixed = Fixed::ratio(98, 100);

pub(super) enum Progress {
    Going,
    Done(Profile),
    /// The reference thread has blocked, exited or left the cache.
    Lost,
}

pub(super) struct Sweep {
    pub(super) app: ApplicationId,
    thread: ThreadId,
    /// The sizes that are done, from one way up.
    steps: List<Counts>,
    current: Counts,
    last_sample_ns: u64,
}

impl Sweep {
    pub(super) fn new(app: ApplicationId, thread: ThreadId, now_ns: u64) -> Self {
        Self {
            app,
            thread,
            steps: List::new(),
            current: Counts::default(),
            last_sample_ns: now_ns,
        }
    }

    /// The size of the sampling partition.
    fn ways(&self) -> u32 {
        (self.steps.len() as u32).saturating_add(1)
    }

    /// The last size, which leaves the others a way. A cache that cannot be divided has one step.
    fn max_ways(cache: &Cache) -> Option<u32> {
        (cache.ways.checked_sub(1)).filter(|&ways| ways > 0 && cache.classes >= 2)
    }

    /// The subject's window. Its tag is the size, which no other window has.
    pub(super) fn window(&self) -> Window {
        Window {
            length: WINDOW,
            tag: self.ways(),
            urgent: true,
        }
    }

    /// The mask of `app` during this step.
    pub(super) fn mask(&self, app: ApplicationId, cache: &Cache) -> WayMask {
        let Some(most) = Self::max_ways(cache) else {
            return cache.all_ways();
        };
        let ways = self.ways().min(most);
        if app == self.app {
            cache.span(0, ways)
        } else {
            cache.span(ways, cache.ways.saturating_sub(ways))
        }
    }

    /// Takes in the samples of the `subject`, which is `None` if it is no longer busy.
    pub(super) fn advance(
        &mut self,
        now_ns: u64,
        cache: &Cache,
        subject: Option<&Busy<'_>>,
        settings: &Settings,
    ) -> Result<Progress> {
        let thread =
            subject.and_then(|busy| busy.threads.iter().find(|thread| thread.id == self.thread));
        let thread = thread.filter(|thread| cache.cpus.contains(thread.cpu));
        let (Some(subject), Some(thread)) = (subject, thread) else {
            return Ok(Progress::Lost);
        };
        let tag = self.window().tag;
        let samples = subject.app.samples.iter();
        let samples = samples.filter(|sample| sample.thread == thread.id && sample.tag == tag);
        for counts in samples.filter_map(Counts::of) {
            (self.current, self.last_sample_ns) = (self.current.and(counts), now_ns);
        }

        if self.current.windows < settings.sampling_windows {
            let timeout_ns = if thread.runnable {
                RUNNABLE_TIMEOUT_NS
            } else {
                ASLEEP_TIMEOUT_NS
            };
            return Ok(if now_ns.saturating_sub(self.last_sample_ns) < timeout_ns {
                Progress::Going
            } else {
                Progress::Lost
            });
        }
        let is_last = Self::max_ways(cache).is_none_or(|most| self.ways() >= most);
        let step = core::mem::take(&mut self.current);
        self.steps.push(step)?;
        let is_flat = step.misses_per_kilocycle() < HARDLY_ANY_MISSES
            || (!settings.full_curves && self.is_plainly_streaming(settings));
        if is_last || is_flat {
            smooth::profile(&self.steps, cache.ways, is_flat).map(Progress::Done)
        } else {
            Ok(Progress::Going)
        }
    }

    fn is_plainly_streaming(&self, settings: &Settings) -> bool {
        let [first, .., last] = &*self.steps else {
            return false;
        };
        let misses = Counts::misses_per_kiloinstruction;
        self.steps.len() == STREAMING_PROBE
            && last.misses_per_kilocycle() >= Fixed::whole(settings.streaming_threshold)
            && misses(last) >= misses(first) * STREAMING_MISSES
            && last.cpi() >= first.cpi() * STREAMING_TIME
    }
}
