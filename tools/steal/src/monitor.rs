// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The thread `steal-overseer`, which ends each quantum and follows the kernel's thread target. It
//! sleeps while there is no work.

use crate::runtime::Runtime;
use corral::sys;
use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsFd, AsRawFd, FromRawFd},
    ptr,
    sync::{
        atomic::{AtomicBool, Ordering::SeqCst},
        Arc,
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

/// A pool or a server.
pub(crate) trait Monitored: Send + Sync + 'static {
    fn runtime(&self) -> &Runtime;
    /// The thread target has changed, or the answer to a demand.
    fn follow_page(&self);
    /// Returns the desire, or `None` if nothing has run.
    fn end_quantum(&self) -> Option<usize>;
    /// Work has come after a pause, which must not count as part of the quantum.
    fn begin_quantum(&self) {}
    fn has_work(&self) -> bool;
}

struct Waker {
    event: File,
    is_idle: AtomicBool,
    is_stopping: AtomicBool,
}

pub(crate) struct Monitor {
    waker: Arc<Waker>,
    thread: Option<JoinHandle<()>>,
}

impl Monitor {
    pub(crate) fn start(owner: Arc<impl Monitored>) -> io::Result<Self> {
        // SAFETY: `eventfd` has no requirements.
        let fd = sys::check(unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) })?;
        let waker = Arc::new(Waker {
            // SAFETY: The descriptor is new, so nothing else owns it.
            event: unsafe { File::from_raw_fd(fd) },
            is_idle: AtomicBool::new(true),
            is_stopping: AtomicBool::new(false),
        });
        let builder = thread::Builder::new().name("steal-overseer".into());
        let own = waker.clone();
        let thread = Some(builder.spawn(move || run(&*owner, &own))?);
        Ok(Self { waker, thread })
    }

    /// Call this after [`Monitored::has_work`] has become true.
    pub(crate) fn wake_if_idle(&self) {
        if self.waker.is_idle.load(SeqCst) && self.waker.is_idle.swap(false, SeqCst) {
            self.waker.wake();
        }
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.waker.is_stopping.store(true, SeqCst);
        self.waker.wake();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Waker {
    fn wake(&self) {
        // The write fails only if the counter is full, and then the monitor wakes anyway.
        let _ = (&self.event).write(&1u64.to_ne_bytes());
    }

    /// Sleeps until a wake-up, a change of the page or `timeout`. Returns whether the page changed.
    fn wait(&self, page: Option<&corral::Page>, timeout: Option<Duration>) -> bool {
        let device = page.map_or(-1, |page| page.device().as_fd().as_raw_fd());
        let mut fds = [self.event.as_raw_fd(), device].map(sys::readable);
        let timeout = timeout.map(sys::timespec);
        let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: `fds` has two entries, and `timeout` is null or valid.
        unsafe { libc::ppoll(fds.as_mut_ptr(), 2, timeout, ptr::null()) };
        if fds[0].revents != 0 {
            let _ = (&self.event).read(&mut [0; 8]);
        }
        page.is_some_and(|page| fds[1].revents != 0 && page.wait(Some(Duration::ZERO)).is_ok())
    }
}

/// Asks for the shortest time slice, with which this thread preempts a busy worker when it wakes.
/// It gets no more CPU time for that. Kernels before 6.12 ignore the request.
///
/// Returns whether to ask again later: a `SCHED_IDLE` thread cannot ask, and a borrower has that
/// policy only while there is a lender.
pub(crate) fn request_short_slice() -> bool {
    const SLICE_NS: u64 = 100_000;
    let size = size_of::<libc::sched_attr>();
    // SAFETY: `sched_attr` holds only integers, so zeroes are valid.
    let mut attr: libc::sched_attr = unsafe { std::mem::zeroed() };
    // SAFETY: `attr` has `size` bytes.
    let result = unsafe { libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attr, size, 0) };
    // The flag keeps new workers from inheriting the slice. It would also reset a negative nice.
    if result == 0 && attr.sched_policy == libc::SCHED_OTHER as u32 && attr.sched_nice >= 0 {
        (attr.sched_runtime, attr.sched_flags) = (SLICE_NS, libc::SCHED_FLAG_RESET_ON_FORK as u64);
        // SAFETY: The kernel has written the size into `attr`, and only reads that much.
        unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw mut attr, 0) };
    }
    attr.sched_policy == libc::SCHED_IDLE as u32
}

fn run(owner: &impl Monitored, waker: &Waker) {
    let mut needs_slice = true;
    let runtime = owner.runtime();
    let (page, quantum) = (runtime.page.as_ref(), runtime.settings.quantum);
    let (mut due, mut last_desire) = (None::<Instant>, 1);
    while !waker.is_stopping.load(SeqCst) {
        needs_slice = needs_slice && request_short_slice();
        let timeout = due.map(|due| due.saturating_duration_since(Instant::now()));
        if waker.wait(page, timeout) {
            owner.follow_page();
        }
        if due.is_none() && !waker.is_idle.load(SeqCst) {
            owner.begin_quantum();
            due = Some(Instant::now() + quantum);
        }
        if due.is_none_or(|due| Instant::now() < due) {
            continue;
        }
        let desire = owner.end_quantum();
        due = Some(Instant::now() + quantum);
        if desire.is_none() {
            // Set before the check, so that work which comes in between wakes the monitor.
            waker.is_idle.store(true, SeqCst);
            if owner.has_work() {
                waker.is_idle.store(false, SeqCst);
            } else {
                due = None;
            }
        }
        if let Some(page) = page {
            let desire = desire.unwrap_or(1);
            page.heartbeat();
            if std::mem::replace(&mut last_desire, desire) != desire {
                page.set_desire(desire as u32);
                runtime.notify();
            }
        }
    }
}
