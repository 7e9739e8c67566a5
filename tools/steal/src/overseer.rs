// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The thread that ends each quantum and listens to the kernel. It sleeps while there is no work.

use crate::runtime::Runtime;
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
pub(crate) trait Charge: Send + Sync + 'static {
    fn runtime(&self) -> &Runtime;
    /// The thread target has changed, or the answer to a demand.
    fn follow_page(&self);
    /// Returns the desire, or `None` if nothing has run.
    fn end_quantum(&self) -> Option<usize>;
    /// Work has come after a pause, which must not count as part of the quantum.
    fn begin_quantum(&self) {}
    fn has_work(&self) -> bool;
}

struct Bell {
    event: File,
    is_dormant: AtomicBool,
    is_dismissed: AtomicBool,
}

pub(crate) struct Overseer {
    bell: Arc<Bell>,
    thread: Option<JoinHandle<()>>,
}

impl Overseer {
    pub(crate) fn start(charge: Arc<impl Charge>) -> io::Result<Self> {
        // SAFETY: `eventfd` has no requirements.
        let fd = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        let bell = Arc::new(Bell {
            // SAFETY: The descriptor is new, so nothing else owns it.
            event: unsafe { File::from_raw_fd(fd) },
            is_dormant: AtomicBool::new(true),
            is_dismissed: AtomicBool::new(false),
        });
        let (builder, own) = (
            thread::Builder::new().name("steal-overseer".into()),
            bell.clone(),
        );
        let thread = Some(builder.spawn(move || oversee(&*charge, &own))?);
        Ok(Self { bell, thread })
    }

    /// Call this after [`Charge::has_work`] has become true.
    pub(crate) fn rouse(&self) {
        if self.bell.is_dormant.load(SeqCst) && self.bell.is_dormant.swap(false, SeqCst) {
            self.bell.ring();
        }
    }
}

impl Drop for Overseer {
    fn drop(&mut self) {
        self.bell.is_dismissed.store(true, SeqCst);
        self.bell.ring();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Bell {
    fn ring(&self) {
        // It fails only if it has been rung more often than can be counted.
        let _ = (&self.event).write(&1u64.to_ne_bytes());
    }

    /// Returns early if it is rung, or the page changes. Says whether the page did.
    fn wait(&self, page: Option<&corral::Page>, timeout: Option<Duration>) -> bool {
        let device = page.map_or(-1, |page| page.device().as_fd().as_raw_fd());
        let mut fds = [self.event.as_raw_fd(), device].map(|fd| libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        });
        let timeout = timeout.map(|it| libc::timespec {
            tv_sec: it.as_secs() as _,
            tv_nsec: it.subsec_nanos().into(),
        });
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
fn hasten() {
    const SLICE_NS: u64 = 100_000;
    let size = size_of::<libc::sched_attr>();
    // SAFETY: It is made of integers.
    let mut it: libc::sched_attr = unsafe { std::mem::zeroed() };
    // SAFETY: `it` has `size` bytes.
    let failed = unsafe { libc::syscall(libc::SYS_sched_getattr, 0, &raw mut it, size, 0) } != 0;
    // The flag keeps the slice from workers that this thread hires. It would also drop a priority.
    if !failed && it.sched_policy == libc::SCHED_OTHER as u32 && it.sched_nice >= 0 {
        (it.sched_runtime, it.sched_flags) = (SLICE_NS, libc::SCHED_FLAG_RESET_ON_FORK as u64);
        // SAFETY: The kernel has written the size into `it`, and only reads that much.
        unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw mut it, 0) };
    }
}

fn oversee(charge: &impl Charge, bell: &Bell) {
    hasten();
    let runtime = charge.runtime();
    let (page, quantum) = (runtime.page.as_ref(), runtime.settings.quantum);
    let (mut due, mut stated) = (None::<Instant>, 1);
    while !bell.is_dismissed.load(SeqCst) {
        if bell.wait(
            page,
            due.map(|it| it.saturating_duration_since(Instant::now())),
        ) {
            charge.follow_page();
        }
        if due.is_none() && !bell.is_dormant.load(SeqCst) {
            charge.begin_quantum();
            due = Some(Instant::now() + quantum);
        }
        if due.is_none_or(|it| Instant::now() < it) {
            continue;
        }
        let desire = charge.end_quantum();
        due = Some(Instant::now() + quantum);
        if desire.is_none() {
            // Set before the check, so that work which comes in between rings the bell.
            bell.is_dormant.store(true, SeqCst);
            match charge.has_work() {
                true => bell.is_dormant.store(false, SeqCst),
                false => due = None,
            }
        }
        if let Some(page) = page {
            let desire = desire.unwrap_or(1);
            page.heartbeat();
            if std::mem::replace(&mut stated, desire) != desire {
                page.set_desire(desire as u32);
                runtime.notify();
            }
        }
    }
}
