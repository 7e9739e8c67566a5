// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The page and its device, held on behalf of a program that does not know of their descriptors.

use crate::{parking::Host, seccomp};
use corral::{move_to_high_fd, sys, Device, Guarded, Page, Slot};
use corral_algorithms::scaf::Efficiency;
use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
    thread,
    time::Duration,
};

/// How often the target is read once a descriptor is lost.
const FALLBACK_PERIOD: Duration = Duration::from_millis(20);

/// A page whose descriptors the program may close, and reuse for files of its own.
///
/// The mapping outlives its descriptor, so the target stays readable.
pub(crate) struct DeviceHandle {
    page: Guarded<Page>,
    /// A byte in this pipe ends a [`DeviceHandle::wait`].
    reader: Guarded<File>,
    writer: Guarded<File>,
}

fn pipe() -> io::Result<[Guarded<File>; 2]> {
    let mut ends = [0; 2];
    // SAFETY: `ends` has room for two descriptors.
    sys::check(unsafe { libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC | libc::O_NONBLOCK) })?;
    // SAFETY: The descriptors are new, so nothing else owns them.
    let ends = ends.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) });
    Ok(ends.map(|end| Guarded::new(move_to_high_fd(end).into())))
}

impl DeviceHandle {
    pub(crate) fn new(page: Guarded<Page>) -> io::Result<Self> {
        let [reader, writer] = pipe()?;
        Ok(Self {
            page,
            reader,
            writer,
        })
    }

    /// The page, for accesses to its memory, which need no descriptor.
    #[inline]
    pub(crate) fn mapped(&self) -> &Page {
        self.page.unchecked()
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.mapped().is_inherited()
    }

    /// The calling thread's slot, unless none is free or the descriptor cannot be used.
    pub(crate) fn claim_slot(&self) -> Option<Slot<'_>> {
        seccomp::allows_calls().then(|| self.page.get()?.claim_slot().ok())?
    }

    pub(crate) fn set_efficiency(&self, efficiency: Option<Efficiency>) {
        let parts = |Efficiency { value, threads }| (value.of(1_000_000), threads);
        let (millionths, threads) = efficiency.map_or((0, 0), parts);
        self.mapped().set_efficiency_threads(threads);
        self.mapped().set_efficiency(millionths as f64 / 1e6);
    }

    pub(crate) fn notify(&self) {
        if seccomp::allows_calls() {
            // After a failure the plugin still sees the hints at its next period.
            let _ = match self.page.get() {
                Some(page) => page.device().notify(),
                None => Device::open().and_then(|device| device.notify()),
            };
        }
    }

    /// Returns when the target may have changed, after [`Self::interrupt`], or after `timeout`.
    pub(crate) fn wait(&self, timeout: Duration) {
        if seccomp::allows_calls() && self.poll(timeout).is_none() && seccomp::allows_calls() {
            thread::sleep(timeout.min(FALLBACK_PERIOD));
        }
    }

    fn poll(&self, timeout: Duration) -> Option<()> {
        let files = [self.page.get()?.as_fd(), self.reader.get()?.as_fd()];
        let mut requests = files.map(|file| sys::readable(file.as_raw_fd()));
        // SAFETY: `requests` is two valid `pollfd`s.
        let ready = unsafe { libc::poll(requests.as_mut_ptr(), 2, timeout.as_millis() as i32 + 1) };
        (ready >= 0 && seccomp::allows_calls()).then_some(())?;
        // A number may have been reused during the poll: never read the program's file.
        if requests[0].revents != 0 {
            self.page.get()?.wait(Some(Duration::ZERO)).ok()?;
        }
        if requests[1].revents != 0 {
            self.reader.get()?.read_exact(&mut [0]).ok()?;
        }
        Some(())
    }

    /// Ends the current or the next [`Self::wait`]. The caller must be free to make system calls.
    pub(crate) fn interrupt(&self) {
        // Without a reader, the write would raise `SIGPIPE`.
        if let Some(mut writer) = self.reader.get().and(self.writer.get()) {
            // If that fails, the wait ends with its timeout.
            let _ = writer.write_all(&[0]);
        }
    }

    /// Closes the descriptors in a forked child, where they would only pin the module.
    ///
    /// # Safety
    ///
    /// The handle must never be dropped.
    pub(crate) unsafe fn close_inherited(&self) {
        if seccomp::allows_calls() {
            // SAFETY: The caller never drops them.
            unsafe {
                self.page.close();
                self.reader.close();
                self.writer.close();
            }
        }
    }
}

impl Host for DeviceHandle {
    #[inline]
    fn target(&self) -> u32 {
        self.mapped().thread_target().map_or(u32::MAX, u32::from)
    }

    fn now(&self) -> Duration {
        sys::now()
    }

    fn cpu_time(&self) -> Duration {
        sys::read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
    }
}
