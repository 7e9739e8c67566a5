// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Work-sharing loops: `*_start` hands out a thread's first chunk, and `*_next` the others.

use super::FAMILY;
use crate::{
    aid::Chunk,
    openmp::{self, loops::Caller, shape::Shape, Origin, Runtime},
};
use std::ffi::{c_int, c_void};

/// The kind of cancellation.
const CANCEL_LOOP: c_int = 2;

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

/// libgomp starts and ends a loop of AID's too, and so does its barrier, reductions and
/// cancellation. It does not mind that its own chunks go unused.
#[inline]
pub(super) fn start(
    origin: Origin,
    shape: Shape,
    reply: Reply,
    real: impl FnOnce(&Runtime) -> bool,
) -> bool {
    let caller = Caller::new(&FAMILY, origin);
    caller.begin(&shape);
    caller.ask(&reply, |runtime, dealt| {
        let more = real(runtime);
        dealt().unwrap_or(more)
    })
}

#[inline]
pub(super) fn next(origin: Origin, reply: Reply, real: impl FnOnce(&Runtime) -> bool) -> bool {
    Caller::in_loop(&FAMILY, origin).next(&reply, real)
}

/// A thread that leaves a cancelled loop never sees it run out.
pub(super) fn cancel(origin: Origin, kind: c_int, real: impl FnOnce(&Runtime) -> bool) -> bool {
    let caller = Caller::new(&FAMILY, origin);
    let leaves = real(caller.runtime());
    if leaves && kind == CANCEL_LOOP {
        caller.leave();
    }
    leaves
}
