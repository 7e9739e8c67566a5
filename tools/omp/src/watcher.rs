// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The thread that waits for the kernel.
//!
//! A parked thread cannot wait for both its team and the device, short of a second descriptor
//! that the program could close. So it sleeps on a futex, and this thread polls.

use crate::{
    claim::Evidence, efficiency::Reporter, parking::Host, process::Process, seccomp,
    signals::without_signals,
};
use corral::{unnoticed, Retry};
use std::{
    ffi::c_void,
    io, ptr,
    sync::atomic::{AtomicI32, AtomicU8, Ordering::SeqCst},
    thread,
    time::Duration,
};

const SAMPLE_PERIOD: Duration = Duration::from_millis(250);

/// The thread ends after this many samples with no team.
const IDLE_SAMPLES: u32 = 4;

/// How often, and how many times, [`Watcher::stop`] looks whether the kernel has removed the thread.
const EXIT_POLL: Duration = Duration::from_micros(100);
const MAX_EXIT_POLLS: u32 = 10_000;

/// Any thread may go from the first state to the second, and the watcher may go back. Whoever goes
/// on to the third waits for `leaving`, and then returns to the first.
const IDLE: u8 = 0;
const RUNNING: u8 = 1;
const STOPPING: u8 = 2;

/// Stands for the id of a thread that could not be made.
const NO_THREAD: libc::pid_t = -1;

#[derive(Default)]
pub(crate) struct Watcher {
    state: AtomicU8,
    /// The id of a thread that has seen `STOPPING`, or 0.
    leaving: AtomicI32,
    /// Until a try succeeds, parked threads see a new target when their sleep times out.
    spawning: Retry,
}

impl Watcher {
    #[inline]
    pub(crate) fn ensure_running(&self, process: &'static Process) {
        if self.state.load(SeqCst) == IDLE && !process.gate.host.is_inherited() {
            self.spawning.run(|| unnoticed(|| self.start(process)));
        }
    }

    fn change(&self, from: u8, to: u8) -> bool {
        self.state
            .compare_exchange(from, to, SeqCst, SeqCst)
            .is_ok()
    }

    #[cold]
    fn start(&self, process: &'static Process) -> io::Result<()> {
        if !seccomp::allows_calls() || !self.change(IDLE, RUNNING) {
            return Ok(());
        }
        spawn(process).inspect_err(|_| _ = self.leave(NO_THREAD))
    }

    /// Returns once the thread is out of the process, which may then call `unshare`.
    pub(crate) fn stop(&self, process: &Process) {
        if !self.change(RUNNING, STOPPING) {
            while self.state.load(SeqCst) == STOPPING {
                thread::sleep(EXIT_POLL);
            }
            return;
        }
        process.gate.host.interrupt();
        while self.leaving.load(SeqCst) == 0 {
            thread::sleep(EXIT_POLL);
        }
        // `pthread_join` would return a moment too early.
        let tid = self.leaving.swap(0, SeqCst);
        for _ in 0..MAX_EXIT_POLLS {
            // SAFETY: Signal 0 is not sent.
            if unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), tid, 0) } != 0 {
                break;
            }
            thread::sleep(EXIT_POLL);
        }
        self.state.store(IDLE, SeqCst);
    }

    /// Whether the thread must end as soon as it can.
    pub(crate) fn must_end(&self) -> bool {
        self.state.load(SeqCst) == STOPPING || seccomp::has_own_filter()
    }

    /// Gives up the state `RUNNING`. Returns false if another thread is waiting for that.
    fn leave(&self, tid: libc::pid_t) -> bool {
        let is_voluntary = self.change(RUNNING, IDLE);
        if !is_voluntary {
            self.leaving.store(tid, SeqCst);
        }
        is_voluntary
    }

    /// Returns false if a team started just now and relies on this thread.
    fn retire(&self, process: &Process, tid: libc::pid_t) -> bool {
        let is_needed = || process.threads() != 0 && !seccomp::has_own_filter();
        !(self.leave(tid) && is_needed() && self.change(IDLE, RUNNING))
    }
}

/// `std::thread` would take the dynamic loader's lock, which the master of a team holds if the
/// region runs in a library's constructor.
fn spawn(process: &'static Process) -> io::Result<()> {
    extern "C" fn start(process: *mut c_void) -> *mut c_void {
        // SAFETY: The name is a C string of less than 16 bytes, and `spawn` passes a
        // `&'static Process`.
        let (process, tid): (&Process, _) = unsafe {
            libc::prctl(libc::PR_SET_NAME, c"corral-watch".as_ptr());
            (&*process.cast(), libc::gettid())
        };
        loop {
            watch(process);
            if process.watcher.retire(process, tid) {
                return ptr::null_mut();
            }
        }
    }

    let argument = ptr::from_ref(process).cast_mut().cast();
    let mut thread = 0;
    // SAFETY: `start` gets what it expects.
    let error = without_signals(|| unsafe {
        libc::pthread_create(&mut thread, ptr::null(), start, argument)
    });
    if error != 0 {
        return Err(io::Error::from_raw_os_error(error));
    }
    // SAFETY: The thread is new.
    unsafe { libc::pthread_detach(thread) };
    Ok(())
}

/// Returns when the process has been idle for a while, or the thread must end.
fn watch(process: &Process) {
    let (gate, link) = (&process.gate, &process.gate.host);
    let mut evidence = Evidence::default();
    let mut reporter = Reporter::new(process);
    let (mut idle_samples, mut last_permits) = (0, 0);
    // After a long serial phase, the plugin may have taken the process for silent.
    link.heartbeat();
    link.notify();
    while idle_samples < IDLE_SAMPLES && !process.watcher.must_end() {
        process.review_affinity();
        process.waiting.review(process);
        let next_sample = link.now() + SAMPLE_PERIOD;
        while let Some(left) = next_sample.checked_sub(link.now()) {
            link.wait(left);
            if process.watcher.must_end() {
                return;
            }
            process.waiting.review(process);
            gate.review();
            reporter.review();
        }
        link.heartbeat();
        reporter.report();
        // A loop that is under way follows its target if it keeps to it, or is getting closer.
        let permits = gate.permits();
        let follows = permits != 0 && (!gate.is_crowded() || permits < last_permits);
        last_permits = permits;
        let (threads, adapted) = (process.threads(), process.take_adapted() || follows);
        if let Some(claim) = evidence.sample(threads, adapted) {
            process.lower_claim(claim);
        }
        let idle = threads == 0 && !adapted;
        idle_samples = if idle { idle_samples + 1 } else { 0 };
    }
}
