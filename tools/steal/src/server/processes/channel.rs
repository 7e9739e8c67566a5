// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The messages between a server and a container's process, and the socket that carries them.
//!
//! Both ends are the same build, so this format is not stable.

use crate::server::{meter::Report, ProgramError};
use crate::{runtime::MemoryLimits, Feedback, Preemption, Settings};
use serde::{de::DeserializeOwned, Deserialize, Serialize};
use std::{
    ffi::OsString,
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

/// This holds any output, and is within a socket's default buffer.
pub(super) const MAX_MESSAGE_BYTES: usize = 160 << 10;

/// A shared object, and the descriptor with which the server keeps it open.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct ProgramFile {
    pub(super) path: OsString,
    pub(super) fd: RawFd,
}

/// How many cores a job may use from now on. Each grant has a new serial number.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub(super) struct Grant {
    pub(super) cores: usize,
    pub(super) serial: u64,
}

/// The first message to a container, which it answers with [`Notice::Ready`].
#[derive(Deserialize, Serialize)]
pub(super) struct Setup {
    threads: usize,
    has_a_steal: bool,
    quantum: Duration,
    has_steal_boundary: bool,
    stack_bytes: usize,
}

impl Setup {
    pub(super) fn of(settings: &Settings) -> Self {
        Self {
            threads: settings.threads,
            has_a_steal: settings.feedback == Feedback::ASteal,
            quantum: settings.quantum,
            has_steal_boundary: settings.preemption == Preemption::StealBoundary,
            stack_bytes: settings.stack_bytes,
        }
    }

    pub(super) fn settings(&self) -> Settings {
        let mut settings = Settings::with_threads(self.threads);
        (settings.quantum, settings.stack_bytes) = (self.quantum, self.stack_bytes);
        if self.has_a_steal {
            settings.feedback = Feedback::ASteal;
        }
        if self.has_steal_boundary {
            settings.preemption = Preemption::StealBoundary;
        }
        settings
    }
}

/// From the server to a container.
#[derive(Deserialize, Serialize)]
pub(super) enum Order {
    /// Answered with [`Notice::Ready`].
    Load(ProgramFile),
    Run(ProgramFile, String, Grant),
    Allot(Grant),
    Limit(MemoryLimits),
}

/// From a container to the server.
#[derive(Deserialize, Serialize)]
pub(super) enum Notice {
    Ready(Result<(), String>),
    Status {
        /// That of the last grant that it has seen.
        serial: u64,
        /// The workers that hold a core. Those beyond the grant have yet to reach a boundary.
        running: usize,
        report: Report,
        has_new_forecast: bool,
    },
    Ended {
        /// The [`monotonic_time`] of the job's first instruction.
        began: Duration,
        report: Report,
        ending: Ending,
    },
}

#[derive(Deserialize, Serialize)]
pub(super) enum Ending {
    Returned(Result<String, ProgramError>),
    Panicked(String),
    NotLoaded(String),
}

/// The clock behind `Instant`, which cannot itself be sent to another process.
pub(super) fn monotonic_time() -> Duration {
    let mut now = corral::sys::timespec(Duration::ZERO);
    // SAFETY: `now` is valid for writes.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// One end of a socket that keeps messages whole, so that any thread may send.
pub(super) struct Channel {
    pub(super) fd: OwnedFd,
    was_reset: AtomicBool,
}

impl From<OwnedFd> for Channel {
    fn from(fd: OwnedFd) -> Self {
        let was_reset = AtomicBool::new(false);
        Self { fd, was_reset }
    }
}

impl Channel {
    pub(super) fn pair() -> io::Result<[Self; 2]> {
        let (mut fds, kind) = ([0; 2], libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC);
        // SAFETY: `fds` has room for two descriptors.
        corral::sys::check(unsafe { libc::socketpair(libc::AF_UNIX, kind, 0, fds.as_mut_ptr()) })?;
        // SAFETY: The descriptors are new, so nothing else owns them.
        Ok(fds.map(|fd| Self::from(unsafe { OwnedFd::from_raw_fd(fd) })))
    }

    pub(super) fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, 0)
    }

    /// Fails if the other end has left too many messages unread.
    pub(super) fn try_send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, libc::MSG_DONTWAIT)
    }

    fn send_with(&self, message: &impl Serialize, flags: i32) -> io::Result<()> {
        let (bytes, flags) = (serde_json::to_vec(message)?, flags | libc::MSG_NOSIGNAL);
        // SAFETY: `bytes` has that length.
        retry(|| unsafe {
            libc::send(
                self.fd.as_raw_fd(),
                bytes.as_ptr().cast(),
                bytes.len(),
                flags,
            )
        })?;
        Ok(())
    }

    /// Waits for a message. `buffer` is only for reuse. The end of the stream is an error.
    pub(super) fn receive<T: DeserializeOwned>(&self, buffer: &mut Vec<u8>) -> io::Result<T> {
        if buffer.is_empty() {
            *buffer = vec![0; MAX_MESSAGE_BYTES];
        }
        let (fd, room) = (self.fd.as_raw_fd(), buffer.len());
        let start = buffer.as_mut_ptr().cast();
        // SAFETY: `buffer` has that room.
        let receive = || retry(|| unsafe { libc::recv(fd, start, room, 0) });
        // An end that closes with unread messages gives this error once, before what it has sent.
        let length = receive().or_else(|error| match error.kind() {
            io::ErrorKind::ConnectionReset => {
                self.was_reset.store(true, Relaxed);
                receive()
            }
            _ => Err(error),
        })?;
        Ok(serde_json::from_slice(&buffer[..length])?)
    }

    /// Whether [`Self::receive`] has found that the other end closed without reading the last
    /// message that was sent to it.
    pub(super) fn was_reset(&self) -> bool {
        self.was_reset.load(Relaxed)
    }

    /// Whether [`Self::receive`] would return at once, after waiting up to `timeout` for that.
    pub(super) fn is_readable(&self, timeout: Duration) -> bool {
        let mut fd = corral::sys::readable(self.fd.as_raw_fd());
        let timeout = corral::sys::timespec(timeout);
        // SAFETY: `fd` is one valid entry, and `timeout` is valid.
        unsafe { libc::ppoll(&mut fd, 1, &timeout, std::ptr::null()) > 0 }
    }

    /// Ends the stream towards the other end.
    pub(super) fn finish(&self) {
        // SAFETY: `shutdown` has no requirements.
        unsafe { libc::shutdown(self.fd.as_raw_fd(), libc::SHUT_WR) };
    }
}

fn retry(mut call: impl FnMut() -> isize) -> io::Result<usize> {
    loop {
        match usize::try_from(call()).map_err(|_| io::Error::last_os_error()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
