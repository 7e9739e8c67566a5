// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Shows a process the affinity that it would have without Corral.
//!
//! Programs size their pools by their mask, and one that sets it back would keep it for good.
//! Allocators ask while they start up, so nothing here may allocate or call `dlsym`.

mod syscall;

use corral::{unnoticed, Device};
use libc::{c_int, cpu_set_t, pid_t, pthread_t};
use std::{io, ptr};

/// Returns how many bytes it has written, as the system call does.
///
/// # Safety
///
/// `mask` must be valid for writes of `size` bytes, unless the kernel refuses it.
unsafe fn own_words(tid: pid_t, size: usize, mask: *mut u8) -> Result<usize, c_int> {
    // The kernel checks the arguments, and its answer stands if Corral has none.
    let arguments = [tid as usize, size, mask as usize, 0, 0, 0];
    // SAFETY: The kernel writes at most `size` bytes.
    let written = unsafe { syscall::plain(libc::SYS_sched_getaffinity, arguments) };
    let Ok(written) = usize::try_from(written) else {
        let error = io::Error::last_os_error();
        return Err(error.raw_os_error().unwrap_or(libc::EINVAL));
    };
    if let Ok(own) = unnoticed(|| Device::open()?.own_affinity(tid as u32)) {
        let len = written.min(size_of_val(own.words()));
        // SAFETY: Both are at least `len` bytes long, and `own` is a local.
        unsafe { ptr::copy_nonoverlapping(own.words().as_ptr().cast(), mask, len) };
    }
    Ok(written)
}

/// # Safety
///
/// As for [`own_words`].
unsafe fn own_affinity(tid: pid_t, size: usize, mask: *mut u8) -> Result<(), c_int> {
    // SAFETY: The caller vouches for `size` bytes, of which the rest are cleared.
    unsafe {
        let written = own_words(tid, size.min(c_int::MAX as usize), mask)?;
        mask.add(written).write_bytes(0, size - written);
    }
    Ok(())
}

/// # Safety
///
/// As for the C library's function.
#[no_mangle]
unsafe extern "C" fn sched_getaffinity(tid: pid_t, size: usize, mask: *mut cpu_set_t) -> c_int {
    // SAFETY: The caller passes a mask of `size` bytes. The system call sets `errno`.
    unsafe { own_affinity(tid, size, mask.cast()) }.map_or(-1, |()| 0)
}

/// # Safety
///
/// As for the C library's function.
#[no_mangle]
unsafe extern "C" fn pthread_getaffinity_np(
    thread: pthread_t,
    size: usize,
    mask: *mut cpu_set_t,
) -> c_int {
    let mut clock = 0;
    // SAFETY: The caller passes a valid thread, and `clock` is valid for writes.
    let error = unsafe { libc::pthread_getcpuclockid(thread, &mut clock) };
    if error != 0 {
        return error;
    }
    // The kernel's ABI builds a thread's clock from its id, for which glibc has no getter.
    let tid = !(clock >> 3);
    // SAFETY: The caller passes a mask of `size` bytes.
    unnoticed(|| unsafe { own_affinity(tid, size, mask.cast()) }).map_or_else(|error| error, |()| 0)
}
