// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The entry points of libgomp that the preload takes over. `build.rs` reads their names here.
//!
//! A loop's entry points find their library by their return address. So the functions that end a
//! loop are not among them: a tail call would return to another object.
//!
//! # Safety
//!
//! Each has libgomp's signature, and must be called as libgomp's would be.

use super::{
    entry::{define, entry_points, export},
    loops::{self, Reply},
    region::{self, Body, Request},
};
use crate::openmp::{
    loop_spec::{LoopSpec, DYNAMIC, GUIDED, RUNTIME, STATIC},
    real, symbols,
    Construct::{Loop, Plain, Sections},
    Origin,
};
use std::{
    ffi::{c_int, c_long, c_uint, c_void},
    mem,
    ptr::{self, NonNull},
};

/// A pointer that is only passed on.
type Opaque = *mut c_void;

entry_points! {
    // Regions.
    GOMP_parallel
        (body, data, threads: c_uint, flags: c_uint)
        { region::run_or_call(Plain) }
    GOMP_parallel_sections
        (body, data, threads: c_uint, count: c_uint, flags: c_uint)
        { region::run(Sections) }
    GOMP_parallel_reductions
        (body, data, threads: c_uint, flags: c_uint)
        {
            // SAFETY: For task reductions, the compiler makes `data` start with a pointer.
            -> c_uint: region::run(Plain, unsafe { data.cast::<Opaque>().read() })
        }
    GOMP_parallel_loop_static = STATIC
    | GOMP_parallel_loop_dynamic = DYNAMIC
    | GOMP_parallel_loop_nonmonotonic_dynamic = DYNAMIC
    | GOMP_parallel_loop_guided = GUIDED
    | GOMP_parallel_loop_nonmonotonic_guided = GUIDED
        (body, data, threads: c_uint, start: c_long, end: c_long, step: c_long, chunk: c_long,
         flags: c_uint)
        { region::run(Loop(LoopSpec::long(SCHEDULE, [start, end, step], chunk))) }
    GOMP_parallel_loop_runtime
    | GOMP_parallel_loop_nonmonotonic_runtime
    | GOMP_parallel_loop_maybe_nonmonotonic_runtime
        (body, data, threads: c_uint, start: c_long, end: c_long, step: c_long, flags: c_uint)
        { region::run(Loop(LoopSpec::long(RUNTIME, [start, end, step], 0))) }

    // Regions from GCC before 4.9.
    GOMP_parallel_start
        (body, data, threads: c_uint)
        { region::start(Plain) }
    GOMP_parallel_sections_start
        (body, data, threads: c_uint, count: c_uint)
        { region::start(Sections) }
    GOMP_parallel_loop_static_start = STATIC
    | GOMP_parallel_loop_dynamic_start = DYNAMIC
    | GOMP_parallel_loop_guided_start = GUIDED
        (body, data, threads: c_uint, start: c_long, end: c_long, step: c_long, chunk: c_long)
        { region::start(Loop(LoopSpec::long(SCHEDULE, [start, end, step], chunk))) }
    GOMP_parallel_loop_runtime_start
        (body, data, threads: c_uint, start: c_long, end: c_long, step: c_long)
        { region::start(Loop(LoopSpec::long(RUNTIME, [start, end, step], 0))) }
    GOMP_parallel_end
        ()
        { region::end() }

    // Loops over `long`.
    GOMP_loop_dynamic_start = DYNAMIC
    | GOMP_loop_nonmonotonic_dynamic_start = DYNAMIC
    | GOMP_loop_guided_start = GUIDED
    | GOMP_loop_nonmonotonic_guided_start = GUIDED
        (start: c_long, end: c_long, step: c_long, chunk: c_long, first: Opaque, last: Opaque)
        { first, last = loops::start(LoopSpec::long(SCHEDULE, [start, end, step], chunk)) }
    GOMP_loop_runtime_start
    | GOMP_loop_nonmonotonic_runtime_start
    | GOMP_loop_maybe_nonmonotonic_runtime_start
        (start: c_long, end: c_long, step: c_long, first: Opaque, last: Opaque)
        { first, last = loops::start(LoopSpec::long(RUNTIME, [start, end, step], 0)) }
    GOMP_loop_start
        (start: c_long, end: c_long, step: c_long, schedule: c_long, chunk: c_long, first: Opaque,
         last: Opaque, reductions: Opaque, memory: Opaque)
        { first, last = loops::start(LoopSpec::long(schedule, [start, end, step], chunk)) }

    // Ordered loops over `long`.
    GOMP_loop_ordered_dynamic_start = DYNAMIC
    | GOMP_loop_ordered_guided_start = GUIDED
        (start: c_long, end: c_long, step: c_long, chunk: c_long, first: Opaque, last: Opaque)
        { first, last = loops::start(LoopSpec::ordered(SCHEDULE, end.abs_diff(start))) }
    GOMP_loop_ordered_runtime_start
        (start: c_long, end: c_long, step: c_long, first: Opaque, last: Opaque)
        { first, last = loops::start(LoopSpec::ordered(RUNTIME, end.abs_diff(start))) }
    GOMP_loop_ordered_start
        (start: c_long, end: c_long, step: c_long, schedule: c_long, chunk: c_long, first: Opaque,
         last: Opaque, reductions: Opaque, memory: Opaque)
        { first, last = loops::start(LoopSpec::ordered(schedule, end.abs_diff(start))) }

    // Doacross loops over `long`. They wait only for chunks that are already handed out.
    GOMP_loop_doacross_dynamic_start = DYNAMIC
    | GOMP_loop_doacross_guided_start = GUIDED
        (depth: c_uint, counts: Opaque, chunk: c_long, first: Opaque, last: Opaque)
        { first, last = loops::start(LoopSpec::doacross(SCHEDULE)) }
    GOMP_loop_doacross_runtime_start
        (depth: c_uint, counts: Opaque, first: Opaque, last: Opaque)
        { first, last = loops::start(LoopSpec::doacross(RUNTIME)) }
    GOMP_loop_doacross_start
        (depth: c_uint, counts: Opaque, schedule: c_long, chunk: c_long, first: Opaque,
         last: Opaque, reductions: Opaque, memory: Opaque)
        { first, last = loops::start(LoopSpec::doacross(schedule)) }

    // Loops over `unsigned long long`.
    GOMP_loop_ull_dynamic_start = DYNAMIC
    | GOMP_loop_ull_nonmonotonic_dynamic_start = DYNAMIC
    | GOMP_loop_ull_guided_start = GUIDED
    | GOMP_loop_ull_nonmonotonic_guided_start = GUIDED
        (up: bool, start: u64, end: u64, step: u64, chunk: u64, first: Opaque, last: Opaque)
        { first, last = loops::start(LoopSpec::ull(SCHEDULE, up, [start, end, step], chunk)) }
    GOMP_loop_ull_runtime_start
    | GOMP_loop_ull_nonmonotonic_runtime_start
    | GOMP_loop_ull_maybe_nonmonotonic_runtime_start
        (up: bool, start: u64, end: u64, step: u64, first: Opaque, last: Opaque)
        { first, last = loops::start(LoopSpec::ull(RUNTIME, up, [start, end, step], 0)) }
    GOMP_loop_ull_start
        (up: bool, start: u64, end: u64, step: u64, schedule: c_long, chunk: u64, first: Opaque,
         last: Opaque, reductions: Opaque, memory: Opaque)
        { first, last = loops::start(LoopSpec::ull(schedule, up, [start, end, step], chunk)) }

    // Ordered loops over `unsigned long long`.
    GOMP_loop_ull_ordered_dynamic_start = DYNAMIC
    | GOMP_loop_ull_ordered_guided_start = GUIDED
        (up: bool, start: u64, end: u64, step: u64, chunk: u64, first: Opaque, last: Opaque)
        { first, last = loops::start(LoopSpec::ordered(SCHEDULE, end.abs_diff(start))) }
    GOMP_loop_ull_ordered_runtime_start
        (up: bool, start: u64, end: u64, step: u64, first: Opaque, last: Opaque)
        { first, last = loops::start(LoopSpec::ordered(RUNTIME, end.abs_diff(start))) }
    GOMP_loop_ull_ordered_start
        (up: bool, start: u64, end: u64, step: u64, schedule: c_long, chunk: u64, first: Opaque,
         last: Opaque, reductions: Opaque, memory: Opaque)
        { first, last = loops::start(LoopSpec::ordered(schedule, end.abs_diff(start))) }

    // Doacross loops over `unsigned long long`.
    GOMP_loop_ull_doacross_dynamic_start = DYNAMIC
    | GOMP_loop_ull_doacross_guided_start = GUIDED
        (depth: c_uint, counts: Opaque, chunk: u64, first: Opaque, last: Opaque)
        { first, last = loops::start(LoopSpec::doacross(SCHEDULE)) }
    GOMP_loop_ull_doacross_runtime_start
        (depth: c_uint, counts: Opaque, first: Opaque, last: Opaque)
        { first, last = loops::start(LoopSpec::doacross(RUNTIME)) }
    GOMP_loop_ull_doacross_start
        (depth: c_uint, counts: Opaque, schedule: c_long, chunk: u64, first: Opaque, last: Opaque,
         reductions: Opaque, memory: Opaque)
        { first, last = loops::start(LoopSpec::doacross(schedule)) }

    // Further chunks.
    GOMP_loop_dynamic_next
    | GOMP_loop_nonmonotonic_dynamic_next
    | GOMP_loop_ordered_dynamic_next
    | GOMP_loop_guided_next
    | GOMP_loop_nonmonotonic_guided_next
    | GOMP_loop_ordered_guided_next
    | GOMP_loop_runtime_next
    | GOMP_loop_nonmonotonic_runtime_next
    | GOMP_loop_maybe_nonmonotonic_runtime_next
    | GOMP_loop_ordered_runtime_next
    | GOMP_loop_ull_dynamic_next
    | GOMP_loop_ull_nonmonotonic_dynamic_next
    | GOMP_loop_ull_ordered_dynamic_next
    | GOMP_loop_ull_guided_next
    | GOMP_loop_ull_nonmonotonic_guided_next
    | GOMP_loop_ull_ordered_guided_next
    | GOMP_loop_ull_runtime_next
    | GOMP_loop_ull_nonmonotonic_runtime_next
    | GOMP_loop_ull_maybe_nonmonotonic_runtime_next
    | GOMP_loop_ull_ordered_runtime_next
        (first: Opaque, last: Opaque)
        { first, last = loops::next() }

    // Cancellation.
    GOMP_cancel
        (kind: c_int, is_wanted: bool)
        { -> bool: loops::cancel(kind) }
    GOMP_cancellation_point
        (kind: c_int)
        { -> bool: loops::cancel(kind) }
}
