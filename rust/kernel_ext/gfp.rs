// SPDX-License-Identifier: GPL-2.0

//! Allocation flags that [`kernel::alloc::flags`] lacks.

use crate::bindings;
use kernel::alloc::Flags;

/// Fails after one round of reclaim, and never wakes the OOM killer.
// SAFETY: The only field of `Flags` is a `u32`, the mask. This compiles only if that fills it.
pub const __GFP_NORETRY: Flags =
    unsafe { core::mem::transmute::<u32, Flags>(1 << bindings::___GFP_NORETRY_BIT) };
