// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Takes the preload out of `LD_PRELOAD` when the process moves to a root that lacks it.
//!
//! Otherwise the loader would complain on the standard error of every program that starts there.

use crate::{loader, seccomp};
use corral::unnoticed;
use libc::{c_char, c_int};
use std::{
    env,
    ffi::{c_void, CStr, OsStr},
    mem,
    os::unix::ffi::OsStrExt,
    path::Path,
};

const VARIABLE: &str = "LD_PRELOAD";

/// Takes rows of `name(arguments) = name as a C string;`.
macro_rules! root_changers {
    ($($name:ident($($argument:ident: $type:ty),*) = $symbol:expr;)+) => {$(
        /// # Safety
        ///
        /// As for the C library's function.
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            type Function = unsafe extern "C" fn($($type),*) -> c_int;
            let next = unnoticed(|| loader::next_global($symbol)).expect("the C library has it");
            // SAFETY: It is the function of this name, and gets the program's arguments.
            let result = unsafe { mem::transmute::<*mut c_void, Function>(next.as_ptr())($($argument),*) };
            if result == 0 && !seccomp::has_own_filter() {
                unnoticed(forget_if_missing);
            }
            result
        }
    )+};
}

root_changers! {
    chroot(path: *const c_char) = c"chroot";
    setns(fd: c_int, kind: c_int) = c"setns";
}

fn forget_if_missing() -> Option<()> {
    // SAFETY: All zeroes are a valid `Dl_info`. For an address in the preload, `dladdr` stores
    // the path that it was loaded from, a C string that lasts.
    let path = unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        (libc::dladdr(VARIABLE.as_ptr().cast(), &mut info) != 0).then_some(())?;
        CStr::from_ptr(info.dli_fname)
    };
    // SAFETY: The path is a C string.
    if unsafe { libc::access(path.as_ptr(), libc::R_OK) } == 0 {
        return None;
    }
    let own_name = Path::new(OsStr::from_bytes(path.to_bytes())).file_name();
    let list = env::var_os(VARIABLE)?;
    let entries = list
        .as_bytes()
        .split(|byte| b": ".contains(byte))
        .map(OsStr::from_bytes);
    let others: Vec<_> = entries
        .filter(|entry| !entry.is_empty() && Path::new(entry).file_name() != own_name)
        .collect();
    if others.is_empty() {
        env::remove_var(VARIABLE);
    } else {
        env::set_var(VARIABLE, others.join(OsStr::new(":")));
    }
    Some(())
}
