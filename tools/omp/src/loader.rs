// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Looks at what the dynamic loader has loaded.
//!
//! `dlopen` and `dlsym` take the lock that is held while a library's constructor runs, and a
//! constructor may be waiting for its team. `dlopen` would also keep a library loaded. So the
//! preload reads the objects' own tables, under the brief lock of `dl_iterate_phdr`.

mod fork_lock;
mod global;
mod object;

pub(crate) use fork_lock::register_fork_handlers;
pub(crate) use global::global_scope;
pub(crate) use object::{Name, Object};

use fork_lock::with_fork_lock;
use std::{
    ffi::{c_int, c_void, CStr},
    ptr::NonNull,
};

/// The list of loaded objects, which cannot change while this exists.
pub(crate) struct Loader {
    /// How many objects have ever been loaded.
    pub(crate) loads: u64,
    /// How many have ever been unloaded.
    pub(crate) unloads: u64,
}

/// Calls `visit` for each object in the order of loading, for as long as it returns true.
fn iterate(mut visit: &mut dyn FnMut(&libc::dl_phdr_info) -> bool) {
    unsafe extern "C" fn call(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        let visit = visit.cast::<&mut dyn FnMut(&libc::dl_phdr_info) -> bool>();
        // SAFETY: The loader's record is valid during the call, and `visit` is passed below.
        c_int::from(!unsafe { (*visit)(&*info) })
    }
    // SAFETY: `call` gets the closure that it expects.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

/// ThreadSanitizer sees the preload's `malloc` and `memcmp`, and no lock but a pthread mutex.
fn with_pthread_mutex<T>(work: impl FnOnce() -> T) -> T {
    static mut MUTEX: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;
    // SAFETY: The mutex is initialised, and only the C library touches it.
    unsafe { libc::pthread_mutex_lock(&raw mut MUTEX) };
    let result = work();
    // SAFETY: This thread has locked it.
    unsafe { libc::pthread_mutex_unlock(&raw mut MUTEX) };
    result
}

impl Loader {
    /// Runs `work` in one thread at a time, with `fork` held off. So a lock that is taken only in
    /// `work` is never held in a child. `work` must not call `dlsym`, or this function.
    pub(crate) fn lock<T>(work: impl FnOnce(&Self) -> T) -> T {
        let (mut work, mut result) = (Some(work), None);
        with_fork_lock(|| {
            iterate(&mut |info| {
                let loader = Self {
                    loads: info.dlpi_adds,
                    unloads: info.dlpi_subs,
                };
                result = work.take().map(|work| with_pthread_mutex(|| work(&loader)));
                false
            })
        });
        result.expect("the program itself is always loaded")
    }

    /// A number that changes whenever the list does.
    pub(crate) fn generation(&self) -> u64 {
        self.loads.wrapping_add(self.unloads)
    }

    /// The program, and then its libraries in the order of loading.
    pub(crate) fn objects(&self) -> Vec<Object<'_>> {
        let mut objects = Vec::new();
        iterate(&mut |info| {
            // SAFETY: The record is the loader's, which unloads nothing while `self` exists.
            objects.extend(unsafe { Object::new(info) });
            true
        });
        objects
    }
}

/// The first definition of `name` in the global scope that comes after the preload.
pub(crate) fn next_global(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: The name is a C string.
    let found = NonNull::new(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) });
    if found.is_none() {
        // SAFETY: `dlerror` has no requirements. It keeps the failure from the program.
        unsafe { libc::dlerror() };
    }
    found
}
