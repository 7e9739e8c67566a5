// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lets sanitized programs run under the preload.

use std::ffi::c_char;

/// AddressSanitizer refuses to start unless its library is loaded first, lest another take over
/// `malloc`. The preload takes over nothing that it does not pass on.
#[no_mangle]
extern "C" fn __asan_default_options() -> *const c_char {
    corral::omp::ASAN_OPTIONS.as_ptr()
}
