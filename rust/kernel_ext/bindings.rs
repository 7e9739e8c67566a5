// SPDX-License-Identifier: GPL-2.0

//! The kernel's own bindings, and those generated from `shim.h`.

#![allow(
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    dead_code,
    improper_ctypes,
    non_camel_case_types,
    unreachable_pub
)]

pub use kernel::bindings::*;
use kernel::ffi;

include!(concat!(env!("OUT_DIR"), "/shim_generated.rs"));
