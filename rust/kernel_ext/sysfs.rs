// SPDX-License-Identifier: GPL-2.0

//! Directories and text files in sysfs.
//!
//! ```ignore
//! let mut directory = Directory::in_kernel(c"example", static_lock_class!())?;
//! directory.add_read_only("answer", |out| Ok(writeln!(out, "42")?))?;
//! ```

mod binary;

pub use binary::OpenFileId;

use crate::bindings;
use core::{fmt::Write, ptr::NonNull, slice};
use kernel::{
    error::to_result,
    page::PAGE_SIZE,
    prelude::*,
    str::{CString, Formatter},
    sync::LockClassKey,
    types::Opaque,
};

/// The most bytes that a file shows. Longer writes arrive cut to this length plus one.
pub const MAX_BYTES: usize = PAGE_SIZE - 1;

/// Who may do what with a file.
#[derive(Clone, Copy)]
#[repr(u16)]
pub enum Access {
    /// Anyone reads.
    Read = 0o444,
    /// Root reads.
    Private = 0o400,
    /// Root writes.
    Write = 0o200,
    /// Anyone reads, and root writes.
    ReadWrite = 0o644,
}

#[repr(C)]
struct File<S, W> {
    /// First, so that a pointer to it is a pointer to the file.
    attribute: Opaque<bindings::kobj_attribute>,
    name: CString,
    show: S,
    store: W,
}

trait AnyFile {}
impl<S, W> AnyFile for File<S, W> {}

/// A directory. Dropping it removes it with all that is below, and waits for running callbacks.
///
/// # Invariants
///
/// We own a reference to `kobject`, and the attributes in its directory are all in `files`,
/// whose boxes are never opened.
pub struct Directory {
    kobject: NonNull<bindings::kobject>,
    files: KVec<KBox<dyn AnyFile>>,
    lock_class: Pin<&'static LockClassKey>,
}

// SAFETY: Kobjects belong to no thread, and `add` takes only `Send + Sync` callbacks.
unsafe impl Send for Directory {}
// SAFETY: `&self` only creates children, which sysfs serialises.
unsafe impl Sync for Directory {}

impl Directory {
    /// Creates `/sys/kernel/<name>`. Lockdep sees each running callback as a lock of `lock_class`.
    pub fn in_kernel(name: &CStr, lock_class: Pin<&'static LockClassKey>) -> Result<Self> {
        // SAFETY: `kernel_kobj` is set once at boot, and stays valid.
        unsafe { Self::create(name, bindings::kernel_kobj, lock_class) }
    }

    /// Creates a directory in this one.
    pub fn child(&self, name: &CStr, lock_class: Pin<&'static LockClassKey>) -> Result<Self> {
        // SAFETY: Our kobject is valid.
        unsafe { Self::create(name, self.kobject.as_ptr(), lock_class) }
    }

    /// # Safety
    ///
    /// `parent` must be a valid kobject.
    unsafe fn create(
        name: &CStr,
        parent: *mut bindings::kobject,
        lock_class: Pin<&'static LockClassKey>,
    ) -> Result<Self> {
        // SAFETY: The name is copied, and the child takes its own reference to `parent`.
        let kobject = unsafe { bindings::kobject_create_and_add(name.as_char_ptr(), parent) };
        // INVARIANT: The new kobject comes with a reference and no attributes.
        Ok(Self {
            kobject: NonNull::new(kobject).ok_or(ENOMEM)?,
            files: KVec::new(),
            lock_class,
        })
    }

    /// Adds a file. `show` writes its text, and `store` gets the bytes of one `write`.
    pub fn add<S, W>(&mut self, name: &str, access: Access, show: S, store: W) -> Result
    where
        S: Fn(&mut (dyn Write + Send)) -> Result + Send + Sync + 'static,
        W: Fn(&[u8]) -> Result + Send + Sync + 'static,
    {
        let file = File {
            attribute: Opaque::uninit(),
            name: CString::try_from_fmt(format_args!("{name}"))?,
            show,
            store,
        };
        let file = KBox::new(file, GFP_KERNEL)?;
        let attribute = file.attribute.get();
        // SAFETY: The attribute is writable, and its name lives as long as it does.
        unsafe {
            bindings::shim_kobj_attribute_init(
                attribute,
                file.name.as_char_ptr(),
                access as u16,
                self.lock_class.as_ptr(),
                Some(File::<S, W>::show),
                Some(File::<S, W>::store),
            )
        };
        // INVARIANT: The file is kept before sysfs learns of it.
        self.files.push(file, GFP_KERNEL)?;
        // SAFETY: Both are valid, and `drop` removes the attribute before freeing it.
        to_result(unsafe {
            let attribute = &raw const (*attribute).attr;
            bindings::sysfs_create_file_ns(self.kobject.as_ptr(), attribute, core::ptr::null())
        })
    }

    /// Adds a file that can only be read.
    pub fn add_read_only<S>(&mut self, name: &str, show: S) -> Result
    where
        S: Fn(&mut (dyn Write + Send)) -> Result + Send + Sync + 'static,
    {
        self.add(name, Access::Read, show, |_| Err(EPERM))
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // SAFETY: We own a reference. Deleting drains the callbacks, so `files` can go afterwards.
        unsafe {
            bindings::kobject_del(self.kobject.as_ptr());
            bindings::kobject_put(self.kobject.as_ptr());
        }
    }
}

impl<S: Fn(&mut (dyn Write + Send)) -> Result, W: Fn(&[u8]) -> Result> File<S, W> {
    /// # Safety
    ///
    /// `attribute` must be that of a live `Self`, and `page` a zeroed, writable page.
    unsafe extern "C" fn show(
        _: *mut bindings::kobject,
        attribute: *mut bindings::kobj_attribute,
        page: *mut c_char,
    ) -> isize {
        // SAFETY: The caller promises both.
        let (file, page) = unsafe {
            let page = slice::from_raw_parts_mut(page, MAX_BYTES);
            (&*attribute.cast::<Self>(), page)
        };
        let mut out = Formatter::new(page);
        match (file.show)(&mut out) {
            Ok(()) => out.bytes_written().min(MAX_BYTES) as isize,
            Err(error) => error.to_errno() as isize,
        }
    }

    /// # Safety
    ///
    /// `attribute` must be that of a live `Self`, and `bytes` readable for `count`.
    unsafe extern "C" fn store(
        _: *mut bindings::kobject,
        attribute: *mut bindings::kobj_attribute,
        bytes: *const c_char,
        count: usize,
    ) -> isize {
        // SAFETY: The caller promises both.
        let (file, bytes) = unsafe {
            let bytes = slice::from_raw_parts(bytes, count);
            (&*attribute.cast::<Self>(), bytes)
        };
        match (file.store)(bytes) {
            Ok(()) => count as isize,
            Err(error) => error.to_errno() as isize,
        }
    }
}
