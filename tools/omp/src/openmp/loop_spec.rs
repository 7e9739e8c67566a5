// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What an entry point says about its loop, and what may be done with such a loop.

use super::runtime::Runtime;
use crate::{
    aid::{Pool, Schedule, Space},
    setting::Aid,
};
use corral::aid::Method;
use std::{ffi::c_long, num::NonZeroU64};

/// libgomp's numbers for schedules. Those from 1 up are also the standard's.
pub(crate) const RUNTIME: c_long = 0;
pub(crate) const STATIC: c_long = 1;
pub(crate) const DYNAMIC: c_long = 2;
pub(crate) const GUIDED: c_long = 3;
/// As an argument this is `nonmonotonic: runtime`. As the run-time setting it is static.
const AUTO: c_long = 4;
const MONOTONIC: c_long = 0x8000_0000;

#[derive(Clone, Copy)]
pub(crate) struct LoopSpec {
    schedule: c_long,
    /// The distance between the bounds, or 0 if they are not passed directly.
    pub(super) range: u64,
    pub(super) ordered: bool,
    /// The iterations, unless the library must know who runs which.
    space: Option<Space>,
    chunk: u64,
}

impl LoopSpec {
    pub(crate) fn new(schedule: c_long, range: u64, space: Option<Space>, chunk: i64) -> Self {
        Self {
            range,
            space,
            chunk: chunk.try_into().unwrap_or(0),
            ..Self::doacross(schedule)
        }
    }

    /// A loop over `long`.
    pub(crate) fn long(schedule: c_long, [start, end, step]: [c_long; 3], chunk: c_long) -> Self {
        let space = Space::signed(start, end, step);
        Self::new(schedule, end.abs_diff(start), space, chunk)
    }

    /// A loop over `unsigned long long`.
    pub(crate) fn ull(schedule: c_long, up: bool, bounds: [u64; 3], chunk: u64) -> Self {
        let [start, end, step] = bounds;
        Self {
            range: end.abs_diff(start),
            space: Space::unsigned(up, start, end, step),
            chunk,
            ..Self::doacross(schedule)
        }
    }

    pub(crate) fn ordered(schedule: c_long, range: u64) -> Self {
        Self {
            range,
            ordered: true,
            ..Self::doacross(schedule)
        }
    }

    pub(crate) fn doacross(schedule: c_long) -> Self {
        Self {
            schedule: schedule & !MONOTONIC,
            range: 0,
            ordered: false,
            space: None,
            chunk: 0,
        }
    }

    /// Whether threads can park. Under a static schedule, no thread can run another's iterations.
    pub(super) fn can_adapt(&self, runtime: &Runtime) -> bool {
        let schedule = match self.schedule {
            RUNTIME | AUTO => runtime_schedule(runtime).0,
            schedule => schedule,
        };
        schedule == GUIDED || (schedule == DYNAMIC && !runtime.keeps_dynamic_loops())
    }

    /// The chunk size, if the schedule is dynamic, and the loop can park and is not ordered.
    pub(super) fn dynamic_chunk(&self, runtime: &Runtime) -> Option<u64> {
        let (schedule, chunk) = match self.schedule {
            RUNTIME => runtime_schedule(runtime),
            schedule => (schedule, self.chunk),
        };
        (schedule == DYNAMIC && !self.ordered && !runtime.keeps_dynamic_loops())
            .then_some(chunk.max(1))
    }

    /// The loop as AID would run it, if it may.
    pub(super) fn pool(&self, aid: &Aid, runtime: &Runtime) -> Option<Pool> {
        let (space, setting) = (self.space?, aid.setting);
        // Without `OMP_SCHEDULE`, libomp's schedule is static with no chunk size.
        let is_llvm = runtime.family.is_llvm;
        let is_default = |chunk| aid.static_is_the_default.unwrap_or(is_llvm && chunk == 0);
        let (method, chunk) = match self.schedule {
            DYNAMIC => (Method::Dynamic, self.chunk),
            GUIDED => (Method::Guided, self.chunk),
            RUNTIME | AUTO => match runtime_schedule(runtime) {
                // The program has asked for it, and may rely on which thread runs what.
                (STATIC, chunk) if !is_default(chunk) => return None,
                (_, chunk) => (setting.method, setting.chunk.map_or(chunk, u64::from)),
            },
            _ => return None,
        };
        let chunk = NonZeroU64::new(chunk).unwrap_or(NonZeroU64::MIN);
        Some(Pool::new(space, Schedule { method, chunk }))
    }
}

/// The schedule and chunk size that `schedule(runtime)` stands for.
fn runtime_schedule(runtime: &Runtime) -> (c_long, u64) {
    let (kind, chunk) = runtime.schedule();
    match c_long::from(kind) & !MONOTONIC {
        AUTO => (AUTO, 0),
        kind => (kind, chunk.try_into().unwrap_or(0)),
    }
}
