// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The shared-memory interface: the thread target, and the hints of a whole process.

use crate::{
    mapping::Mapping,
    move_to_high_fd,
    sys::{self, check},
    Device, Guarded, Slot,
};
use corral_uapi::{self as uapi, corral_page_header as Header, corral_page_slot};
use std::{
    io,
    mem::offset_of,
    num::NonZeroU32,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    sync::atomic::{AtomicU32, AtomicU64, Ordering},
    time::Duration,
};

/// The memory that a process shares with Corral.
///
/// Zero means "not stated" for every hint. A plugin sees a hint at its next period, or at once
/// after [`Device::notify`].
///
/// In a forked child an inherited page is inert: it has no target and ignores hints.
///
/// # Invariants
///
/// `mapping` covers the header and `slots` slots.
#[derive(Debug)]
pub struct Page {
    pub(crate) mapping: Mapping,
    device: Device,
    slots: u32,
}

pub(crate) fn slot_offset(index: u32) -> usize {
    size_of::<Header>() + index as usize * size_of::<corral_page_slot>()
}

impl Page {
    /// The most slots that a page can have.
    pub const MAX_SLOTS: u32 = (uapi::CORRAL_MAX_PAGE_BYTES - size_of::<Header>() as u32)
        / size_of::<corral_page_slot>() as u32;

    /// Opens the device and maps a page with slots for at least `threads` threads.
    pub fn open(threads: u32) -> io::Result<Self> {
        Self::map(Device::open()?, threads)
    }

    /// Maps a page of an open device. `EPROTO` if the module has another ABI version.
    pub fn map(device: Device, threads: u32) -> io::Result<Self> {
        if threads > Self::MAX_SLOTS {
            return Err(io::Error::from_raw_os_error(libc::EINVAL));
        }
        // SAFETY: `sysconf` has no requirements.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let len = slot_offset(threads).next_multiple_of(page_size);
        let mut page = Self {
            mapping: Mapping::new(device.as_fd(), len)?,
            device,
            slots: 0,
        };
        let slots = page.load(offset_of!(Header, slots));
        if page.load(offset_of!(Header, magic)) != uapi::CORRAL_PAGE_MAGIC
            || page.load(offset_of!(Header, version)) != uapi::CORRAL_ABI_VERSION
            || slot_offset(slots) > len
        {
            return Err(io::Error::from_raw_os_error(libc::EPROTO));
        }
        // INVARIANT: The slots were just found to fit.
        page.slots = slots;
        Ok(page)
    }

    /// Maps a page for a program that does not know of its descriptor.
    #[doc(hidden)]
    pub fn open_guarded(threads: u32) -> io::Result<Guarded<Self>> {
        let device = move_to_high_fd(Device::open()?.into()).into();
        Self::map(device, threads).map(Guarded::new)
    }

    /// The device, for its ioctls and its descriptor.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Whether this process is a forked child of the one that mapped the page.
    pub fn is_inherited(&self) -> bool {
        self.mapping.start().is_none()
    }

    /// How many threads should run, if there is a limit. This makes no system call.
    #[inline]
    pub fn thread_target(&self) -> Option<NonZeroU32> {
        NonZeroU32::new(self.load(offset_of!(Header, thread_target)))
    }

    /// How many threads of the process's application a plugin keeps waiting in a beacon.
    pub fn held_threads(&self) -> u32 {
        self.load(offset_of!(Header, held))
    }

    /// With more threads than this, the process should sleep where it would otherwise spin.
    #[inline]
    pub fn spin_limit(&self) -> Option<NonZeroU32> {
        NonZeroU32::new(self.load(offset_of!(Header, spin_limit)))
    }

    /// The cores that the process has, while [`Page::wants_efficiency`]. A team that keeps its size
    /// has no thread target that would tell it.
    #[inline]
    pub fn cores(&self) -> Option<NonZeroU32> {
        NonZeroU32::new(self.load(offset_of!(Header, cores)))
    }

    /// Waits for a change of the thread target, [`Page::held_threads`], [`Page::spin_limit`],
    /// [`Page::cores`] or [`Page::deadline_answer`], and returns whether there was one.
    ///
    /// A change since the last call counts. A signal gives [`io::ErrorKind::Interrupted`].
    pub fn wait(&self, timeout: Option<Duration>) -> io::Result<bool> {
        // The child shares the open file, and would take the parent's changes.
        if self.is_inherited() {
            return Err(io::Error::from_raw_os_error(libc::EPERM));
        }
        let fd = self.device.as_fd().as_raw_fd();
        let mut request = sys::readable(fd);
        let milliseconds = timeout.map_or(-1, |timeout| {
            let rounded = timeout.as_nanos().div_ceil(1_000_000);
            rounded.try_into().unwrap_or(i32::MAX)
        });
        // SAFETY: `request` is one valid `pollfd`.
        if check(unsafe { libc::poll(&mut request, 1, milliseconds) })? == 0 {
            return Ok(false);
        }
        let mut changes = 0u64;
        // SAFETY: `changes` has room for the bytes that are asked for.
        let read = unsafe { libc::read(fd, (&raw mut changes).cast(), size_of::<u64>()) };
        match check(read as i32) {
            // `WouldBlock` means that another thread has read the same change.
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ => Ok(true),
        }
    }

    /// States whether the process follows the thread target.
    pub fn set_malleable(&self, malleable: bool) {
        self.store(offset_of!(Header, malleable), malleable.into());
    }

    /// States whether the process runs only as many threads as a malleable process of its
    /// application allows it, out of that one's thread target.
    pub fn set_delegated(&self, delegated: bool) {
        self.store(offset_of!(Header, delegated), delegated.into());
    }

    /// States the most threads that the process can use.
    pub fn set_max_threads(&self, threads: u32) {
        self.store(offset_of!(Header, max_threads), threads);
    }

    /// States how many threads the process could use right now.
    pub fn set_desire(&self, threads: u32) {
        self.store(offset_of!(Header, desire), threads);
    }

    /// States the parallel efficiency, which is clamped to between 0 and 1.
    pub fn set_efficiency(&self, efficiency: f64) {
        let fraction = efficiency.clamp(0.0, 1.0) * f64::from(uapi::CORRAL_FRACTION_ONE);
        // A tiny efficiency must not read as "not stated".
        let fraction = (fraction as u32).max((fraction > 0.0).into());
        self.store(offset_of!(Header, efficiency), fraction);
    }

    /// States on how many threads the efficiency was measured. 0 stands for the thread target.
    pub fn set_efficiency_threads(&self, threads: u32) {
        self.store(offset_of!(Header, efficiency_threads), threads);
    }

    /// Whether the plugin would act on an efficiency, so that it is worth measuring.
    pub fn wants_efficiency(&self) -> bool {
        self.load(offset_of!(Header, requests)) & uapi::CORRAL_REQUEST_EFFICIENCY != 0
    }

    /// Shows that the process still attends to its target. Once begun, do this twice a second.
    pub fn heartbeat(&self) {
        let field = offset_of!(Header, heartbeat);
        self.store(field, self.load(field).wrapping_add(1).max(1));
    }

    /// The calling thread's slot, the same at every call. `ENOSPC` if none is free.
    pub fn claim_slot(&self) -> io::Result<Slot<'_>> {
        self.slot(self.device.claim_slot()?)
            .ok_or_else(|| io::Error::from_raw_os_error(libc::EPROTO))
    }

    /// The slot that some thread of this process has claimed, to state hints for it.
    pub fn slot(&self, index: u32) -> Option<Slot<'_>> {
        (index < self.slots).then(|| Slot::new(self, index))
    }

    /// The atomic integer at `offset`, or `None` in a forked child.
    #[inline]
    fn field<T: Atomic>(&self, offset: usize) -> Option<&T> {
        assert!(offset % size_of::<T>() == 0 && offset < slot_offset(self.slots));
        // SAFETY: The field is aligned and mapped by the invariant, and all access to it is atomic.
        Some(unsafe { self.mapping.start()?.add(offset).cast().as_ref() })
    }

    #[inline]
    pub(crate) fn load(&self, offset: usize) -> u32 {
        let field = self.field::<AtomicU32>(offset);
        field.map_or(0, |field| field.load(Ordering::Acquire))
    }

    pub(crate) fn load_u64(&self, offset: usize) -> u64 {
        let field = self.field::<AtomicU64>(offset);
        field.map_or(0, |field| field.load(Ordering::Acquire))
    }

    /// Sets the lowest bit, and returns the value before.
    pub(crate) fn make_odd(&self, offset: usize) -> u32 {
        let field = self.field::<AtomicU32>(offset);
        field.map_or(0, |field| field.fetch_or(1, Ordering::Acquire))
    }

    pub(crate) fn store(&self, offset: usize, value: u32) {
        if let Some(field) = self.field::<AtomicU32>(offset) {
            field.store(value, Ordering::Release);
        }
    }

    pub(crate) fn store_u64(&self, offset: usize, value: u64) {
        if let Some(field) = self.field::<AtomicU64>(offset) {
            field.store(value, Ordering::Release);
        }
    }
}

/// The types that the fields of a page have.
trait Atomic {}
impl Atomic for AtomicU32 {}
impl Atomic for AtomicU64 {}

impl AsFd for Page {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device.as_fd()
    }
}

#[cfg(test)]
mod tests;
