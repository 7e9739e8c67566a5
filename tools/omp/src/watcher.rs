// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The thread that waits for the kernel.
//!
//! A parked thread cannot wait for both its team and the device, short of a second descriptor
//! that the program could close. So it sleeps on a futex, and this thread polls.

use crate::{
    claim::ClaimWindow, efficiency::Reporter, parking::Host, process::Process, seccomp,
    signals::without_signals,
};
use corral::{sys::preserve_errno, Retry};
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

/// How often, and how many times, [`Watcher::stop`] checks whether the kernel has removed the
/// thread.
const EXIT_POLL: Duration = Duration::from_micros(100);
const MAX_EXIT_POLLS: u32 = 10_000;

/// Any thread may go from `IDLE` to `RUNNING`, and the watcher may go back. A thread that sets
/// `STOPPING` waits for `leaving`, and then sets `IDLE`.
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
        if self.state.load(SeqCst) == IDLE && !process.device().is_inherited() {
            self.spawning.run(|| preserve_errno(|| self.start(process)));
        }
    }

    fn transition(&self, from: u8, to: u8) -> bool {
        let exchanged = self.state.compare_exchange(from, to, SeqCst, SeqCst);
        exchanged.is_ok()
    }

    #[cold]
    fn start(&self, process: &'static Process) -> io::Result<()> {
        if !seccomp::allows_calls() || !self.transition(IDLE, RUNNING) {
            return Ok(());
        }
        spawn(process).inspect_err(|_| _ = self.leave(NO_THREAD))
    }

    /// Returns once the thread is out of the process, which may then call `unshare`.
    pub(crate) fn stop(&self, process: &Process) {
        if !self.transition(RUNNING, STOPPING) {
            while self.state.load(SeqCst) == STOPPING {
                thread::sleep(EXIT_POLL);
            }
            return;
        }
        process.device().interrupt();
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
        let is_voluntary = self.transition(RUNNING, IDLE);
        if !is_voluntary {
            self.leaving.store(tid, SeqCst);
        }
        is_voluntary
    }

    /// Returns false if a team started just now and relies on this thread.
    fn retire(&self, process: &Process, tid: libc::pid_t) -> bool {
        let is_needed = || process.threads() != 0 && !seccomp::has_own_filter();
        !(self.leave(tid) && is_needed() && self.transition(IDLE, RUNNING))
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
    let (semaphore, device) = (&process.semaphore, process.device());
    let mut window = ClaimWindow::default();
    let mut reporter = Reporter::new(process);
    let (mut idle_samples, mut last_permits) = (0, 0);
    // After a long serial phase, the plugin may have taken the process for silent.
    device.mapped().heartbeat();
    device.notify();
    while idle_samples < IDLE_SAMPLES && !process.watcher.must_end() {
        process.review_affinity();
        process.wait_policy.review(process);
        let next_sample = device.now() + SAMPLE_PERIOD;
        while let Some(left) = next_sample.checked_sub(device.now()) {
            device.wait(left);
            if process.watcher.must_end() {
                return;
            }
            process.wait_policy.review(process);
            semaphore.wake_if_free();
            reporter.check_target();
        }
        device.mapped().heartbeat();
        reporter.report();
        // A loop that is under way follows its target if it keeps to it, or is getting closer.
        let permits = semaphore.permits();
        let follows = permits != 0 && (!semaphore.is_oversubscribed() || permits < last_permits);
        last_permits = permits;
        let (threads, adapted) = (process.threads(), process.take_adapted() || follows);
        if let Some(claim) = window.sample(threads, adapted) {
            process.lower_claim(claim);
        }
        let idle = threads == 0 && !adapted;
        idle_samples = if idle { idle_samples + 1 } else { 0 };
    }
}
