// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Asks the dynamic loader what is loaded, and where symbols are.

use super::imports::{Imports, LIBRARIES};
use crate::unforked::unforked;
use std::{
    ffi::{c_int, c_void, CStr, CString},
    ops::Range,
    ptr::NonNull,
    slice,
};

/// The thread-local data of these is taken to be none of OpenMP's.
const SYSTEM_FOLDERS: [&[u8]; 4] = [b"/lib/", b"/lib64/", b"/usr/lib/", b"/usr/lib64/"];
const HARMLESS: [&[u8]; 2] = [b"libcorral", b"libstdc++"];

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
pub(crate) struct Object {
    name: CString,
    pub(crate) addresses: Range<usize>,
    /// It is linked with an OpenMP library.
    uses_openmp: bool,
    /// It has thread-local variables, of which any may be `threadprivate`.
    has_thread_data: bool,
}

impl Object {
    pub(crate) fn all() -> Vec<Self> {
        let mut objects = Vec::new();
        // SAFETY: `collect` gets the vector that it expects.
        unforked(|| unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut objects).cast()) });
        objects
    }

    /// How many objects have ever been loaded.
    pub(crate) fn count() -> u64 {
        unsafe extern "C" fn first(
            info: *mut libc::dl_phdr_info,
            _: usize,
            count: *mut c_void,
        ) -> c_int {
            // SAFETY: The loader's record is valid, and `count` points to the `u64` below.
            unsafe { count.cast::<u64>().write((*info).dlpi_adds) };
            1
        }
        let mut count = 0u64;
        // SAFETY: `first` gets the integer that it expects.
        unforked(|| unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut count).cast()) });
        count
    }

    pub(super) fn containing(objects: &[Self], address: usize) -> Option<&Self> {
        objects.iter().find(|it| it.addresses.contains(&address))
    }

    fn is_program(&self) -> bool {
        self.name.is_empty()
    }

    /// A library that only defines such data is not linked with OpenMP, so most must be suspected.
    /// `region` is the address of some code that is known to use OpenMP.
    pub(crate) fn may_have_threadprivate(&self, region: usize) -> bool {
        let path = self.name.to_bytes();
        let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
        let is_trusted = SYSTEM_FOLDERS.iter().any(|it| path.starts_with(it))
            || (LIBRARIES.iter().chain(&HARMLESS)).any(|it| file.starts_with(it));
        let has_regions = self.uses_openmp || self.addresses.contains(&region);
        self.has_thread_data && (has_regions || !is_trusted)
    }

    /// The library and what it depends on. The program's scope would lead back to the preload.
    pub(super) fn scope(&self) -> Option<Scope> {
        if self.is_program() || self.addresses.contains(&(collect as usize)) {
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
        let header = |kind| headers.iter().find(|header| header.p_type == kind);
        let imports = header(libc::PT_DYNAMIC).map_or_else(Imports::default, |dynamic| {
            // SAFETY: The loader keeps the object mapped during the callback.
            unsafe { Imports::read(base as usize, address(dynamic.p_vaddr)) }
        });
        // SAFETY: The caller passes the vector, and does not use it meanwhile.
        unsafe { &mut *objects.cast::<Vec<Object>>() }.push(Object {
            name: name.into(),
            addresses: address(first.p_vaddr)..address(last.p_vaddr + last.p_memsz),
            uses_openmp: imports.openmp,
            has_thread_data: header(libc::PT_TLS).is_some() || imports.threadprivate,
        });
    }
    0
}
