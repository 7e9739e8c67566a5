// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Asks the dynamic loader where symbols are.

use std::{
    ffi::{c_int, c_void, CStr, CString},
    ops::Range,
    ptr::NonNull,
    slice,
};

/// A handle for `dlsym`. It is never closed, so what it finds stays loaded.
#[derive(Clone, Copy)]
pub(super) struct Scope(*mut c_void);

impl Scope {
    /// The globally visible libraries that come after the preload.
    pub(super) const NEXT: Self = Self(libc::RTLD_NEXT);

    pub(super) fn find(self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: The handle is valid and the name is a C string.
        checked(unsafe { libc::dlsym(self.0, name.as_ptr()) })
    }
}

/// Keeps a failure of ours from showing in the program's next `dlerror`.
fn checked(result: *mut c_void) -> Option<NonNull<c_void>> {
    if result.is_null() {
        // SAFETY: `dlerror` has no requirements.
        unsafe { libc::dlerror() };
    }
    NonNull::new(result)
}

/// The program or one of its libraries.
pub(super) struct Object {
    name: CString,
    pub(super) addresses: Range<usize>,
}

impl Object {
    pub(super) fn all() -> Vec<Self> {
        let mut objects = Vec::new();
        // SAFETY: `collect` gets the vector that it expects.
        unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut objects).cast()) };
        objects
    }

    /// The library and what it depends on. The program's scope would lead back to the preload.
    pub(super) fn scope(&self) -> Option<Scope> {
        if self.name.is_empty() || self.addresses.contains(&(collect as usize)) {
            return None;
        }
        // SAFETY: The name is a C string, and with `RTLD_NOLOAD` no code runs.
        let handle =
            unsafe { libc::dlopen(self.name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        checked(handle).map(|handle| Scope(handle.as_ptr()))
    }
}

/// # Safety
///
/// `info` must come from the loader, and `objects` must point to a `Vec<Object>`.
unsafe extern "C" fn collect(
    info: *mut libc::dl_phdr_info,
    _: usize,
    objects: *mut c_void,
) -> c_int {
    // SAFETY: The loader's record, with its name and headers, is valid during the callback.
    let (base, name, headers) = unsafe {
        let info = &*info;
        let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        (info.dlpi_addr, CStr::from_ptr(info.dlpi_name), headers)
    };
    // Segments are sorted by address.
    let mut segments = headers
        .iter()
        .filter(|header| header.p_type == libc::PT_LOAD);
    if let Some(first) = segments.next() {
        let last = segments.next_back().unwrap_or(first);
        let address = |offset| base.wrapping_add(offset) as usize;
        // SAFETY: The caller passes the vector, and does not use it meanwhile.
        unsafe { &mut *objects.cast::<Vec<Object>>() }.push(Object {
            name: name.into(),
            addresses: address(first.p_vaddr)..address(last.p_vaddr + last.p_memsz),
        });
    }
    0
}
