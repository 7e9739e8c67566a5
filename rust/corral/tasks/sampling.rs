// SPDX-License-Identifier: GPL-2.0

//! The samples that one thread has begun for one plugin. A thread has these only once it has been
//! awake while that plugin counts, and they take room only for the declared events.

use super::Application;
use crate::{processor::MAX_THREAD_CLASSES, slot::PluginSlot};
use core::mem;
use corral_policy::{CoreType, Fixed, Length, PerfEvent, Sample, ThreadId, Window};
use kernel::{alloc::Flags, prelude::*};
use kernel_ext::perf::Reading;

/// With more events than counters, perf rotates them by one at about every tick. A sample is
/// stretched up to this length until each of its events has had a turn.
const MAX_ROTATION_NS: u64 = 100_000_000;
/// A turn that a switch has cut shorter than this would be scaled up with all its error.
const MIN_TURN_NS: u64 = 1_000_000;

/// What one activation of a plugin counts.
#[derive(Clone, Copy)]
pub(crate) struct SampleShape {
    /// Tells it from other activations.
    pub(crate) serial: u64,
    /// The number of events that it declares, indexed by [`CoreType`].
    pub(crate) events: [usize; 2],
    pub(crate) default_window: Window,
}

pub(crate) struct Sampling {
    pub(crate) shape: SampleShape,
    window: Window,
    /// See [`Application::window_since`].
    window_serial: Option<u32>,
    /// The delta under way may have begun before `window` was set, and does not count.
    is_settled: bool,
    /// Indexed by [`CoreType`], so that a thread that keeps moving still finishes samples.
    open: [OpenSample; 2],
}

struct OpenSample {
    run_time_ns: u64,
    /// One for each declared event.
    totals: KBox<[Reading]>,
    /// The ticks at which each class was read.
    ticks: [u16; MAX_THREAD_CLASSES],
}

/// What a CPU has seen of a thread between two readings of its counters.
pub(crate) struct Delta<Counts> {
    pub(crate) core_type: CoreType,
    /// The run time that it stands for.
    pub(crate) span_ns: u64,
    /// For each declared event, if that is counted.
    pub(crate) counts: Counts,
    /// Thread Director's class at its end.
    pub(crate) class: Option<u8>,
}

impl OpenSample {
    fn new(events: usize, flags: Flags) -> Result<Self> {
        let totals = KBox::pin_slice(|_| Ok::<_, Error>(Reading::default()), events, flags)?;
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

impl Sampling {
    pub(crate) fn new(shape: SampleShape, flags: Flags) -> Result<KBox<Self>> {
        let [big, small] = shape.events.map(|events| OpenSample::new(events, flags));
        let sampling = Self {
            shape,
            window: shape.default_window,
            window_serial: None,
            is_settled: false,
            open: [big?, small?],
        };
        Ok(KBox::new(sampling, flags)?)
    }

    /// Discards what was counted, and forgets its application's window.
    pub(super) fn reset(&mut self) {
        (self.window_serial, self.is_settled) = (None, false);
        self.open.iter_mut().for_each(OpenSample::clear);
    }

    /// Adds `delta` for `thread` of `application`. Returns the sample that this finishes, without
    /// its `events` and occupancy, and whether it is urgent.
    pub(crate) fn charge(
        &mut self,
        slot: PluginSlot,
        (application, thread): (&Application, ThreadId),
        delta: Delta<impl Iterator<Item = Option<(PerfEvent, Reading)>>>,
    ) -> Option<(Sample, bool)> {
        if let Some(window) = application.window_since(slot, &mut self.window_serial) {
            let window = window.unwrap_or(self.shape.default_window);
            if mem::replace(&mut self.window, window) != window {
                self.reset();
            }
        }
        if !mem::replace(&mut self.is_settled, true) {
            return None;
        }

        let open = &mut self.open[delta.core_type as usize];
        open.run_time_ns = open.run_time_ns.saturating_add(delta.span_ns);
        let class = delta.class.map(usize::from);
        if let Some(ticks) = class.and_then(|class| open.ticks.get_mut(class)) {
            *ticks = ticks.saturating_add(1);
        }
        let (mut instructions, mut shortest_ns, mut longest_ns) = (None, u64::MAX, 0);
        for (total, counted) in open.totals.iter_mut().zip(delta.counts) {
            let Some((event, added)) = counted else {
                continue;
            };
            total.count = total.count.saturating_add(added.count);
            total.running_ns = total.running_ns.saturating_add(added.running_ns);
            shortest_ns = shortest_ns.min(total.running_ns);
            longest_ns = longest_ns.max(total.running_ns);
            if event == PerfEvent::Instructions {
                instructions = scaled(*total, open.run_time_ns);
            }
        }
        // A thread with brief time slices is counted only now and then, for all events alike.
        let all_have_run = shortest_ns > MIN_TURN_NS.min(longest_ns / 2);
        let is_finished = match self.window.length {
            Length::RunTimeNs(ns) => open.run_time_ns >= ns,
            Length::Instructions(count) => instructions.unwrap_or(open.run_time_ns) >= count,
        };
        if !is_finished || (!all_have_run && open.run_time_ns < MAX_ROTATION_NS) {
            return None;
        }

        let count = |event: usize| scaled(*open.totals.get(event)?, open.run_time_ns);
        let sample = Sample {
            thread,
            core_type: delta.core_type,
            tag: self.window.tag,
            run_time_ns: open.run_time_ns,
            thread_class: open.commonest_class(),
            events: &[],
            counts: core::array::from_fn(count),
            occupancy_bytes: None,
        };
        open.clear();
        Some((sample, self.window.urgent))
    }
}

/// What an event would have counted in `run_time_ns`, had it never lent its counter to another.
pub(crate) fn scaled(reading: Reading, run_time_ns: u64) -> Option<u64> {
    match reading.running_ns {
        0 => None,
        running_ns if running_ns >= run_time_ns => Some(reading.count),
        running_ns => Some(Fixed::ratio(run_time_ns, running_ns).of(reading.count)),
    }
}
