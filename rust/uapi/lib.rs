// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The page and the ioctls of `/dev/corral`, generated from `corral_uapi.h`.

#![cfg_attr(not(MODULE), no_std)]
#![allow(
    clippy::undocumented_unsafe_blocks,
    missing_docs,
    non_camel_case_types,
    unreachable_pub
)]

#[cfg(MODULE)]
use kernel::ffi;

#[cfg(not(MODULE))]
use core::ffi;

include!(concat!(env!("OUT_DIR"), "/uapi_generated.rs"));

// These sizes are part of the ABI.
const _: () = {
    assert!(size_of::<corral_page_header>() == 256);
    assert!(size_of::<corral_page_slot>() == 64);
    assert!(size_of::<corral_application>() == 448);
    assert!(size_of::<corral_own_affinity>() == 136);
    assert!(size_of::<corral_details>() == 512);
    assert!(size_of::<corral_cache>() == 160);
};
