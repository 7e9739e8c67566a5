// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads the dynamic section of a loaded object.

use std::{ffi::CStr, slice};

const DT_NULL: usize = 0;
const DT_NEEDED: usize = 1;
const DT_STRTAB: usize = 5;
const DT_STRSZ: usize = 10;

/// Python's wheels add a hash to these.
pub(super) const LIBRARIES: [&[u8]; 3] = [b"libgomp", b"libomp", b"libiomp"];

/// What an object needs of OpenMP.
#[derive(Default)]
pub(super) struct Imports {
    pub(super) openmp: bool,
    /// It has libomp keep its `threadprivate` variables.
    pub(super) threadprivate: bool,
}

impl Imports {
    /// # Safety
    ///
    /// `dynamic` must be the address of the dynamic section of an object loaded at `base`.
    pub(super) unsafe fn read(base: usize, dynamic: usize) -> Self {
        // SAFETY: The section is pairs of a tag and a value, and is read only up to its end mark.
        let entry = |index| unsafe { (dynamic as *const [usize; 2]).add(index).read() };
        let values = |wanted| {
            let entries = (0..).map(entry).take_while(|&[tag, _]| tag != DT_NULL);
            entries.filter_map(move |[tag, value]| (tag == wanted).then_some(value))
        };
        let Some((table, size)) = values(DT_STRTAB).next().zip(values(DT_STRSZ).next()) else {
            return Self::default();
        };
        // The loader adds the base only where the section is writable.
        let table = if table < base {
            table.wrapping_add(base)
        } else {
            table
        };
        // SAFETY: The section says that its strings are there.
        let strings = unsafe { slice::from_raw_parts(table as *const u8, size) };
        let name_at = |offset| CStr::from_bytes_until_nul(strings.get(offset..)?).ok();
        let openmp = (values(DT_NEEDED).filter_map(name_at))
            .any(|name| LIBRARIES.iter().any(|it| name.to_bytes().starts_with(it)));
        let mut names = strings.split(|&byte| byte == 0);
        Self {
            openmp,
            threadprivate: openmp && names.any(|it| it.starts_with(b"__kmpc_threadprivate")),
        }
    }
}
