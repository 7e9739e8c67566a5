// SPDX-License-Identifier: GPL-2.0

//! The calling thread's count of instructions, and the time at which it passed a number.

use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::FromRawFd;
use std::time::Instant;

/// The first version of `struct perf_event_attr`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sampling_and_format: [u64; 3],
    flags: u64,
    rest: [u64; 2],
}

const TYPE_HARDWARE: u32 = 0;
const INSTRUCTIONS: u64 = 1;
const PINNED: u64 = 1 << 2;
const CLOSE_ON_EXEC: libc::c_ulong = 1 << 3;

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
        let attributes = Attributes {
            kind: TYPE_HARDWARE,
            size: size_of::<Attributes>() as u32,
            config: (pmu << 32) | INSTRUCTIONS,
            flags: PINNED,
            ..Default::default()
        };
        let (this_thread, any_cpu, no_group): (i64, i64, i64) = (0, -1, -1);
        // SAFETY: `attributes` is as long as it says, and outlives the call.
        let fd = unsafe {
            let (call, attributes) = (libc::SYS_perf_event_open, &raw const attributes);
            libc::syscall(
                call,
                attributes,
                this_thread,
                any_cpu,
                no_group,
                CLOSE_ON_EXEC,
            )
        };
        if fd < 0 {
            let hint = "cannot count instructions; was the testbed loaded with counters=0?";
            return Err(io::Error::last_os_error()).context(hint);
        }
        // SAFETY: The descriptor is new, and nothing else owns it.
        Ok(unsafe { File::from_raw_fd(fd as i32) })
    }

    pub fn read(&mut self) -> Result<Reading> {
        let (time, mut instructions) = (Instant::now(), 0);
        for event in &mut self.0 {
            let mut bytes = [0; 8];
            (event.read_exact(&mut bytes)).context("other pinned events took every counter")?;
            instructions += u64::from_ne_bytes(bytes);
        }
        Ok(Reading { time, instructions })
    }
}

impl Reading {
    /// When the count reached `goal`, which is above this reading and not above `later`.
    pub fn time_of(self, goal: u64, later: Self) -> Instant {
        let (part, whole) = (
            goal - self.instructions,
            later.instructions - self.instructions,
        );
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
