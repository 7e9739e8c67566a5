// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The living threads that have been in a team.

use crate::{process::Process, seccomp};
use corral::sys::preserve_errno;
use std::{
    cell::Cell,
    ffi::c_void,
    ptr,
    sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst},
};

/// Threads beyond this many are counted, but their affinity is not checked.
const MAX_THREADS: usize = 1024;

thread_local! {
    static ENTRY: Cell<Option<Entry>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
struct Entry {
    /// The process that the entry is for. A forked child has a new one, and registers again.
    process: &'static Process,
    tid: Option<&'static AtomicI32>,
    is_worker: bool,
}

pub(crate) struct ThreadRegistry {
    /// A key whose destructor runs at thread exit. A `thread_local!` would take the loader's lock.
    key: Option<libc::pthread_key_t>,
    /// The ids of the threads, with 0 in each unused entry.
    tids: Box<[AtomicI32]>,
    /// The threads that an OpenMP library has made.
    workers: AtomicU32,
}

impl ThreadRegistry {
    pub(crate) fn new() -> Self {
        let mut key = 0;
        // SAFETY: `key` is valid for writes, and a preload is never unloaded.
        let has_key = unsafe { libc::pthread_key_create(&mut key, Some(on_thread_exit)) } == 0;
        Self {
            key: has_key.then_some(key),
            tids: (0..MAX_THREADS).map(|_| AtomicI32::new(0)).collect(),
            workers: AtomicU32::new(0),
        }
    }

    /// Adds the calling thread, unless it is there.
    #[inline]
    pub(crate) fn enter(&'static self, process: &'static Process, is_worker: bool) {
        let is_current = |entry: Entry| ptr::eq(entry.process, process);
        if !ENTRY.get().is_some_and(is_current) {
            preserve_errno(|| self.add(process, is_worker));
        }
    }

    #[cold]
    fn add(&'static self, process: &'static Process, is_worker: bool) {
        let Some(key) = self.key else { return };
        if !seccomp::allows_calls() {
            return;
        }
        // SAFETY: The key exists. Its value only has to differ from null.
        if unsafe { libc::pthread_setspecific(key, ptr::from_ref(self).cast()) } != 0 {
            return;
        }
        // SAFETY: `gettid` has no requirements.
        let own = unsafe { libc::gettid() };
        let take = |place: &&AtomicI32| {
            place.load(SeqCst) == 0 && place.compare_exchange(0, own, SeqCst, SeqCst).is_ok()
        };
        self.workers.fetch_add(is_worker.into(), SeqCst);
        process.write_hints();
        ENTRY.set(Some(Entry {
            process,
            tid: self.tids.iter().find(take),
            is_worker,
        }));
    }

    /// The workers with their master, or 0 if there are none.
    pub(crate) fn team_size(&self) -> u32 {
        let workers = self.workers.load(SeqCst);
        workers + u32::from(workers != 0)
    }

    /// Whether the program has bound its threads to different CPUs.
    pub(crate) fn differ_in_affinity(&self) -> bool {
        let tids = self.tids.iter().map(|place| place.load(SeqCst));
        let mut masks = tids.filter(|&tid| tid != 0).filter_map(affinity);
        let first = masks.next();
        first.is_some_and(|first| masks.any(|mask| mask != first))
    }
}

/// The kernel answers with the thread's own mask, not with Corral's.
fn affinity(tid: libc::pid_t) -> Option<[u64; 16]> {
    let mut mask = [0; 16];
    // SAFETY: The size is that of `mask`, which is aligned as a `cpu_set_t`.
    let result =
        unsafe { libc::sched_getaffinity(tid, size_of_val(&mask), mask.as_mut_ptr().cast()) };
    (result == 0).then_some(mask)
}

/// `omp_pause_resource_all` joins the workers, so the watcher is gone too when it returns.
extern "C" fn on_thread_exit(_: *mut c_void) {
    let Some(entry) = ENTRY.take() else { return };
    if let Some(place) = entry.tid {
        place.store(0, SeqCst);
    }
    if entry.is_worker {
        let was_last = entry.process.registry.workers.fetch_sub(1, SeqCst) == 1;
        entry.process.write_hints();
        if was_last {
            preserve_errno(|| entry.process.stop_watcher());
        }
    }
}
