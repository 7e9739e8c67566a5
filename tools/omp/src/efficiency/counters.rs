// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The calling thread's instructions and cycles in user space.

use corral::{move_to_high_fd, sys};
use perf_event_open_sys::{bindings as perf, ioctls, perf_event_open};
use std::{
    io,
    os::fd::{FromRawFd, IntoRawFd, OwnedFd, RawFd},
};

/// With fewer instructions, the cost of starting would dominate the measurement.
const MIN_INSTRUCTIONS: u64 = 10_000;

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) instructions: u64,
    pub(super) cycles: u64,
}

impl Counts {
    pub(super) fn cycles_per_instruction(self) -> Option<f64> {
        let is_enough = self.instructions >= MIN_INSTRUCTIONS && self.cycles != 0;
        is_enough.then(|| self.cycles as f64 / self.instructions as f64)
    }

    /// Reads the group that `leader` leads. This is async-signal-safe.
    pub(super) fn read(leader: RawFd) -> Option<Self> {
        let mut words = [0u64; 3];
        // SAFETY: `words` has room for the bytes that are asked for.
        let bytes = unsafe { libc::read(leader, words.as_mut_ptr().cast(), size_of_val(&words)) };
        let [_, instructions, cycles] = words;
        (bytes == size_of_val(&words) as isize).then_some(Self {
            instructions,
            cycles,
        })
    }
}

/// An event whose descriptor the program may close, and reuse for a file of its own.
struct Event {
    fd: RawFd,
    id: Option<u64>,
}

fn event_id(fd: RawFd) -> Option<u64> {
    let mut id = 0;
    // SAFETY: An event writes its id to `id`. Other files refuse the request.
    (unsafe { ioctls::ID(fd, &mut id) } == 0).then_some(id)
}

impl Event {
    fn open(config: u32, leader: RawFd) -> io::Result<Self> {
        let mut attributes = perf::perf_event_attr::default();
        attributes.type_ = perf::PERF_TYPE_HARDWARE;
        attributes.size = size_of_val(&attributes) as u32;
        attributes.config = config.into();
        attributes.read_format = perf::PERF_FORMAT_GROUP.into();
        attributes.set_exclude_kernel(1);
        attributes.set_exclude_hv(1);
        let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attributes` is as long as it says.
        let fd = sys::check(unsafe { perf_event_open(&mut attributes, 0, -1, leader, flags) })?;
        // SAFETY: The descriptor is new, so nothing else owns it.
        let fd = move_to_high_fd(unsafe { OwnedFd::from_raw_fd(fd) }).into_raw_fd();
        let id = event_id(fd);
        Ok(Self { fd, id })
    }

    fn is_intact(&self) -> bool {
        event_id(self.fd) == self.id
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if self.is_intact() {
            // SAFETY: The descriptor is still this event's.
            unsafe { libc::close(self.fd) };
        }
    }
}

/// One group, so that both counts cover the same time even if the counters are shared.
pub(super) struct Counters {
    instructions: Event,
    _cycles: Event,
}

impl Counters {
    pub(super) fn open() -> io::Result<Self> {
        let instructions = Event::open(perf::PERF_COUNT_HW_INSTRUCTIONS, -1)?;
        Ok(Self {
            _cycles: Event::open(perf::PERF_COUNT_HW_CPU_CYCLES, instructions.fd)?,
            instructions,
        })
    }

    pub(super) fn leader(&self) -> RawFd {
        self.instructions.fd
    }

    pub(super) fn read(&self) -> Option<Counts> {
        let is_intact = self.instructions.is_intact();
        is_intact.then(|| Counts::read(self.leader()))?
    }
}
