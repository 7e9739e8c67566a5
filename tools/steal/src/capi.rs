// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of `include/corral_steal.h`, which states what each asks of its caller.

use crate::{
    cancel::forbid_unwinding,
    host::{self, Call, Function},
    prelude::*,
};
use std::{ffi::c_void, mem, ptr};

#[repr(C)]
struct Frame(*mut c_void);

#[no_mangle]
unsafe extern "C" fn corral_spawn(frame: *mut Frame, function: Function, argument: *mut c_void) {
    forbid_unwinding();
    let host = host::current();
    // SAFETY: The frame is the caller's, and is null or an open group.
    unsafe {
        if (*frame).0.is_null() {
            (*frame).0 = (host.open)();
        }
        (host.spawn)((*frame).0, Call(function, argument));
    }
}

#[no_mangle]
unsafe extern "C" fn corral_sync(frame: *mut Frame) {
    // SAFETY: As above, and this is the thread that spawned.
    unsafe {
        let group = mem::replace(&mut (*frame).0, ptr::null_mut());
        if !group.is_null() {
            (host::current().close)(group);
        }
    }
}

#[no_mangle]
unsafe extern "C" fn corral_join(a: Function, of_a: *mut c_void, b: Function, of_b: *mut c_void) {
    forbid_unwinding();
    // SAFETY: The header requires that both functions accept their arguments on any thread.
    unsafe { (host::current().join)(Call(a, of_a), Call(b, of_b)) }
}

struct Argument(*mut c_void);

// SAFETY: The caller of `corral_parallel_for` lets many threads use it at once.
unsafe impl Sync for Argument {}

#[no_mangle]
unsafe extern "C" fn corral_parallel_for(
    begin: usize,
    end: usize,
    grain: usize,
    body: unsafe extern "C" fn(usize, usize, *mut c_void),
    argument: *mut c_void,
) {
    forbid_unwinding();
    let (argument, mut indices) = (&Argument(argument), (begin..end).into_par_iter());
    if grain != 0 {
        indices = indices.with_max_len(grain).with_min_len(grain.div_ceil(2));
    }
    // SAFETY: The header requires that `body` accept any part of the range on any thread.
    indices.for_each_part(|part| unsafe { body(part.start, part.end, argument.0) });
}

#[no_mangle]
extern "C" fn corral_boundary() {
    forbid_unwinding();
    crate::boundary();
}

#[no_mangle]
extern "C" fn corral_workers() -> usize {
    crate::current_num_threads()
}
