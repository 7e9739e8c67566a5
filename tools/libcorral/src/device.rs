// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An open `/dev/corral` and its ioctls.

use crate::{sys, Application, Cache, CpuSet, Details};
use corral_uapi::{
    self as uapi, corral_application, corral_cache, corral_details, corral_ioctl,
    corral_own_affinity,
};
use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    ptr,
};

/// An open `/dev/corral`. Opening it attaches nothing, but keeps the module loaded.
#[derive(Debug)]
pub struct Device(OwnedFd);

impl Device {
    /// Opens the device. It does not allocate, so an allocator may call it.
    pub fn open() -> io::Result<Self> {
        let flags = libc::O_RDWR | libc::O_CLOEXEC | libc::O_NONBLOCK;
        sys::open(c"/dev/corral", flags).map(Self)
    }

    /// Attaches the calling process. `EPERM` unless it has `CAP_SYS_ADMIN` or `self_attach` is 1.
    pub fn attach(&self) -> io::Result<()> {
        self.command(uapi::CORRAL_IOC_ATTACH).map(drop)
    }

    /// Attaches the calling process as a borrower, which runs on what the other applications leave.
    pub fn attach_as_borrower(&self) -> io::Result<()> {
        self.command(uapi::CORRAL_IOC_BORROW).map(drop)
    }

    /// Makes the plugin read the caller's hints now, not at its next period.
    pub fn notify(&self) -> io::Result<()> {
        self.command(uapi::CORRAL_IOC_NOTIFY).map(drop)
    }

    /// The online CPUs that a thread of this process would have without Corral.
    ///
    /// A `tid` of 0 is the calling thread.
    pub fn own_affinity(&self, tid: u32) -> io::Result<CpuSet> {
        let mut query = corral_own_affinity {
            tid,
            ..Default::default()
        };
        // SAFETY: This request reads and writes a `corral_own_affinity`.
        unsafe { self.ioctl(uapi::CORRAL_IOC_OWN_AFFINITY, &raw mut query) }?;
        Ok(query.cpus.into())
    }

    /// The managed applications: all of them with `CAP_SYS_ADMIN`, otherwise the caller's.
    pub fn applications(&self) -> io::Result<Vec<Application>> {
        let mut found: Vec<Application> = Vec::new();
        loop {
            let mut query = corral_application {
                id: found.last().map_or(0, |last| last.id),
                ..Default::default()
            };
            // SAFETY: This request reads and writes a `corral_application`.
            match unsafe { self.ioctl(uapi::CORRAL_IOC_NEXT_APPLICATION, &raw mut query) } {
                Ok(_) => found.push(Application::from(&query)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(found),
                Err(error) => return Err(error),
            }
        }
    }

    /// More about the application `id`. Fails with [`io::ErrorKind::NotFound`] if it has ended or
    /// is not the caller's.
    pub fn details(&self, id: u64) -> io::Result<Details> {
        Details::gather(|first_cache| {
            let mut query = corral_details {
                id,
                first_cache,
                ..Default::default()
            };
            // SAFETY: This request reads and writes a `corral_details`.
            unsafe { self.ioctl(uapi::CORRAL_IOC_DETAILS, &raw mut query) }?;
            Ok(query)
        })
    }

    /// The caches that Corral is partitioning, in order of id.
    pub fn caches(&self) -> io::Result<Vec<Cache>> {
        let mut found: Vec<Cache> = Vec::new();
        while let Some(id) = found.last().map_or(Some(0), |last| last.id.checked_add(1)) {
            let mut query = corral_cache {
                id,
                ..Default::default()
            };
            // SAFETY: This request reads and writes a `corral_cache`.
            match unsafe { self.ioctl(uapi::CORRAL_IOC_NEXT_CACHE, &raw mut query) } {
                Ok(_) => found.push(Cache::from(&query)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => break,
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }

    pub(crate) fn claim_slot(&self) -> io::Result<u32> {
        self.command(uapi::CORRAL_IOC_CLAIM_SLOT)
    }

    pub(crate) fn await_admission(&self) -> io::Result<()> {
        self.command(uapi::CORRAL_IOC_AWAIT_ADMISSION).map(drop)
    }

    fn command(&self, request: corral_ioctl) -> io::Result<u32> {
        // SAFETY: A null argument gives the kernel no memory to touch.
        unsafe { self.ioctl(request, ptr::null_mut::<()>()) }
    }

    /// # Safety
    ///
    /// `argument` must be null, or valid for reads and writes of the type that `request` names.
    unsafe fn ioctl<T>(&self, request: corral_ioctl, argument: *mut T) -> io::Result<u32> {
        // SAFETY: The caller guarantees that `argument` suits `request`.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, argument) };
        sys::check(result).map(i32::unsigned_abs)
    }
}

/// The descriptor polls as readable once the thread target has changed.
impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl From<Device> for OwnedFd {
    fn from(device: Device) -> Self {
        device.0
    }
}

/// Adopts a descriptor of the device, which should be non-blocking.
impl From<OwnedFd> for Device {
    fn from(fd: OwnedFd) -> Self {
        Self(fd)
    }
}
