// SPDX-License-Identifier: GPL-2.0

//! The samples that one thread has begun.

use super::Seat;
use crate::hardware::{
    meter::{scaled, Meter},
    MOST_THREAD_CLASSES,
};
use corral_policy::{Length, PerfEvent, Sample, ThreadId, Window};
use kernel_ext::perf::Reading;

#[derive(Default)]
pub(crate) struct Windows([Option<Sampling>; Seat::ALL.len()]);

struct Sampling {
    window: Window,
    /// The lap under way may have begun before `window` was set, and does not count.
    is_settled: bool,
    /// For each type of core, so that a thread that keeps moving still finishes samples.
    open: [Open; 2],
}

#[derive(Default)]
struct Open {
    run_time_ns: u64,
    totals: [Reading; Sample::MOST_EVENTS],
    /// The ticks at which each class was read.
    ticks: [u32; MOST_THREAD_CLASSES],
}

impl Open {
    fn commonest_class(&self) -> Option<u8> {
        let seen = self.ticks.iter().zip(0..).filter(|(&ticks, _)| ticks > 0);
        seen.max().map(|(_, class)| class)
    }
}

impl Windows {
    /// Sets the window of `seat`. A change discards what was counted for it.
    pub(crate) fn set(&mut self, seat: Seat, window: Option<Window>) {
        let sampling = &mut self.0[seat as usize];
        if sampling.as_ref().map(|it| it.window) != window {
            *sampling = window.map(|window| Sampling {
                window,
                is_settled: false,
                open: Default::default(),
            });
        }
    }

    /// Adds the last lap of `meter`. Returns the sample that this finishes, without its `events`,
    /// and whether it is urgent.
    pub(super) fn charge(
        &mut self,
        seat: Seat,
        thread: ThreadId,
        meter: &Meter,
    ) -> Option<(Sample, bool)> {
        let sampling = self.0[seat as usize]
            .as_mut()
            .filter(|_| meter.works_for(seat))?;
        if !core::mem::replace(&mut sampling.is_settled, true) {
            return None;
        }
        let open = &mut sampling.open[meter.core_type as usize];
        open.run_time_ns = open.run_time_ns.saturating_add(meter.lap_ns);
        let class = meter.class_for(seat).map(usize::from);
        if let Some(ticks) = class.and_then(|class| open.ticks.get_mut(class)) {
            *ticks = ticks.saturating_add(1);
        }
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
            counts: open.totals.map(|total| scaled(total, open.run_time_ns)),
        };
        *open = Open::default();
        Some((sample, sampling.window.urgent))
    }
}
