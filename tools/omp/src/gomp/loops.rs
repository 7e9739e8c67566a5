// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Work-sharing loops: `*_start` hands out a thread's first chunk, and `*_next` the others.

use super::FAMILY;
use crate::{
    aid::Chunk,
    openmp::{self, loop_spec::LoopSpec, loops::Caller, Origin, Runtime},
};
use std::ffi::{c_int, c_void};

/// Where the program expects the first value and the bound of its chunk.
pub(super) struct Reply([*mut u64; 2]);

impl Reply {
    /// # Safety
    ///
    /// Each pointer must be null, or valid for 8 bytes while the reply exists.
    pub(super) unsafe fn new(first: *mut c_void, last: *mut c_void) -> Self {
        Self([first.cast(), last.cast()])
    }
}

impl openmp::Reply for Reply {
    fn put(&self, chunk: Chunk) {
        for (place, value) in self.0.into_iter().zip([chunk.first, chunk.bound]) {
            if !place.is_null() {
                // SAFETY: `Reply::new` demands that it be valid for this.
                unsafe { place.write(value) };
            }
        }
    }

    fn extent(&self) -> u64 {
        // SAFETY: `Reply::new` demands that each be null or valid.
        let [first, bound] = self.0.map(|place| unsafe { place.as_ref() }.copied());
        let distance = bound.unwrap_or(0).wrapping_sub(first.unwrap_or(0));
        (distance as i64).unsigned_abs()
    }
}

/// libgomp also starts and ends a loop that AID schedules, and so provides its barrier, reductions
/// and cancellation. The chunks that libgomp hands out are then ignored.
#[inline]
pub(super) fn start(
    origin: Origin,
    spec: LoopSpec,
    reply: Reply,
    real: impl FnOnce(&Runtime) -> bool,
) -> bool {
    let caller = Caller::new(&FAMILY, origin);
    caller.begin(&spec);
    caller.ask(&reply, |runtime, from_aid| {
        let more = real(runtime);
        from_aid().unwrap_or(more)
    })
}

#[inline]
pub(super) fn next(origin: Origin, reply: Reply, real: impl FnOnce(&Runtime) -> bool) -> bool {
    Caller::in_loop(&FAMILY, origin).next(&reply, real)
}

pub(super) fn cancel(origin: Origin, kind: c_int, real: impl FnOnce(&Runtime) -> bool) -> bool {
    let caller = Caller::new(&FAMILY, origin);
    let is_cancelled = real(caller.runtime);
    caller.after_cancel(kind, is_cancelled);
    is_cancelled
}
