// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the kernel reports about an application.

use crate::CpuSet;
use corral_uapi::{self as uapi, corral_application};
use std::{ffi::OsString, num::NonZeroU32, os::unix::ffi::OsStringExt};

/// How an application came to be managed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A process was attached.
    Pid,
    /// A cgroup rule matched.
    Cgroup,
    /// `scope` is `all`.
    Scope,
    /// The module is newer than this library.
    Unknown,
}

/// A snapshot of one managed application.
#[derive(Clone, Debug)]
pub struct Application {
    /// Identifies the application while the module is loaded.
    pub id: u64,
    /// A command or a cgroup path: any bytes, chosen by the application's user.
    pub name: OsString,
    /// How it came to be managed.
    pub origin: Origin,
    /// Its first process, in the caller's namespace. A cgroup has none.
    pub pid: Option<NonZeroU32>,
    /// Its threads.
    pub threads: u32,
    /// Its runnable threads, counted only while a plugin asks for activity.
    pub runnable: u32,
    /// Whether `runnable` is counted.
    pub counts_runnable: bool,
    /// One of its processes has mapped a page.
    pub has_runtime: bool,
    /// One of its processes follows the thread target.
    pub malleable: bool,
    /// Its rule makes it a borrower, or it is malleable.
    pub is_borrower: bool,
    /// Its threads leave a CPU whenever a lender needs that.
    pub yields: bool,
    /// Its threads are kept on `cpus`.
    pub confined: bool,
    /// The CPUs that the plan gives it or reserves for it.
    pub cpus: CpuSet,
    /// The threads it should run, if there is a limit.
    pub thread_target: Option<NonZeroU32>,
    /// Its limits on the first cache that has any for it.
    pub allotment: Option<Allotment>,
}

/// What an application may use of one last-level cache and the memory behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allotment {
    /// The id of the cache.
    pub cache: u32,
    /// A bit for each way that it may fill.
    pub mask: u32,
    /// The most bandwidth it may use, in MB/s.
    pub cap_mbps: Option<NonZeroU32>,
}

impl From<&corral_application> for Application {
    fn from(raw: &corral_application) -> Self {
        let name = raw.name.iter().copied().take_while(|&byte| byte != 0);
        Self {
            id: raw.id,
            name: OsString::from_vec(name.collect()),
            origin: match raw.origin {
                uapi::CORRAL_ORIGIN_PID => Origin::Pid,
                uapi::CORRAL_ORIGIN_CGROUP => Origin::Cgroup,
                uapi::CORRAL_ORIGIN_SCOPE => Origin::Scope,
                _ => Origin::Unknown,
            },
            pid: NonZeroU32::new(raw.pid),
            threads: raw.threads,
            runnable: raw.runnable,
            counts_runnable: raw.flags & uapi::CORRAL_APP_RUNNABLE != 0,
            has_runtime: raw.flags & uapi::CORRAL_APP_HAS_RUNTIME != 0,
            malleable: raw.flags & uapi::CORRAL_APP_MALLEABLE != 0,
            is_borrower: raw.flags & (uapi::CORRAL_APP_BORROWS | uapi::CORRAL_APP_MALLEABLE) != 0,
            yields: raw.flags & uapi::CORRAL_APP_YIELDS != 0,
            confined: raw.flags & uapi::CORRAL_APP_CONFINED != 0,
            cpus: raw.cpus.into(),
            thread_target: NonZeroU32::new(raw.thread_target),
            allotment: (raw.cache_mask != 0).then_some(Allotment {
                cache: raw.cache,
                mask: raw.cache_mask,
                cap_mbps: NonZeroU32::new(raw.cap_mbps),
            }),
        }
    }
}
