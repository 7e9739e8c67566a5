// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The calls by which a program says that the size of its teams matters.
//!
//! # Safety
//!
//! Each has the library's signature, and must be called as the library's would be.

use super::{scope::Scope, Context};
use crate::{gomp, shrinking};
use corral::unnoticed;
use std::{
    ffi::{c_int, c_void, CStr},
    mem,
    ptr::{self, NonNull},
};

/// Takes rows of `name(argument: type) if it_fixes_the_size;`.
macro_rules! setters {
    ($($name:ident($value:ident: $type:ty) if $fixes:expr;)+) => {
        #[allow(non_camel_case_types)]
        enum Setter { $($name,)+ }

        /// Each has its NUL.
        pub(super) const NAMES: [&str; [$(Setter::$name,)+].len()] =
            [$(concat!(stringify!($name), "\0"),)+];

        $(#[no_mangle]
        unsafe extern "C" fn $name($value: $type) {
            if $fixes {
                shrinking::forbid();
            }
            if let Some(real) = unnoticed(|| real(Setter::$name as usize)) {
                // SAFETY: It is the function of this name, and gets the program's argument.
                unsafe { mem::transmute::<NonNull<c_void>, unsafe extern "C" fn($type)>(real)($value) }
            }
        })+
    };
}

setters! {
    omp_set_num_threads(threads: c_int) if true;
    omp_set_dynamic(is_dynamic: c_int) if is_dynamic == 0;
    // Fortran's.
    omp_set_num_threads_(threads: &i32) if true;
    omp_set_num_threads_8_(threads: &i64) if true;
    omp_set_dynamic_(is_dynamic: &i32) if *is_dynamic == 0;
    omp_set_dynamic_8_(is_dynamic: &i64) if *is_dynamic == 0;
}

/// The function in the library that gets the caller's regions. A weak reference has none.
fn real(index: usize) -> Option<NonNull<c_void>> {
    let family = &gomp::FAMILY;
    let known = Context::current().runtime().or_else(|| family.sole());
    match known.or_else(|| family.find(caller())) {
        Some(runtime) => runtime.setters[index],
        // Some libraries have stubs of the `omp_*` functions and nothing else.
        None => Scope::NEXT.find(CStr::from_bytes_with_nul(NAMES[index].as_bytes()).ok()?),
    }
}

/// An address in the code that called the preload, or else 0.
#[cold]
fn caller() -> usize {
    let base_of = |address| {
        // SAFETY: All zeroes are a valid `Dl_info`, and `dladdr` accepts any address.
        unsafe {
            let mut info: libc::Dl_info = mem::zeroed();
            libc::dladdr(address, &mut info);
            info.dli_fbase
        }
    };
    let mut frames = [ptr::null_mut(); 16];
    // SAFETY: There is room for that many frames.
    unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    let own = base_of(caller as *const c_void);
    let outside = frames.into_iter().find(|&frame| base_of(frame) != own);
    outside.map_or(0, |frame| frame as usize)
}
