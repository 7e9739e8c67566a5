// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Takes the preload out of `LD_PRELOAD` when the process moves to a root that cannot load it.
//!
//! Where the preload is missing, the loader would print an error to every program's standard error.
//! With an older C library, no program would start.

use crate::seccomp;
use corral::sys::preserve_errno;
use libc::c_char;
use std::{
    env,
    ffi::{c_void, CStr, OsStr},
    io::{Cursor, Write},
    mem,
    os::unix::ffi::OsStrExt,
    ptr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

const VARIABLE: &str = "LD_PRELOAD";
const PREFIX: &[u8] = b"LD_PRELOAD=";
const LIBRARY: &[u8] = b"libcorral_omp.so";

/// A larger environment, or a longer list of libraries, is passed on as it is.
const MAX_VARIABLES: usize = 1024;
const MAX_LIST_BYTES: usize = 2048;

static IS_UNLOADABLE: AtomicBool = AtomicBool::new(false);

/// The size of the file that now has the path from which the code at `address` was loaded.
fn file_size(address: *const c_void) -> Option<i64> {
    // SAFETY: All zeroes are valid for both structures, and `dladdr` stores a C string.
    unsafe {
        let (mut info, mut status): (libc::Dl_info, libc::stat) = mem::zeroed();
        let found =
            libc::dladdr(address, &mut info) != 0 && libc::stat(info.dli_fname, &mut status) == 0;
        found.then_some(status.st_size)
    }
}

/// The sizes of the preload and of the C library, which show whether a root has the same builds.
fn file_sizes() -> [Option<i64>; 2] {
    let functions = [
        file_sizes as *const c_void,
        libc::gnu_get_libc_version as *const c_void,
    ];
    preserve_errno(|| functions.map(file_size))
}

/// Runs a call that may change the root.
pub(crate) fn around<T>(change: impl FnOnce() -> T) -> T {
    let before = (!seccomp::has_own_filter()).then(file_sizes);
    let result = change();
    if before.is_some_and(|before| before != file_sizes()) && !IS_UNLOADABLE.swap(true, Relaxed) {
        preserve_errno(edit_own_environment);
    }
    result
}

fn other_libraries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    let entries = list.split(|byte| b": ".contains(byte));
    entries.filter(|entry| !entry.is_empty() && !entry.ends_with(LIBRARY))
}

/// Edits `environ`, which `execv`, `system` and their like pass to the new program.
fn edit_own_environment() {
    let list = env::var_os(VARIABLE).unwrap_or_default();
    let others = Vec::from_iter(other_libraries(list.as_bytes())).join(&b':');
    if others.is_empty() {
        env::remove_var(VARIABLE);
    } else {
        env::set_var(VARIABLE, OsStr::from_bytes(&others));
    }
}

/// Calls `execute` with an environment that a launcher may have copied before it changed the root.
///
/// # Safety
///
/// `environment` must be null, or a list of C strings that ends with a null pointer.
pub(crate) unsafe fn with_environment<T>(
    environment: *const *const c_char,
    execute: impl Fn(*const *const c_char) -> T,
) -> T {
    let is_needed = IS_UNLOADABLE.load(Relaxed) && !environment.is_null();
    // SAFETY: The caller passes a valid list, and it is not null.
    let edited = is_needed.then(|| unsafe { with_edited(environment, &execute) });
    edited.flatten().unwrap_or_else(|| execute(environment))
}

/// The copy is on the stack, since the caller may be the child of a `vfork`.
///
/// # Safety
///
/// `environment` must be a list of C strings that ends with a null pointer.
#[inline(never)]
unsafe fn with_edited<T>(
    environment: *const *const c_char,
    execute: impl Fn(*const *const c_char) -> T,
) -> Option<T> {
    // SAFETY: The list is read only up to its end, and holds C strings.
    let entry = |index| unsafe {
        let entry: *const c_char = environment.add(index).read();
        (!entry.is_null()).then(|| CStr::from_ptr(entry))
    };
    let entries = || (0..).map_while(entry);
    // The loader takes the last of several.
    let list = entries()
        .filter_map(|entry| entry.to_bytes().strip_prefix(PREFIX))
        .last()?;
    let mut text = [0; MAX_LIST_BYTES + 1];
    let mut writer = Cursor::new(&mut text[..MAX_LIST_BYTES]);
    for (index, library) in other_libraries(list).enumerate() {
        let separator = if index == 0 { PREFIX } else { b":" };
        writer.write_all(separator).ok()?;
        writer.write_all(library).ok()?;
    }
    let variable = CStr::from_bytes_until_nul(&text).ok();
    let variable = variable.filter(|text| !text.is_empty());
    let mut copy = [ptr::null(); MAX_VARIABLES + 1];
    let kept = entries().filter(|entry| !entry.to_bytes().starts_with(PREFIX));
    for (index, entry) in kept.chain(variable).enumerate() {
        *copy[..MAX_VARIABLES].get_mut(index)? = entry.as_ptr();
    }
    Some(execute(copy.as_ptr()))
}
