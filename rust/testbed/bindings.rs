// SPDX-License-Identifier: GPL-2.0

//! The bindings generated from `shim.h`.

#![allow(clippy::all, dead_code, non_camel_case_types, unreachable_pub)]

use kernel::{
    bindings::{bool_, u32_, u64_},
    ffi,
};

include!(concat!(env!("OUT_DIR"), "/testbed_generated.rs"));
