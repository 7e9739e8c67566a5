// SPDX-License-Identifier: GPL-2.0

//! The calling thread's count of instructions, and the time at which it passed a number.

use anyhow::{Context, Result};
use perf_event_open_sys::{bindings as perf, perf_event_open};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::FromRawFd;
use std::time::Instant;

/// An event on each PMU, since each counts on its own type of core only.
pub struct Counter(Vec<File>);

#[derive(Clone, Copy)]
pub struct Reading {
    pub time: Instant,
    pub instructions: u64,
}

/// The numbers of the PMUs of a hybrid processor, or else 0, which stands for the only one.
fn pmus() -> Vec<u64> {
    let number = |name| {
        let text = fs::read_to_string(format!("/sys/bus/event_source/devices/{name}/type"));
        text.ok()?.trim().parse().ok()
    };
    let hybrid = Vec::from_iter(["cpu_core", "cpu_atom"].into_iter().filter_map(number));
    if hybrid.is_empty() {
        vec![0]
    } else {
        hybrid
    }
}

impl Counter {
    pub fn open() -> Result<Self> {
        let events = pmus().into_iter().map(Self::open_on);
        Ok(Self(events.collect::<Result<_>>()?))
    }

    /// The event is pinned, since a count that is scaled up would only be an estimate.
    fn open_on(pmu: u64) -> Result<File> {
        let mut attributes = perf::perf_event_attr::default();
        attributes.type_ = perf::PERF_TYPE_HARDWARE;
        attributes.size = size_of_val(&attributes) as u32;
        attributes.config = (pmu << 32) | u64::from(perf::PERF_COUNT_HW_INSTRUCTIONS);
        attributes.set_pinned(1);
        let (this_thread, any_cpu, no_group) = (0, -1, -1);
        let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attributes` is as long as it says, and outlives the call.
        let fd = unsafe { perf_event_open(&mut attributes, this_thread, any_cpu, no_group, flags) };
        if fd < 0 {
            let hint = "cannot count instructions; was the testbed loaded with counters=0?";
            return Err(io::Error::last_os_error()).context(hint);
        }
        // SAFETY: The descriptor is new, and nothing else owns it.
        Ok(unsafe { File::from_raw_fd(fd) })
    }

    pub fn read(&mut self) -> Result<Reading> {
        let (time, mut instructions) = (Instant::now(), 0);
        for event in &mut self.0 {
            let mut bytes = [0; 8];
            let read = event.read_exact(&mut bytes);
            read.context("other pinned events took every counter")?;
            instructions += u64::from_ne_bytes(bytes);
        }
        Ok(Reading { time, instructions })
    }
}

impl Reading {
    /// When the count reached `goal`, which is above this reading and not above `later`.
    pub fn time_of(self, goal: u64, later: Self) -> Instant {
        let part = goal - self.instructions;
        let whole = later.instructions - self.instructions;
        self.time + (later.time - self.time).mul_f64(part as f64 / whole as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn a_late_reading_does_not_make_the_goal_late() {
        let start = Instant::now();
        let at = |seconds, instructions| Reading {
            time: start + Duration::from_secs(seconds),
            instructions,
        };
        assert_eq!(at(1, 100).time_of(200, at(5, 500)), at(2, 0).time);
    }
}
