// SPDX-License-Identifier: GPL-2.0

//! The samples that one thread has begun. Every managed thread has these while a plugin counts, so
//! they take room only for the seats and events in use.

use super::{Seat, Thread};
use crate::hardware::{
    meter::{scaled, Meter},
    MOST_THREAD_CLASSES,
};
use core::mem;
use corral_policy::{CoreType, Counting, Length, PerfEvent, Sample, ThreadId, Window};
use kernel::{alloc::Flags, prelude::*, task::Task};
use kernel_ext::{memcg, perf::Reading};

#[derive(Default)]
pub(super) struct Windows([Option<KBox<Sampling>>; Seat::ALL.len()]);

struct Sampling {
    window: Window,
    /// The lap under way may have begun before `window` was set, and does not count.
    is_settled: bool,
    /// For each type of core, so that a thread that keeps moving still finishes samples.
    open: [Open; 2],
}

struct Open {
    run_time_ns: u64,
    /// One for each declared event.
    totals: KBox<[Reading]>,
    /// The ticks at which each class was read.
    ticks: [u16; MOST_THREAD_CLASSES],
}

impl Open {
    fn new(events: &[PerfEvent], flags: Flags) -> Result<Self> {
        let totals = KBox::pin_slice(|_| Ok::<_, Error>(Reading::default()), events.len(), flags)?;
        Ok(Self {
            run_time_ns: 0,
            totals: Pin::into_inner(totals),
            ticks: Default::default(),
        })
    }

    fn clear(&mut self) {
        self.totals.fill(Reading::default());
        (self.run_time_ns, self.ticks) = Default::default();
    }

    fn commonest_class(&self) -> Option<u8> {
        let seen = self.ticks.iter().zip(0..).filter(|(&ticks, _)| ticks > 0);
        seen.max().map(|(_, class)| class)
    }
}

const CORE_TYPES: [CoreType; 2] = [CoreType::Big, CoreType::Small];
static_assert!(CORE_TYPES[0] as usize == 0);

impl Sampling {
    fn new(counting: &Counting, window: Window, flags: Flags) -> Result<KBox<Self>> {
        let [big, small] = CORE_TYPES.map(|it| Open::new(counting.on(it), flags));
        let sampling = Self {
            window,
            is_settled: false,
            open: [big?, small?],
        };
        Ok(KBox::new(sampling, flags)?)
    }

    fn fits(&self, counting: &Counting) -> bool {
        (self.open.iter().zip(CORE_TYPES)).all(|(it, on)| it.totals.len() == counting.on(on).len())
    }

    fn restart(&mut self) {
        self.is_settled = false;
        self.open.iter_mut().for_each(Open::clear);
    }
}

impl Thread {
    /// Sets what `seat` counts, and in which window. A change discards what was counted for it.
    /// The caller holds the world's lock. The cgroup of `task` pays for the memory.
    pub(crate) fn set_window(
        &self,
        task: &Task,
        seat: Seat,
        wanted: Option<(&Counting, Window)>,
    ) -> Result {
        let mut state = self.state.lock();
        match (&mut state.windows.0[seat as usize], wanted) {
            (None, None) => return Ok(()),
            (Some(sampling), Some((counting, window))) if sampling.fits(counting) => {
                if mem::replace(&mut sampling.window, window) != window {
                    sampling.restart();
                }
                return Ok(());
            }
            _ => {}
        }
        let outdated = state.windows.0[seat as usize].take();
        drop(state);
        drop(outdated);
        if let Some((counting, window)) = wanted {
            let sampling = memcg::charge(task, |flags| Sampling::new(counting, window, flags))?;
            self.state.lock().windows.0[seat as usize] = Some(sampling);
        }
        Ok(())
    }
}

impl Windows {
    /// Discards what was counted.
    pub(super) fn restart(&mut self) {
        self.0.iter_mut().flatten().for_each(|it| it.restart());
    }

    /// Counts the class that `meter` has just read.
    pub(super) fn note_class(&mut self, meter: &Meter) {
        for (seat, sampling) in Seat::ALL.into_iter().zip(&mut self.0) {
            let sampling = sampling.as_mut().filter(|it| it.is_settled);
            let (Some(sampling), Some(class)) = (sampling, meter.class_for(seat)) else {
                continue;
            };
            let open = &mut sampling.open[meter.core_type as usize];
            if let Some(ticks) = open.ticks.get_mut(usize::from(class)) {
                *ticks = ticks.saturating_add(1);
            }
        }
    }

    /// Adds the last lap of `meter`, which stands for `span_ns` of run time. Returns the sample
    /// that this finishes, without its `events`, and whether it is urgent.
    pub(super) fn charge(
        &mut self,
        seat: Seat,
        thread: ThreadId,
        meter: &Meter,
        span_ns: u64,
    ) -> Option<(Sample, bool)> {
        let sampling: &mut Sampling = self.0[seat as usize]
            .as_mut()
            .filter(|_| meter.works_for(seat))?;
        if !mem::replace(&mut sampling.is_settled, true) {
            return None;
        }
        let open = &mut sampling.open[meter.core_type as usize];
        open.run_time_ns = open.run_time_ns.saturating_add(span_ns);
        let mut instructions = None;
        for (total, (event, lap)) in open.totals.iter_mut().zip(meter.lap_of(seat)) {
            total.count = total.count.saturating_add(lap.count);
            total.running_ns = total.running_ns.saturating_add(lap.running_ns);
            if event == PerfEvent::Instructions {
                instructions = scaled(*total, open.run_time_ns);
            }
        }
        let is_finished = match sampling.window.length {
            Length::RunTimeNs(ns) => open.run_time_ns >= ns,
            Length::Instructions(count) => instructions.unwrap_or(open.run_time_ns) >= count,
        };
        if !is_finished {
            return None;
        }
        let sample = Sample {
            thread,
            core_type: meter.core_type,
            tag: sampling.window.tag,
            run_time_ns: open.run_time_ns,
            thread_class: open.commonest_class(),
            events: &[],
            counts: core::array::from_fn(|it| scaled(*open.totals.get(it)?, open.run_time_ns)),
        };
        open.clear();
        Some((sample, sampling.window.urgent))
    }
}
