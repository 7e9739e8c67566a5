// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The thread that waits for the kernel.
//!
//! A parked thread cannot wait for both its team and the device, short of a second descriptor
//! that the program could close. So it sleeps on a futex, and this thread polls.

use crate::{
    claim::Evidence, efficiency::Reporter, parking::Host, process::Process,
    signals::without_signals,
};
use corral::unnoticed;
use std::{
    ffi::c_void,
    ptr,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

const SAMPLE_PERIOD: Duration = Duration::from_millis(250);

/// The thread ends after this many samples with no team, or it would keep a process alive whose
/// own threads have all called `pthread_exit`.
const IDLE_SAMPLES: u32 = 4;

#[derive(Default)]
pub(crate) struct Watcher {
    running: AtomicBool,
}

impl Watcher {
    #[inline]
    pub(crate) fn ensure_running(&self, process: &'static Process) {
        // If the thread cannot be made, this is not tried again: parked threads then see a new
        // target when their sleep times out.
        if !self.running.load(SeqCst) && !self.running.swap(true, SeqCst) {
            unnoticed(|| spawn(process));
        }
    }

    /// Returns false if a team started just now and relies on this thread.
    fn retire(&self, process: &Process) -> bool {
        self.running.store(false, SeqCst);
        process.threads() == 0 || self.running.swap(true, SeqCst)
    }
}

/// `std::thread` would take the dynamic loader's lock, which the master of a team holds if the
/// region runs in a library's constructor.
#[cold]
fn spawn(process: &'static Process) {
    extern "C" fn start(process: *mut c_void) -> *mut c_void {
        // SAFETY: The name is a C string of less than 16 bytes.
        unsafe { libc::prctl(libc::PR_SET_NAME, c"corral-watch".as_ptr()) };
        // SAFETY: `spawn` passes a `&'static Process`.
        watch(unsafe { &*process.cast() });
        ptr::null_mut()
    }

    if process.gate.host.is_inherited() {
        return;
    }
    let argument = ptr::from_ref(process).cast_mut().cast();
    let mut thread = 0;
    // SAFETY: `start` gets what it expects, and only a new thread is detached.
    without_signals(|| unsafe {
        if libc::pthread_create(&mut thread, ptr::null(), start, argument) == 0 {
            libc::pthread_detach(thread);
        }
    });
}

fn watch(process: &Process) {
    let link = &process.gate.host;
    let mut evidence = Evidence::default();
    let mut reporter = Reporter::new(process);
    let mut idle_samples = 0;
    // After a long serial phase, the plugin may have taken the process for silent.
    link.heartbeat();
    link.notify();
    while idle_samples < IDLE_SAMPLES || !process.watcher.retire(process) {
        let next_sample = link.now() + SAMPLE_PERIOD;
        while let Some(left) = next_sample.checked_sub(link.now()) {
            link.wait(left);
            process.gate.review();
            reporter.review();
        }
        link.heartbeat();
        reporter.report();
        let (threads, adapted) = (process.threads(), process.take_adapted());
        if let Some(claim) = evidence.sample(threads, adapted) {
            process.lower_claim(claim);
        }
        let idle = threads == 0 && !adapted;
        idle_samples = if idle { idle_samples + 1 } else { 0 };
    }
}
