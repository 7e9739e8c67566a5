// SPDX-License-Identifier: GPL-2.0

//! Read-only files in sysfs that may be longer than a page.

use super::{Access, AnyFile, Directory};
use crate::bindings;
use core::slice;
use kernel::{error::to_result, prelude::*, str::CString, types::Opaque};

/// Tells apart the files that are open at one time. A later one may get the id of a closed one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct OpenFileId(usize);

#[repr(C)]
struct BinaryFile<R> {
    /// First, so that a pointer to it is a pointer to the file.
    attribute: Opaque<bindings::bin_attribute>,
    name: CString,
    read: R,
}

impl<R> AnyFile for BinaryFile<R> {}

impl Directory {
    /// Adds a file of any length. `read` gets an offset and a buffer, and returns how many bytes
    /// of it were filled, which is 0 at the end of the file.
    pub fn add_binary<R>(&mut self, name: &str, access: Access, read: R) -> Result
    where
        R: Fn(OpenFileId, usize, &mut [u8]) -> Result<usize> + Send + Sync + 'static,
    {
        let name = CString::try_from_fmt(format_args!("{name}"))?;
        let attribute = Opaque::new(bindings::bin_attribute {
            attr: bindings::attribute {
                // The name is on the heap, so it stays where it is when `name` moves.
                name: name.as_char_ptr(),
                mode: access as u16,
                #[cfg(CONFIG_DEBUG_LOCK_ALLOC)]
                key: self.lock_class.as_ptr(),
                ..pin_init::zeroed()
            },
            read: Some(BinaryFile::<R>::read),
            ..pin_init::zeroed()
        });
        let file = BinaryFile {
            attribute,
            name,
            read,
        };
        let file = KBox::new(file, GFP_KERNEL)?;
        let attribute = file.attribute.get();
        // INVARIANT: The file is kept before sysfs learns of it.
        self.files.push(file, GFP_KERNEL)?;
        // SAFETY: Both are valid, and `drop` removes the attribute before freeing it.
        to_result(unsafe { bindings::sysfs_create_bin_file(self.kobject.as_ptr(), attribute) })
    }
}

impl<R: Fn(OpenFileId, usize, &mut [u8]) -> Result<usize>> BinaryFile<R> {
    /// # Safety
    ///
    /// `attribute` must be that of a live `Self`, and `buffer` writable for `count` bytes.
    unsafe extern "C" fn read(
        open_file: *mut bindings::file,
        _: *mut bindings::kobject,
        attribute: *const bindings::bin_attribute,
        buffer: *mut c_char,
        offset: bindings::loff_t,
        count: usize,
    ) -> isize {
        // SAFETY: The caller promises both, and the buffer is initialised before it is borrowed.
        let (file, buffer) = unsafe {
            buffer.write_bytes(0, count);
            let buffer = slice::from_raw_parts_mut(buffer, count);
            (&*attribute.cast::<Self>(), buffer)
        };
        let offset = usize::try_from(offset).map_err(|_| EINVAL);
        match offset.and_then(|offset| (file.read)(OpenFileId(open_file.addr()), offset, buffer)) {
            Ok(filled) => filled.min(count) as isize,
            Err(error) => error.to_errno() as isize,
        }
    }
}
