// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The serial experiment: a copy of the process runs a region on one thread, beside the real team.
//!
//! The copy is a child that `wait` does not see and whose end sends no signal. Before it runs any
//! of the program's code, [`sandbox`] cuts it off from everything outside itself.

mod filter;
mod mappings;
mod memory;
mod sandbox;

use super::counters::Counts;
use crate::{process::Process, signals::without_signals};
use corral::sys;
use std::{
    io, mem,
    ptr::{self, NonNull},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    thread,
    time::Duration,
};

const POLL_PERIOD: Duration = Duration::from_micros(200);
/// How long the copy may take to enter its sandbox, and to report after the team has ended.
const START_TIMEOUT: Duration = Duration::from_millis(500);
const REPORT_TIMEOUT: Duration = Duration::from_millis(10);

/// The only memory that the copy shares with the process.
struct Report {
    is_sandboxed: AtomicBool,
    instructions: AtomicU64,
    cycles: AtomicU64,
}

/// # Invariants
///
/// `report` is a shared mapping that this value owns.
pub(super) struct Experiment {
    report: NonNull<Report>,
    /// 0 until there is a copy.
    pid: libc::pid_t,
}

impl Experiment {
    /// Returns once the copy holds none of the program's files.
    pub(super) fn start(serially: &dyn Fn()) -> Option<Self> {
        memory::can_afford_copy().then_some(())?;
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
        let report = sys::map(size_of::<Report>(), flags, -1).ok()?.cast();
        // INVARIANT: The report has just been mapped, and zeroes are a valid one.
        let mut this = Self { report, pid: 0 };
        // SAFETY: `getpid` has no requirements.
        let parent = unsafe { libc::getpid() };
        this.pid = without_signals(|| {
            // With no flags there is no signal at its end. `fork` would also run the program's
            // handlers, so the C library's locks may be held in the copy, which then just ends.
            // SAFETY: The copy has its own memory, and never returns from here.
            let pid = unsafe { libc::syscall(libc::SYS_clone, 0usize, 0usize, 0, 0, 0) };
            if pid == 0 {
                Process::detach_copy();
                // SAFETY: This is the copy, in which the mapping lasts until the end.
                unsafe { sandbox::run(parent, this.report.as_ref(), serially) }
            }
            pid as libc::pid_t
        });
        let is_sandboxed = |this: &Self| this.report().is_sandboxed.load(SeqCst);
        (this.pid > 0 && this.wait_until(is_sandboxed, START_TIMEOUT)).then_some(this)
    }

    fn report(&self) -> &Report {
        // SAFETY: By the invariant, `report` is mapped for as long as `self` lives.
        unsafe { self.report.as_ref() }
    }

    /// Whether the copy has ended; `None` if it is not a child of the caller, whose program may
    /// have forked or reaped it. The id may then be another process's.
    fn has_ended(&self) -> Option<bool> {
        let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WCLONE;
        // SAFETY: All zeroes are a valid `siginfo_t`, which `waitid` may fill.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            let found = libc::waitid(libc::P_PID, self.pid as u32, &mut info, flags) == 0;
            found.then(|| info.si_pid() != 0)
        }
    }

    fn wait_until(&self, condition: impl Fn(&Self) -> bool, timeout: Duration) -> bool {
        let deadline = sys::now() + timeout;
        while !condition(self) && self.has_ended() == Some(false) && sys::now() < deadline {
            thread::sleep(POLL_PERIOD);
        }
        condition(self)
    }

    fn counts(&self) -> Counts {
        Counts {
            instructions: self.report().instructions.load(SeqCst),
            cycles: self.report().cycles.load(SeqCst),
        }
    }

    /// Ends the copy, and returns what it has counted.
    pub(super) fn finish(mut self) -> Option<Counts> {
        let has_counted = self.wait_until(|this| this.counts().cycles != 0, REPORT_TIMEOUT);
        self.end_copy();
        has_counted.then(|| self.counts())
    }

    fn end_copy(&mut self) {
        if self.pid > 0 && self.has_ended().is_some() {
            // SAFETY: The id is that of a child that has not been reaped.
            unsafe {
                libc::kill(self.pid, libc::SIGKILL);
                while libc::waitpid(self.pid, ptr::null_mut(), libc::__WCLONE) < 0
                    && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
                {
                }
            }
        }
        self.pid = 0;
    }
}

impl Drop for Experiment {
    fn drop(&mut self) {
        self.end_copy();
        // SAFETY: This value owns the mapping, and does not use it again.
        unsafe { libc::munmap(self.report.as_ptr().cast(), size_of::<Report>()) };
    }
}
