// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lets a shared object run its tasks on the workers of the server that loaded it.
//!
//! The object has its own copy of this library, which knows no worker of the server's. So the
//! server hands that copy a table of its own functions, and the copy forwards to those. A panic
//! cannot cross between two copies of the standard library, and is caught on its own side.

use crate::{
    group::Group,
    progress,
    task::{catch, discard, resume},
    worker::Worker,
};
use std::{ffi::c_void, sync::OnceLock, thread};

pub(crate) type Function = unsafe extern "C" fn(*mut c_void);

/// A function and its argument, which must be safe to run on any thread.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Call(pub(crate) Function, pub(crate) *mut c_void);

// SAFETY: A `Call` is made only of a function and an argument that may be used on any thread.
unsafe impl Send for Call {}

impl Call {
    /// # Safety
    ///
    /// The function must accept the argument, now.
    pub(crate) unsafe fn invoke(self) {
        // SAFETY: That is this function's own requirement.
        unsafe { (self.0)(self.1) }
    }
}

/// Objects of any release read this, so entries are only ever added at the end.
#[repr(C)]
pub(crate) struct Host {
    pub(crate) bytes: usize,
    pub(crate) join: unsafe extern "C" fn(Call, Call),
    pub(crate) open: extern "C" fn() -> *mut c_void,
    pub(crate) spawn: unsafe extern "C" fn(*mut c_void, Call),
    pub(crate) close: unsafe extern "C" fn(*mut c_void),
    pub(crate) boundary: extern "C" fn(),
    pub(crate) threads: extern "C" fn() -> usize,
    pub(crate) begin_loop: extern "C" fn(usize, usize) -> bool,
    pub(crate) advance_loop: extern "C" fn(usize),
}

pub(crate) static OWN: Host = Host {
    bytes: size_of::<Host>(),
    join,
    open,
    spawn,
    close,
    boundary,
    threads,
    begin_loop: progress::begin,
    advance_loop: progress::advance,
};

static ADOPTED: OnceLock<&'static Host> = OnceLock::new();

#[inline]
pub(crate) fn adopted() -> Option<&'static Host> {
    ADOPTED.get().copied()
}

/// The table of the runtime that runs this copy's tasks: the server's, or else its own.
pub(crate) fn current() -> &'static Host {
    adopted().unwrap_or(&OWN)
}

/// Called by a server in each object that it loads. Returns whether the table is complete.
///
/// # Safety
///
/// `host` must be the table of some release, and never be freed.
#[no_mangle]
unsafe extern "C" fn corral_steal_adopt(host: *const Host) -> bool {
    // SAFETY: Every release's table begins with its size.
    if unsafe { host.cast::<usize>().read() } < size_of::<Host>() {
        return false;
    }
    // A server that is linked with the same shared library must not forward to itself.
    if !std::ptr::eq(host, &OWN) {
        // SAFETY: The table has all entries, and is never freed.
        ADOPTED.get_or_init(|| unsafe { &*host });
    }
    true
}

unsafe extern "C" fn join(a: Call, b: Call) {
    // SAFETY: The caller keeps both calls valid until this returns.
    crate::join(move || unsafe { a.invoke() }, move || unsafe { b.invoke() });
}

extern "C" fn open() -> *mut c_void {
    // SAFETY: A group is closed by the task that opened it.
    Box::into_raw(Box::new(Group::new(unsafe { Worker::current() }))).cast()
}

unsafe extern "C" fn spawn(group: *mut c_void, call: Call) {
    // SAFETY: The group is open, and the caller keeps the call valid until it is closed.
    unsafe { (*group.cast::<Group<'_>>()).spawn(move || call.invoke()) }
}

unsafe extern "C" fn close(group: *mut c_void) {
    let group = group.cast::<Group<'_>>();
    // SAFETY: The group is from `open` on this thread, and no task uses it after the wait.
    unsafe {
        (*group).wait();
        drop(Box::from_raw(group));
    }
}

extern "C" fn boundary() {
    crate::boundary();
}

extern "C" fn threads() -> usize {
    crate::current_num_threads()
}

/// A closure, and then its result.
struct ClosureSlot<F, R>(Option<F>, Option<thread::Result<R>>);

impl<F: FnOnce() -> R + Send, R: Send> ClosureSlot<F, R> {
    fn call(&mut self) -> Call {
        unsafe extern "C" fn run<F: FnOnce() -> R, R>(slot: *mut c_void) {
            // SAFETY: The pointer is to the slot below, which its owner leaves alone meanwhile.
            let slot = unsafe { &mut *slot.cast::<ClosureSlot<F, R>>() };
            slot.1 = slot.0.take().map(catch);
        }
        Call(run::<F, R>, (&raw mut *self).cast())
    }

    fn result(self) -> thread::Result<R> {
        self.1.expect("the host has made the call")
    }
}

impl Host {
    pub(crate) fn join<RA: Send, RB: Send>(
        &self,
        a: impl FnOnce() -> RA + Send,
        b: impl FnOnce() -> RB + Send,
    ) -> (RA, RB) {
        let (mut a, mut b) = (ClosureSlot(Some(a), None), ClosureSlot(Some(b), None));
        // SAFETY: The slots are `Send`, and stay until both calls have returned.
        unsafe { (self.join)(a.call(), b.call()) };
        match (a.result(), b.result()) {
            (Ok(a), b) => (a, resume(b)),
            (Err(payload), b) => {
                discard(b);
                std::panic::resume_unwind(payload)
            }
        }
    }

    pub(crate) fn open(&'static self) -> HostedGroup {
        HostedGroup(self, (self.open)())
    }
}

/// A [`Group`] of the host's.
pub(crate) struct HostedGroup(&'static Host, *mut c_void);

// SAFETY: It points to a `Group`, which is `Sync`.
unsafe impl Sync for HostedGroup {}

impl HostedGroup {
    /// # Safety
    ///
    /// As for [`Group::spawn`].
    pub(crate) unsafe fn spawn<F: FnOnce() + Send>(&self, work: F) {
        unsafe extern "C" fn run<F: FnOnce()>(work: *mut c_void) {
            // SAFETY: The pointer is from the box below, and this is called once.
            let work = unsafe { Box::from_raw(work.cast::<F>()) };
            work();
        }
        // SAFETY: The group is open, and `work` meets the requirements of `Group::spawn`.
        unsafe { (self.0.spawn)(self.1, Call(run::<F>, Box::into_raw(Box::new(work)).cast())) }
    }

    /// # Safety
    ///
    /// Call this once, on the thread that opened the group.
    pub(crate) unsafe fn close(&self) {
        // SAFETY: That is this function's own requirement.
        unsafe { (self.0.close)(self.1) }
    }
}
