// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The page, held on behalf of a program that does not know of its descriptor.

use crate::parking::Host;
use corral::{unnoticed, Device, Page, Slot};
use corral_policy::scaf::Efficiency;
use std::{
    io,
    mem::MaybeUninit,
    os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd},
    thread,
    time::Duration,
};

/// A descriptor moves up here, so that the program's own files get their usual numbers.
const OUT_OF_THE_WAY: RawFd = 255;

/// How often the target is read once the descriptor is lost.
const FALLBACK_PERIOD: Duration = Duration::from_millis(20);

/// A page whose descriptor the program may close, and reuse for a file of its own.
///
/// The mapping outlives the descriptor, so the target stays readable.
pub(crate) struct Link {
    page: Page,
    identity: Option<(libc::dev_t, libc::ino_t)>,
}

fn identify(device: &Device) -> Option<(libc::dev_t, libc::ino_t)> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `status` is valid for writes.
    let found = unsafe { libc::fstat(device.as_fd().as_raw_fd(), status.as_mut_ptr()) } == 0;
    // SAFETY: `fstat` has succeeded, so it has filled `status`.
    let status = found.then(|| unsafe { status.assume_init() })?;
    Some((status.st_dev, status.st_ino))
}

/// Gives a descriptor a high number if one is free.
pub(crate) fn out_of_the_way(low: OwnedFd) -> OwnedFd {
    // SAFETY: This only duplicates a descriptor.
    match unsafe { libc::fcntl(low.as_raw_fd(), libc::F_DUPFD_CLOEXEC, OUT_OF_THE_WAY) } {
        // SAFETY: The descriptor is new, so nothing else owns it.
        high @ 0.. => unsafe { OwnedFd::from_raw_fd(high) },
        _ => low,
    }
}

impl Link {
    /// Maps a page with slots for at least `threads` threads.
    pub(crate) fn new(device: Device, threads: u32) -> io::Result<Self> {
        let device = out_of_the_way(device.into()).into();
        Ok(Self {
            identity: identify(&device),
            page: Page::map(device, threads)?,
        })
    }

    fn is_intact(&self) -> bool {
        self.identity.is_some() && identify(self.page.device()) == self.identity
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.page.is_inherited()
    }

    /// The calling thread's slot, unless none is free or the descriptor is lost.
    pub(crate) fn claim_slot(&self) -> Option<Slot<'_>> {
        self.is_intact().then(|| self.page.claim_slot().ok())?
    }

    /// States that the process can adapt up to `threads` threads, or with 0 that it cannot.
    pub(crate) fn set_hints(&self, threads: u32) {
        self.page.set_max_threads(threads);
        self.page.set_malleable(threads != 0);
    }

    #[inline]
    pub(crate) fn wants_efficiency(&self) -> bool {
        self.page.wants_efficiency()
    }

    pub(crate) fn set_efficiency(&self, efficiency: Option<Efficiency>) {
        let (millionths, threads) =
            efficiency.map_or((0, 0), |it| (it.value.of(1_000_000), it.threads));
        self.page.set_efficiency_threads(threads);
        self.page.set_efficiency(millionths as f64 / 1e6);
    }

    pub(crate) fn heartbeat(&self) {
        self.page.heartbeat();
    }

    pub(crate) fn notify(&self) {
        // After a failure the plugin still sees the hints at its next period.
        let _ = if self.is_intact() {
            self.page.device().notify()
        } else {
            Device::open().and_then(|device| device.notify())
        };
    }

    /// Returns when the target may have changed, or once `timeout` has passed.
    pub(crate) fn wait(&self, timeout: Duration) {
        let mut request = libc::pollfd {
            fd: self.page.device().as_fd().as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        };
        let mut poll = || {
            // SAFETY: `request` is one valid `pollfd`.
            unsafe { libc::poll(&mut request, 1, timeout.as_millis() as i32 + 1) }
        };
        let working = self.is_intact()
            && match poll() {
                0 => true,
                // The number may have been reused during the poll: never read the program's file.
                1 => self.is_intact() && self.page.wait(Some(Duration::ZERO)).is_ok(),
                _ => false,
            };
        if !working {
            thread::sleep(timeout.min(FALLBACK_PERIOD));
        }
    }

    /// Closes the descriptor in a forked child, where it would only pin the module.
    ///
    /// # Safety
    ///
    /// The link must never be dropped.
    pub(crate) unsafe fn abandon(&self) {
        if self.is_intact() {
            // SAFETY: It is not closed again, and every other use checks `is_intact` first.
            unsafe { libc::close(self.page.device().as_fd().as_raw_fd()) };
        }
    }
}

fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for writes.
    unnoticed(|| unsafe { libc::clock_gettime(clock, &mut time) });
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The monotonic clock.
pub(crate) fn now() -> Duration {
    read_clock(libc::CLOCK_MONOTONIC)
}

/// The same as of the last tick, which takes no system call on any machine.
pub(crate) fn last_tick() -> Duration {
    read_clock(libc::CLOCK_MONOTONIC_COARSE)
}

impl Host for Link {
    #[inline]
    fn target(&self) -> u32 {
        self.page.thread_target().map_or(u32::MAX, u32::from)
    }

    fn now(&self) -> Duration {
        now()
    }

    fn cpu_time(&self) -> Duration {
        read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
    }
}
