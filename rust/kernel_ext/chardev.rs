// SPDX-License-Identifier: GPL-2.0

//! A misc device that anyone may open and poll; the `kernel` crate's can do neither.

use crate::bindings;
use core::mem::MaybeUninit;
use kernel::{
    container_of,
    error::{from_result, to_result},
    fs::{file::flags::O_NONBLOCK, File},
    mm::virt::VmaNew,
    prelude::*,
    sync::{poll::PollTable, Arc},
    types::Opaque,
    uaccess::{UserSlice, UserSliceWriter},
};

/// The operations of a device. An open file pins the module.
pub trait Device: Send + Sync + 'static {
    /// What each open file keeps.
    type Open: Send + Sync;

    /// The permissions of its node.
    const MODE: u16 = 0o666;

    /// Opens the device.
    fn open(&self) -> Result<Arc<Self::Open>>;
    /// Ends an open file, once it is closed and unmapped everywhere.
    fn release(&self, open: &Self::Open);
    /// Sets up a mapping. The address space is locked.
    fn mmap(&self, open: &Self::Open, vma: &VmaNew) -> Result;
    /// Writes to `out`, and returns how many bytes.
    fn read(&self, open: &Self::Open, out: UserSliceWriter, may_block: bool) -> Result<usize>;
    /// Registers with `table`, and says whether a read would not block.
    fn poll(&self, open: &Self::Open, file: &File, table: &PollTable<'_>) -> bool;
    /// Runs an ioctl. Its structures must be laid out alike for 32-bit callers.
    fn ioctl(&self, open: &Self::Open, command: u32, argument: UserPtr) -> Result<isize>;
}

struct Inner<T> {
    misc: Opaque<bindings::miscdevice>,
    operations: bindings::file_operations,
    device: Arc<T>,
}

/// What `private_data` points to, from a successful `open` until `release`.
struct OpenFile<T: Device> {
    device: Arc<T>,
    open: Arc<T::Open>,
}

/// Keeps `/dev/<name>` registered.
///
/// # Invariants
///
/// The misc device is registered.
pub struct Registration<T: Device>(Pin<KBox<Inner<T>>>);

// SAFETY: Any thread may deregister the device, and `T` is `Send + Sync`.
unsafe impl<T: Device> Send for Registration<T> {}
// SAFETY: There is no `&self` method.
unsafe impl<T: Device> Sync for Registration<T> {}

impl<T: Device> Registration<T> {
    /// Registers `device` with [`Device::MODE`].
    ///
    /// # Safety
    ///
    /// Open files use the registration, so it may be dropped only when `module` is unloaded.
    /// That rules out a failure of the module's `init` after this call.
    pub unsafe fn new(name: &'static CStr, module: &ThisModule, device: Arc<T>) -> Result<Self> {
        // SAFETY: All zeroes is a valid `file_operations`, and a valid `miscdevice`.
        let (no_operations, no_misc) = unsafe { MaybeUninit::zeroed().assume_init() };
        let inner = Inner {
            misc: Opaque::uninit(),
            operations: bindings::file_operations {
                owner: module.as_ptr(),
                open: Some(Self::open),
                release: Some(Self::release),
                mmap: Some(Self::mmap),
                read: Some(Self::read),
                poll: Some(Self::poll),
                unlocked_ioctl: Some(Self::ioctl),
                compat_ioctl: Some(Self::ioctl),
                ..no_operations
            },
            device,
        };
        let inner = KBox::pin(inner, GFP_KERNEL)?;
        // SAFETY: The slot is ours to write. `inner` is pinned, and outlives the registration
        // and, by the caller's promise, every open file.
        to_result(unsafe {
            inner.misc.get().write(bindings::miscdevice {
                minor: bindings::MISC_DYNAMIC_MINOR as c_int,
                name: name.as_char_ptr(),
                fops: &inner.operations,
                mode: T::MODE,
                ..no_misc
            });
            bindings::misc_register(inner.misc.get())
        })?;
        // INVARIANT: Just registered.
        Ok(Self(inner))
    }

    /// # Safety
    ///
    /// `file` must be being opened by the misc core on a device registered above.
    unsafe extern "C" fn open(inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        from_result(|| {
            // SAFETY: The misc core has put our `miscdevice` here, and holds its lock.
            let inner = unsafe {
                let misc = (*file).private_data.cast::<bindings::miscdevice>();
                &*container_of!(Opaque::cast_from(misc), Inner<T>, misc)
            };
            // Allocated first, so that no failure falls between `open` and `release`.
            let slot = KBox::<OpenFile<T>>::new_uninit(GFP_KERNEL_ACCOUNT)?;
            let (device, open) = (inner.device.clone(), inner.device.open()?);
            let state = KBox::into_raw(slot.write(OpenFile { device, open }));
            // SAFETY: Nobody else has the file yet.
            unsafe {
                (*file).private_data = state.cast();
                Ok(bindings::stream_open(inode, file))
            }
        })
    }

    /// # Safety
    ///
    /// `file` must have been opened by [`Self::open`], and stay open for `'a`.
    unsafe fn state<'a>(file: *mut bindings::file) -> (&'a T, &'a T::Open) {
        // SAFETY: The caller promises it.
        let state = unsafe { &*(*file).private_data.cast::<OpenFile<T>>() };
        (&state.device, &state.open)
    }

    /// # Safety
    ///
    /// `file` must have been opened by [`Self::open`], and never be used again.
    unsafe extern "C" fn release(_: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: The caller promises it, so the box is ours again.
        let state = unsafe { KBox::from_raw((*file).private_data.cast::<OpenFile<T>>()) };
        state.device.release(&state.open);
        0
    }

    /// # Safety
    ///
    /// As for [`Self::state`], and `vma` must be being set up.
    unsafe extern "C" fn mmap(
        file: *mut bindings::file,
        vma: *mut bindings::vm_area_struct,
    ) -> c_int {
        // SAFETY: The caller promises both.
        let ((device, open), vma) = unsafe { (Self::state(file), VmaNew::from_raw(vma)) };
        from_result(|| device.mmap(open, vma).map(|()| 0))
    }

    /// # Safety
    ///
    /// As for [`Self::state`].
    unsafe extern "C" fn read(
        file: *mut bindings::file,
        buffer: *mut c_char,
        len: usize,
        _: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: The caller promises it. A stream has no position, so `fdget_pos` locks nothing.
        let ((device, open), file) = unsafe { (Self::state(file), File::from_raw_file(file)) };
        let out = UserSlice::new(UserPtr::from_ptr(buffer.cast()), len).writer();
        from_result(|| Ok(device.read(open, out, file.flags() & O_NONBLOCK == 0)? as isize))
    }

    /// # Safety
    ///
    /// As for [`Self::state`], and `table` must be null or valid.
    unsafe extern "C" fn poll(
        file: *mut bindings::file,
        table: *mut bindings::poll_table,
    ) -> c_uint {
        // SAFETY: The caller promises both. A stream has no position, as in `read`.
        let ((device, open), file, table) = unsafe {
            let table = PollTable::from_raw(table);
            (Self::state(file), File::from_raw_file(file), table)
        };
        match device.poll(open, file, &table) {
            true => bindings::POLLIN | bindings::POLLRDNORM,
            false => 0,
        }
    }

    /// # Safety
    ///
    /// As for [`Self::state`].
    unsafe extern "C" fn ioctl(
        file: *mut bindings::file,
        command: c_uint,
        argument: c_ulong,
    ) -> c_long {
        // SAFETY: The caller promises it.
        let (device, open) = unsafe { Self::state(file) };
        from_result(|| device.ioctl(open, command, UserPtr::from_addr(argument)))
    }
}

impl<T: Device> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: Registered, by the invariant.
        unsafe { bindings::misc_deregister(self.0.misc.get()) };
    }
}
