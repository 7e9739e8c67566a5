// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Work-sharing loops: `*_init` enters one, and `*_next` hands out all its chunks.
//!
//! Bounds are inclusive here. libomp never sees a loop that AID schedules: the compiler makes the
//! barrier and the reductions, and cancellation does not depend on the loop.

use super::{caller, observed, origin, Location, Symbol, FAMILY};
use crate::{
    aid::{Chunk, Space},
    openmp::{
        self,
        loop_spec::{LoopSpec, DYNAMIC, GUIDED, RUNTIME, STATIC},
        loops::Caller,
        real,
    },
};
use std::{cell::Cell, ffi::c_void, mem, ptr::NonNull};

/// `monotonic` and `nonmonotonic`.
const MODIFIERS: i32 = 3 << 29;
/// Loops that can park are made monotonic. Otherwise libomp steals chunks, and a slow or parked
/// thread that steals another after the loop's last one spoils `lastprivate`.
const MONOTONIC_DYNAMIC: i32 = 35 | (1 << 29);
/// What `ordered` adds to the number of a schedule.
const ORDERED: i32 = 32;

thread_local! {
    /// The thread's next loop has dependences between its iterations.
    static IS_DOACROSS: Cell<bool> = const { Cell::new(false) };
}

fn spec(schedule: i32, [first, last, step]: [i128; 3], chunk: i64) -> LoopSpec {
    let number = schedule & !MODIFIERS;
    let is_ordered = (64..96).contains(&number);
    let schedule = match number - ORDERED * i32::from(is_ordered) {
        // libomp may set chunks aside for each thread, and others would wait for a parked one's.
        _ if IS_DOACROSS.take() => STATIC,
        35 => DYNAMIC,
        36 => GUIDED,
        37 => RUNTIME,
        _ => STATIC,
    };
    let range = last.abs_diff(first) as u64;
    if is_ordered {
        return LoopSpec::ordered(schedule, range);
    }
    LoopSpec::new(schedule, range, Space::inclusive(first, last, step), chunk)
}

/// Where the program expects its chunk, in integers of the loop's width.
///
/// # Invariants
///
/// The pointers are valid, but `is_last` and `step` may be null.
struct Reply<T> {
    is_last: *mut i32,
    first: *mut T,
    last: *mut T,
    step: *mut T,
}

/// Takes rows of `init next: type of the bounds, type of the step;`.
macro_rules! widths {
    ($($init:ident $next:ident: $bound:ty, $step:ty;)+) => {$(
        #[no_mangle]
        unsafe extern "C" fn $init(
            location: Location, thread: i32, schedule: i32,
            first: $bound, last: $bound, step: $step, chunk: $step,
        ) {
            let caller = caller(location, Symbol::$init);
            let bounds = [first.into(), last.into(), step.into()];
            let spec = spec(schedule, bounds, chunk.into());
            if !caller.begin(&spec) {
                let (schedule, chunk) = match caller.dynamic_chunk(&spec) {
                    Some(chunk) => (MONOTONIC_DYNAMIC, chunk as $step),
                    None => (schedule, chunk),
                };
                let runtime = caller.runtime;
                real!(runtime.$init(
                    location: Location, thread: i32, schedule: i32,
                    first: $bound, last: $bound, step: $step, chunk: $step
                ))
            }
        }

        #[no_mangle]
        unsafe extern "C" fn $next(
            location: Location, thread: i32,
            is_last: *mut i32, first: *mut $bound, last: *mut $bound, step: *mut $bound,
        ) -> i32 {
            // INVARIANT: libomp would write to the same places.
            let reply = Reply { is_last, first, last, step };
            let caller = Caller::in_loop(&FAMILY, origin(location, Symbol::$next));
            let more = caller.next(&reply, |runtime| {
                0 != real!(runtime.$next(
                    location: Location, thread: i32,
                    is_last: *mut i32, first: *mut $bound, last: *mut $bound, step: *mut $bound
                ) -> i32)
            });
            more.into()
        }

        impl openmp::Reply for Reply<$bound> {
            fn put(&self, chunk: Chunk) {
                // SAFETY: By the invariant each pointer is valid, unless it is null and skipped.
                unsafe {
                    self.first.write(chunk.first as $bound);
                    self.last.write(chunk.bound.wrapping_sub(chunk.step) as $bound);
                    if let Some(step) = NonNull::new(self.step) {
                        step.write(chunk.step as $bound);
                    }
                    if let Some(is_last) = NonNull::new(self.is_last) {
                        is_last.write(chunk.is_last.into());
                    }
                }
            }

            fn extent(&self) -> u64 {
                // SAFETY: By the invariant, `first` and `last` are valid.
                let distance = unsafe { self.last.read().abs_diff(self.first.read()) };
                u64::from(distance).saturating_add(1)
            }
        }
    )+};
}

widths! {
    __kmpc_dispatch_init_4 __kmpc_dispatch_next_4: i32, i32;
    __kmpc_dispatch_init_4u __kmpc_dispatch_next_4u: u32, i32;
    __kmpc_dispatch_init_8 __kmpc_dispatch_next_8: i64, i64;
    __kmpc_dispatch_init_8u __kmpc_dispatch_next_8u: u64, i64;
}

observed! {
    __kmpc_doacross_init(depth: i32, all: *mut c_void) => IS_DOACROSS.set(true);
    __kmpc_doacross_fini() => IS_DOACROSS.set(false);
}

macro_rules! cancellations {
    ($($name:ident)+) => {$(
        #[no_mangle]
        unsafe extern "C" fn $name(location: Location, thread: i32, kind: i32) -> i32 {
            let caller = caller(location, Symbol::$name);
            let runtime = caller.runtime;
            let result = real!(runtime.$name(location: Location, thread: i32, kind: i32) -> i32);
            caller.after_cancel(kind, result != 0);
            result
        }
    )+};
}

cancellations!(__kmpc_cancel __kmpc_cancellationpoint);
