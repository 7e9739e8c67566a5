// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Interposes the calls that a program built with clang makes to LLVM's libomp.
//!
//! # Safety
//!
//! Each entry point has libomp's signature, and must be called as libomp's would be.

mod dispatch;
mod fork;

use crate::openmp::{loops::Caller, symbols, Family, Origin};
use std::ffi::c_void;

/// The libraries that have these entry points.
static FAMILY: Family = Family::llvm(&NAMES);

/// A description of the call's place in the source. It lies in the calling program or library.
type Location = *const c_void;

#[inline]
fn origin(code: *const c_void, symbol: Symbol) -> Origin {
    Origin {
        code: code as usize,
        symbol: symbol as usize,
    }
}

#[inline]
fn caller(location: Location, symbol: Symbol) -> Caller {
    Caller::new(&FAMILY, origin(location, symbol))
}

/// Defines entry points that pass their call on, and only take note of it first. Takes rows of
/// `name(parameters after the thread) => note;`.
macro_rules! observed {
    ($($name:ident($($argument:ident: $type:ty),*) => $note:expr;)+) => {$(
        #[no_mangle]
        unsafe extern "C" fn $name(location: Location, thread: i32, $($argument: $type),*) {
            $note;
            let runtime = caller(location, Symbol::$name).runtime;
            real!(runtime.$name(location: Location, thread: i32 $(, $argument: $type)*))
        }
    )+};
}
use observed;

symbols! {
    __kmpc_fork_call __kmpc_serialized_parallel __kmpc_global_thread_num
    __kmpc_push_num_threads __kmpc_push_num_threads_strict
    __kmpc_push_num_threads_list __kmpc_push_num_threads_list_strict
    __kmpc_dispatch_init_4 __kmpc_dispatch_init_4u __kmpc_dispatch_init_8 __kmpc_dispatch_init_8u
    __kmpc_dispatch_next_4 __kmpc_dispatch_next_4u __kmpc_dispatch_next_8 __kmpc_dispatch_next_8u
    __kmpc_doacross_init __kmpc_doacross_fini __kmpc_cancel __kmpc_cancellationpoint
}
