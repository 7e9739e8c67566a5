// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The code that the copy runs. Another thread may have held any lock, so nothing here allocates.

use super::{filter, mappings, Report};
use crate::efficiency::counters::{Counters, Counts};
use corral::sys;
use libc::{c_int, pid_t};
use std::{
    mem, ptr,
    sync::atomic::{AtomicI32, AtomicPtr, AtomicU32, Ordering::SeqCst},
};

/// The copy reports this often, since it may be killed at any time.
const REPORT_PERIOD_US: libc::suseconds_t = 2_000;
/// The copy exits after this many reports, which also bounds the memory that it can dirty.
const MAX_REPORTS: u32 = 125;

const SIGNAL_STACK_BYTES: usize = 128 << 10;

/// The alarm, a forbidden system call, and the faults. All others stay blocked.
const SIGNALS: [c_int; 7] = [
    libc::SIGALRM,
    libc::SIGSYS,
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
];

static REPORT: AtomicPtr<Report> = AtomicPtr::new(ptr::null_mut());
static LEADER: AtomicI32 = AtomicI32::new(-1);
static REPORTS: AtomicU32 = AtomicU32::new(0);

/// Runs `serially` if the process can be sandboxed, and exits.
///
/// # Safety
///
/// The caller must be a new child of `parent` with all signals blocked, whose memory and files
/// nobody needs any more. `report` must stay mapped.
pub(super) unsafe fn run(parent: pid_t, report: &Report, serially: &dyn Fn()) -> ! {
    REPORT.store(ptr::from_ref(report).cast_mut(), SeqCst);
    // SAFETY: `enter` has the same requirements as this function.
    if unsafe { enter(parent, report) }.is_some() {
        report.is_sandboxed.store(true, SeqCst);
        serially();
        publish();
    }
    exit()
}

fn succeeded(result: impl Into<i64>) -> Option<()> {
    (result.into() >= 0).then_some(())
}

/// # Safety
///
/// As for [`run`].
unsafe fn enter(parent: pid_t, report: &Report) -> Option<()> {
    // SAFETY: These change only the calling process, and every pointer is to a C string.
    unsafe {
        succeeded(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize))?;
        (libc::getppid() == parent).then_some(())?;
        // A pipe or a lock would stay open for as long as the copy had it.
        succeeded(libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0))?;
        libc::prctl(libc::PR_SET_NAME, c"corral-serial".as_ptr());
        // If memory runs out, the kernel should kill the copy first.
        let score = libc::open(c"/proc/self/oom_score_adj".as_ptr(), libc::O_WRONLY);
        libc::write(score, c"1000".as_ptr().cast(), 4);
        libc::close(score);
        mappings::protect(ptr::from_ref(report) as usize)?;
        install_handlers()?;
    }
    let counters = Counters::open().ok()?;
    let leader = counters.leader();
    mem::forget(counters);
    LEADER.store(leader, SeqCst);
    // SAFETY: As above. The process leaves no core dump.
    succeeded(unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0usize) })?;
    start_alarm()?;
    filter::install(leader)
}

/// Replaces the program's handlers.
///
/// # Safety
///
/// The program must have no further use for its handlers.
unsafe fn install_handlers() -> Option<()> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: All zeroes are a valid action, and each set is filled before it is read. The stack
    // is a new mapping, and the handler is async-signal-safe.
    unsafe {
        let stack = libc::stack_t {
            ss_sp: sys::map(SIGNAL_STACK_BYTES, flags, -1).ok()?.as_ptr(),
            ss_flags: 0,
            ss_size: SIGNAL_STACK_BYTES,
        };
        succeeded(libc::sigaltstack(&stack, ptr::null_mut()))?;
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_signal as usize;
        action.sa_flags = libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigfillset(&mut action.sa_mask);
        let mut blocked = action.sa_mask;
        for signal in SIGNALS {
            succeeded(libc::sigaction(signal, &action, ptr::null_mut()))?;
            libc::sigdelset(&mut blocked, signal);
        }
        let result = libc::sigprocmask(libc::SIG_SETMASK, &blocked, ptr::null_mut());
        succeeded(result)
    }
}

fn start_alarm() -> Option<()> {
    let period = libc::timeval {
        tv_sec: 0,
        tv_usec: REPORT_PERIOD_US,
    };
    let timer = libc::itimerval {
        it_interval: period,
        it_value: period,
    };
    // SAFETY: `timer` outlives the call.
    succeeded(unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, 0usize) })
}

extern "C" fn on_signal(signal: c_int) {
    publish();
    if signal != libc::SIGALRM || REPORTS.fetch_add(1, SeqCst) >= MAX_REPORTS {
        exit();
    }
}

fn publish() {
    // SAFETY: `run` has stored a report that stays mapped.
    let report = unsafe { &*REPORT.load(SeqCst) };
    if let Some(counts) = Counts::read(LEADER.load(SeqCst)) {
        report.instructions.store(counts.instructions, SeqCst);
        report.cycles.store(counts.cycles, SeqCst);
    }
}

fn exit() -> ! {
    // SAFETY: `_exit` runs none of the program's code.
    unsafe { libc::_exit(0) }
}
