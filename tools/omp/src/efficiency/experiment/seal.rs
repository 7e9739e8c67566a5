// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The life of the copy. Another thread may have held any lock, so nothing here allocates.

use super::{filter, mappings, Report};
use crate::efficiency::counters::{Counters, Counts};
use libc::{c_int, pid_t};
use std::{
    mem, ptr,
    sync::atomic::{AtomicI32, AtomicPtr, AtomicU32, Ordering::SeqCst},
};

/// The copy reports this often, since it may be killed at any time.
const REPORT_US: libc::suseconds_t = 2_000;
/// It ends after this many reports, which also bounds the memory that it can copy.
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

/// Runs `serially` if the process can be sealed, and exits.
///
/// # Safety
///
/// The caller must be a new child of `parent` with all signals blocked, whose memory and files
/// nobody needs any more. `report` must stay mapped.
pub(super) unsafe fn run(parent: pid_t, report: &Report, serially: &dyn Fn()) -> ! {
    REPORT.store(ptr::from_ref(report).cast_mut(), SeqCst);
    // SAFETY: The caller has given the process up.
    if unsafe { seal(parent, report) }.is_some() {
        report.is_sealed.store(true, SeqCst);
        serially();
        publish();
    }
    leave()
}

fn succeeded(result: impl Into<i64>) -> Option<()> {
    (result.into() >= 0).then_some(())
}

/// # Safety
///
/// As for [`run`].
unsafe fn seal(parent: pid_t, report: &Report) -> Option<()> {
    // SAFETY: These change only the calling process, and every pointer is to a C string.
    unsafe {
        succeeded(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize))?;
        (libc::getppid() == parent).then_some(())?;
        // A pipe or a lock would stay open for as long as the copy had it.
        succeeded(libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0))?;
        libc::prctl(libc::PR_SET_NAME, c"corral-serial".as_ptr());
        // If memory runs out, the copy goes first.
        let score = libc::open(c"/proc/self/oom_score_adj".as_ptr(), libc::O_WRONLY);
        libc::write(score, c"1000".as_ptr().cast(), 4);
        libc::close(score);
        mappings::protect(ptr::from_ref(report) as usize)?;
        take_signals()?;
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
/// The program must have no further use for them.
unsafe fn take_signals() -> Option<()> {
    let (access, kind) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    );
    // SAFETY: All zeroes are a valid action, and each set is filled before it is read. The stack
    // is a new mapping, and the handler is async-signal-safe.
    unsafe {
        let stack = libc::stack_t {
            ss_sp: libc::mmap(ptr::null_mut(), SIGNAL_STACK_BYTES, access, kind, -1, 0),
            ss_flags: 0,
            ss_size: SIGNAL_STACK_BYTES,
        };
        (stack.ss_sp != libc::MAP_FAILED).then_some(())?;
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
        succeeded(libc::sigprocmask(
            libc::SIG_SETMASK,
            &blocked,
            ptr::null_mut(),
        ))
    }
}

fn start_alarm() -> Option<()> {
    let period = libc::timeval {
        tv_sec: 0,
        tv_usec: REPORT_US,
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
        leave();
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

fn leave() -> ! {
    // SAFETY: `_exit` runs none of the program's code.
    unsafe { libc::_exit(0) }
}
