// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of the C library that the preload interposes. It forwards every call.
//!
//! They tell [`seccomp`] of a filter and [`chroot`] of another root.
//!
//! # Safety
//!
//! Each has the C library's signature, and must be called as the C library's would be. Those that
//! are variadic take the most arguments that they can have, as the C library's do.

use crate::{chroot, loader, seccomp};
use corral::sys::preserve_errno;
use libc::{c_char, c_int, c_long, c_ulong, pid_t};
use std::{
    arch::asm,
    ffi::{c_void, CStr},
    mem,
    ptr::{self, NonNull},
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

type Str = *const c_char;
type StrList = *const Str;
type Opaque = *const c_void;

/// The function that the program would call without the preload.
struct Next {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Next {
    /// `None` if the C library is loaded before the preload, but then no call is interposed.
    fn find(&self) -> Option<NonNull<c_void>> {
        NonNull::new(self.address.load(Relaxed)).or_else(|| {
            let found = preserve_errno(|| loader::next_global(self.name))?;
            self.address.store(found.as_ptr(), Relaxed);
            Some(found)
        })
    }
}

/// Takes rows of `STATIC = name as a C string;`.
macro_rules! functions {
    ($($next:ident = $name:expr;)+) => {
        $(static $next: Next = Next { name: $name, address: AtomicPtr::new(ptr::null_mut()) };)+

        /// Call this early: `dlsym` could later wait for a constructor, or be unsafe after `vfork`.
        pub(crate) fn find_all() {
            $($next.find();)+
        }
    };
}

functions! {
    SYSCALL = c"syscall";
    PRCTL = c"prctl";
    CHROOT = c"chroot";
    PIVOT_ROOT = c"pivot_root";
    SETNS = c"setns";
    EXECVE = c"execve";
    EXECVPE = c"execvpe";
    FEXECVE = c"fexecve";
    POSIX_SPAWN = c"posix_spawn";
    POSIX_SPAWNP = c"posix_spawnp";
}

/// Calls the next function with arguments of the given types.
macro_rules! forward {
    ($next:ident($($argument:ident: $type:ty),*)) => {{
        type Function = unsafe extern "C" fn($($type),*) -> c_int;
        let next = $next.find().expect("the C library has it");
        // SAFETY: This is the function's signature, and the call that the program makes.
        unsafe { mem::transmute::<NonNull<c_void>, Function>(next)($($argument),*) }
    }};
}

/// Takes rows of `name(arguments) = STATIC;`.
macro_rules! root_changers {
    ($($name:ident($($argument:ident: $type:ty),*) = $next:ident;)+) => {$(
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            chroot::around(|| forward!($next($($argument: $type),*)))
        }
    )+};
}

root_changers! {
    chroot(path: Str) = CHROOT;
    pivot_root(new: Str, old: Str) = PIVOT_ROOT;
    setns(fd: c_int, kind: c_int) = SETNS;
}

/// The same for functions whose last argument is an environment, which is left out of the row.
macro_rules! executors {
    ($($name:ident($($argument:ident: $type:ty),*) = $next:ident;)+) => {$(
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type,)* environment: StrList) -> c_int {
            let execute = |environment| forward!($next($($argument: $type,)* environment: StrList));
            // SAFETY: The program passes an environment.
            unsafe { chroot::with_environment(environment, execute) }
        }
    )+};
}

executors! {
    execve(path: Str, arguments: StrList) = EXECVE;
    execvpe(file: Str, arguments: StrList) = EXECVPE;
    fexecve(fd: c_int, arguments: StrList) = FEXECVE;
    posix_spawn(pid: *mut pid_t, path: Str, actions: Opaque, flags: Opaque, arguments: StrList) = POSIX_SPAWN;
    posix_spawnp(pid: *mut pid_t, file: Str, actions: Opaque, flags: Opaque, arguments: StrList) = POSIX_SPAWNP;
}

#[no_mangle]
unsafe extern "C" fn prctl(option: c_int, a: c_ulong, b: c_ulong, c: c_ulong, d: c_ulong) -> c_int {
    seccomp::before_call(libc::SYS_prctl, option);
    let next = PRCTL.address.load(Relaxed);
    type Function = unsafe extern "C" fn(c_int, ...) -> c_int;
    // SAFETY: The pointer is null or a `prctl`, and this is the call that the program makes.
    unsafe {
        match mem::transmute::<*mut c_void, Option<Function>>(next) {
            Some(next) => next(option, a, b, c, d),
            None => raw_syscall(libc::SYS_prctl, [option as c_ulong, a, b, c, d, 0]) as c_int,
        }
    }
}

#[no_mangle]
unsafe extern "C" fn syscall(
    number: c_long,
    a: c_ulong,
    b: c_ulong,
    c: c_ulong,
    d: c_ulong,
    e: c_ulong,
    f: c_ulong,
) -> c_long {
    seccomp::before_call(number, a as c_int);
    let next = SYSCALL.address.load(Relaxed);
    type Function = unsafe extern "C" fn(c_long, ...) -> c_long;
    // SAFETY: The pointer is null or a `syscall`, and this is the call that the program makes.
    let call = || unsafe {
        match mem::transmute::<*mut c_void, Option<Function>>(next) {
            Some(next) => next(number, a, b, c, d, e, f),
            None => raw_syscall(number, [a, b, c, d, e, f]),
        }
    };
    match number {
        libc::SYS_chroot | libc::SYS_pivot_root | libc::SYS_setns => chroot::around(call),
        _ => call(),
    }
}

/// Makes a system call before [`find_all`]. An allocator does so as it starts, when `dlsym` would
/// call it back.
///
/// # Safety
///
/// As for the system call.
unsafe fn raw_syscall(number: c_long, arguments: [c_ulong; 6]) -> c_long {
    const MIN_ERROR: c_long = -4095;
    let result;
    // SAFETY: This is the kernel's calling convention, and the caller meets the call's
    // requirements.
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
    if !(MIN_ERROR..0).contains(&result) {
        return result;
    }
    // SAFETY: Each thread has a valid `errno`.
    unsafe { *libc::__errno_location() = -result as c_int };
    -1
}
