// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The C library's `syscall`, through which libomp reads the mask that it then pins its threads to.

use libc::{c_int, c_long};
use std::arch::asm;

/// Results from this up to -1 are errors.
const LOWEST_ERROR: c_long = -4095;

/// What `syscall` would be without the preload.
///
/// # Safety
///
/// As for the system call.
#[inline]
pub(super) unsafe fn plain(number: c_long, arguments: [usize; 6]) -> c_long {
    let result;
    // SAFETY: This is the kernel's calling convention, and the caller vouches for the call.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    if !(LOWEST_ERROR..0).contains(&result) {
        return result;
    }
    // SAFETY: Each thread has a valid `errno`.
    unsafe { *libc::__errno_location() = -result as c_int };
    -1
}

/// Like the C library's, it passes on six arguments however many there are.
///
/// # Safety
///
/// As for the system call.
#[no_mangle]
unsafe extern "C" fn syscall(
    number: c_long,
    first: usize,
    second: usize,
    third: usize,
    fourth: usize,
    fifth: usize,
    sixth: usize,
) -> c_long {
    if number != libc::SYS_sched_getaffinity {
        // SAFETY: This is the call that the program makes.
        return unsafe { plain(number, [first, second, third, fourth, fifth, sixth]) };
    }
    // SAFETY: The caller passes a mask of that size. The system call sets `errno`.
    let written = unsafe { super::own_words(first as _, second as u32 as usize, third as _) };
    written.map_or(-1, |bytes| bytes as c_long)
}
