// SPDX-License-Identifier: GPL-2.0

//! Fires the tracepoints of `trace/events.h`. One that is off is a no-op instruction.

use core::fmt::{self, Write};
use corral_policy::{
    self as policy, Application, ApplicationId, CacheId, CpuSet, Event, Plan, View, WayMask,
};
use kernel::{
    bindings::tracepoint, jump_label::static_branch_unlikely, str::NullTerminatedFormatter,
    task::Task,
};
use kernel_ext::cpu::CpuBits;

#[allow(dead_code, improper_ctypes, non_camel_case_types, unreachable_pub)]
mod bindings {
    use kernel::{bindings::*, ffi};

    include!(concat!(env!("OUT_DIR"), "/trace_generated.rs"));
}

/// What fits of `text`, and a NUL. It needs no allocation, since that may be what has failed.
fn terminated<const N: usize>(text: &dyn fmt::Display) -> [u8; N] {
    let mut bytes = [0; N];
    if let Some(mut out) = NullTerminatedFormatter::new(&mut bytes) {
        let _ = write!(out, "{text}");
    }
    bytes
}

/// `declare_trace!` finds only the tracepoints of the `kernel` crate's own bindings.
macro_rules! is_on {
    ($tracepoint:ident) => {
        // SAFETY: `events.c` defines the tracepoint, and with it a real static key.
        unsafe { static_branch_unlikely!(bindings::$tracepoint, tracepoint, key) }
    };
}

/// `plugin` has taken `duration_ns` to make `plan` of `view` and `events`.
#[inline]
pub(crate) fn decision(
    plugin: &str,
    duration_ns: u64,
    view: &View,
    events: &[Event],
    plan: &policy::Result<Plan>,
) {
    if is_on!(__tracepoint_corral_decision) {
        fire_decision(plugin, duration_ns, view, events.len(), plan);
    }
}

#[cold]
fn fire_decision(
    plugin: &str,
    duration_ns: u64,
    view: &View,
    events: usize,
    plan: &policy::Result<Plan>,
) {
    let in_view = |count: fn(&Application) -> usize| {
        view.applications.iter().map(count).sum::<usize>() as u32
    };
    let in_plan = |count: fn(&Plan) -> usize| plan.as_ref().map_or(0, count) as u32;
    let sizes = bindings::corral_decision_sizes {
        applications: view.applications.len() as u32,
        threads: in_view(|app| app.threads.len()),
        samples: in_view(|app| app.samples.len()),
        events: events as u32,
        grants: in_plan(|plan| plan.grants().len()),
        placements: in_plan(|plan| plan.placements().len()),
        allotments: in_plan(|plan| plan.allotments().count()),
    };
    let plugin = terminated::<65>(&plugin);
    let outcome = terminated::<256>(match plan {
        Ok(_) => &"planned",
        Err(error) => error,
    });
    let (plugin, outcome) = (plugin.as_ptr(), outcome.as_ptr());
    // SAFETY: Both strings end in a NUL, and outlive the call.
    unsafe { bindings::rust_do_trace_corral_decision(plugin, duration_ns, &sizes, outcome) };
}

/// Corral has changed the mask of `task`. It is `restored` if the new mask is the task's own.
#[inline]
pub(crate) fn migration(
    task: &Task,
    application: Option<ApplicationId>,
    from: &CpuBits,
    to: &CpuSet,
    restored: bool,
) {
    if is_on!(__tracepoint_corral_migration) {
        let application = application.map_or(0, |id| id.0);
        let (from, to) = (from.as_ptr().cast(), to.0.as_ptr().cast());
        // SAFETY: The task is valid. The event copies `nr_cpu_ids` bits of each mask, and the
        // module does not load if those are more than a `CpuSet` has.
        unsafe {
            bindings::rust_do_trace_corral_migration(task.as_ptr(), application, from, to, restored)
        };
    }
}

/// The class `closid` of `cache` now holds `ways` and `throttle`, for the sake of `cap_mbps`.
#[inline]
pub(crate) fn partition(
    cache: CacheId,
    closid: u32,
    ways: WayMask,
    throttle: Option<u32>,
    cap_mbps: Option<u32>,
) {
    if is_on!(__tracepoint_corral_partition) {
        let (mask, cap, throttle) = (ways.0, cap_mbps.unwrap_or(0), throttle.unwrap_or(0));
        // SAFETY: It takes only numbers.
        unsafe { bindings::rust_do_trace_corral_partition(cache.0, closid, mask, cap, throttle) };
    }
}

/// `application` has moved to the class `closid` of `cache`.
#[inline]
pub(crate) fn class(application: ApplicationId, cache: CacheId, closid: u32) {
    if is_on!(__tracepoint_corral_class) {
        // SAFETY: It takes only numbers.
        unsafe { bindings::rust_do_trace_corral_class(application.0, cache.0, closid) };
    }
}
