// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The user-space side of `/dev/corral`.
//!
//! A runtime maps a [`Page`], states what it can do, and follows the thread target:
//!
//! ```no_run
//! # fn resize_pool(_: u32) {}
//! let page = corral::Page::open(0)?;
//! page.set_max_threads(16);
//! page.set_malleable(true);
//! page.device().notify()?;
//! loop {
//!     resize_pool(page.thread_target().map_or(16, u32::from));
//!     page.wait(None)?;
//! }
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Without the module, opening fails with [`std::io::ErrorKind::NotFound`]. C programs use
//! `include/corral.h`. `Documentation/runtimes/libcorral.rst` describes the protocol.

#![warn(missing_docs)]

pub mod aid;
mod announce;
mod application;
mod capi;
mod cpu_set;
mod demand;
mod details;
mod device;
mod guarded;
mod lines;
mod mapping;
mod nest;
pub mod omp;
mod page;
mod retry;
mod slot;
mod unnoticed;

pub use announce::Announcement;
pub use application::{Allotment, Application, Origin};
pub use cpu_set::CpuSet;
pub use demand::{Answer, Deadline};
pub use details::{Cache, Details, Move};
pub use device::Device;
pub use page::Page;
pub use slot::{Beacon, CoreType, Reuse, Slot};
#[doc(hidden)]
pub use {
    guarded::{out_of_the_way, Guarded},
    lines::each_line,
    retry::Retry,
    unnoticed::unnoticed,
};

use std::{io, time::Duration};

/// Turns the C library's "negative and `errno`" into a `Result`.
fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}

/// Reads a clock through the C library, which a test can stand in for.
#[doc(hidden)]
pub fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for writes.
    unnoticed(|| unsafe { libc::clock_gettime(clock, &mut time) });
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
