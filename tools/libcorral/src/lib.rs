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
#[doc(hidden)]
pub mod sys;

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
    guarded::{move_to_high_fd, Guarded},
    lines::each_line,
    nest::Knee,
    retry::Retry,
};

fn nanoseconds(duration: std::time::Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
