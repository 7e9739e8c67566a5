// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One team of workers, which follows the thread target.

use crate::{
    account::DesireEstimator,
    host,
    latch::ThreadLatch,
    lock,
    monitor::{Monitor, Monitored},
    runtime::Runtime,
    task::StackTask,
    worker::Worker,
    Answer, Deadline, Settings,
};
use std::{
    io, process, ptr,
    sync::{
        atomic::{AtomicPtr, AtomicUsize, Ordering::*},
        Arc, Condvar, Mutex,
    },
    time::Duration,
};

/// Workers on which [`crate::join`], [`crate::scope`] and the parallel loops run.
///
/// A forked child has none of them, and must not use or drop its parent's pools.
pub struct Pool {
    monitor: Option<Monitor>,
    inner: Arc<Inner>,
    pid: u32,
}

struct Inner {
    runtime: Arc<Runtime>,
    /// The threads outside the pool that wait for it.
    callers: AtomicUsize,
    state: Mutex<State>,
    page_changed: Condvar,
}

struct State {
    limit: usize,
    cores: usize,
    estimator: DesireEstimator,
}

/// Marks the pool as having work, for as long as an outside thread waits for it.
pub(crate) struct CallerGuard<'a>(&'a Inner);

impl Drop for CallerGuard<'_> {
    fn drop(&mut self) {
        self.0.callers.fetch_sub(1, SeqCst);
    }
}

impl Pool {
    /// Starts a pool. Fails if a setting is out of range, or no thread can be started.
    pub fn new(settings: Settings) -> io::Result<Self> {
        let runtime = Runtime::new(settings, 1, false)?;
        let state = State {
            limit: usize::MAX,
            cores: 0,
            estimator: DesireEstimator::new(runtime.read(0)),
        };
        let inner = Arc::new(Inner {
            runtime,
            callers: AtomicUsize::new(0),
            state: Mutex::new(state),
            page_changed: Condvar::new(),
        });
        inner.follow_page();
        let mut pool = Self {
            monitor: None,
            inner,
            pid: process::id(),
        };
        if pool.runtime().page.is_some() {
            pool.monitor = Some(Monitor::start(pool.inner.clone())?);
        }
        Ok(pool)
    }

    /// The pool for tasks that start outside any other. It has the default settings, and
    /// `CORRAL_THREADS` threads if that is set. A forked child gets a new one.
    ///
    /// # Panics
    ///
    /// If it cannot be started.
    pub fn global() -> &'static Self {
        static GLOBAL: AtomicPtr<Pool> = AtomicPtr::new(ptr::null_mut());
        loop {
            let current = GLOBAL.load(Acquire);
            // SAFETY: A pool that was ever stored there is never freed.
            match unsafe { current.as_ref() } {
                Some(pool) if pool.pid == process::id() => return pool,
                _ => {}
            }
            let new = Self::from_environment();
            let new = new.unwrap_or_else(|error| panic!("cannot start the global pool: {error}"));
            let new = Box::into_raw(Box::new(new));
            let exchanged = GLOBAL.compare_exchange(current, new, AcqRel, Acquire);
            if exchanged.is_err() {
                // SAFETY: The pointer is from the box above, which no other thread has seen.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }

    fn from_environment() -> io::Result<Self> {
        let text = std::env::var_os("CORRAL_THREADS").filter(|text| !text.is_empty());
        let threads = text.map_or(Some(0), |text| text.to_str()?.parse().ok());
        let threads = threads.ok_or_else(|| io::Error::other("CORRAL_THREADS is not a number"))?;
        Self::new(Settings::with_threads(threads))
    }

    /// Runs `work` on a worker of this pool, and returns its result. A panic is passed on.
    ///
    /// A worker of another pool keeps its core while it waits here.
    pub fn install<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        if Worker::with(|worker| worker.is_some_and(|worker| worker.belongs_to(self.runtime(), 0)))
        {
            return work();
        }
        let (task, _caller) = (StackTask::new(work, ThreadLatch::new()), self.add_caller());
        // SAFETY: Nothing unwinds or returns before the latch is set.
        self.runtime().inject(0, unsafe { task.task() });
        task.latch.wait();
        task.finish()
    }

    /// The most cores that it uses.
    pub fn threads(&self) -> usize {
        self.runtime().settings.threads
    }

    /// The cores that it may use now.
    pub fn cores(&self) -> usize {
        lock(&self.inner.state).cores
    }

    /// Keeps it to `cores`, but at least one, even if the kernel allows more.
    pub fn set_limit(&self, cores: usize) {
        lock(&self.inner.state).limit = cores.max(1);
        self.inner.follow_page();
    }

    /// Asks `split=deadline` for the cores that `demand` needs. The default value withdraws it.
    pub fn demand(&self, demand: Deadline) {
        if let Some(page) = &self.runtime().page {
            page.set_deadline(demand);
            self.runtime().notify();
        }
    }

    /// The present answer to the last demand, waiting up to `timeout` for a first. There is none
    /// without the module, or under another split.
    pub fn answer(&self, timeout: Duration) -> Option<Answer> {
        let page = self.runtime().page.as_ref()?;
        let is_unanswered = |_: &mut State| page.deadline_answer().is_none();
        let changed = &self.inner.page_changed;
        drop(changed.wait_timeout_while(lock(&self.inner.state), timeout, is_unanswered));
        let answer = page.deadline_answer();
        // The cores that go with it may not have reached the monitor yet.
        self.inner.follow_page();
        answer
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.inner.runtime
    }

    pub(crate) fn add_caller(&self) -> CallerGuard<'_> {
        self.inner.callers.fetch_add(1, SeqCst);
        self.monitor.iter().for_each(Monitor::wake_if_idle);
        CallerGuard(&self.inner)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.monitor = None;
        self.runtime().close();
    }
}

impl Monitored for Inner {
    fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    fn follow_page(&self) {
        let (mut state, runtime) = (lock(&self.state), &*self.runtime);
        let cores = runtime.target().min(state.limit);
        state.cores = cores;
        runtime.tokens.allot(runtime, cores, |_| cores);
        self.page_changed.notify_all();
    }

    fn begin_quantum(&self) {
        lock(&self.state).estimator = DesireEstimator::new(self.runtime.read(0));
    }

    fn end_quantum(&self) -> Option<usize> {
        let (state, settings) = (&mut *lock(&self.state), &self.runtime.settings);
        let (reading, estimator) = (self.runtime.read(0), &mut state.estimator);
        let has_run = estimator.update(reading, settings.feedback, state.cores, settings.threads);
        has_run.then_some(estimator.desire.min(state.limit))
    }

    fn has_work(&self) -> bool {
        self.callers.load(SeqCst) > 0
    }
}

/// The most cores of the pool or server that the caller runs in, or else of the global pool.
pub fn current_num_threads() -> usize {
    Worker::with(|worker| match (worker, host::adopted()) {
        (Some(worker), _) => worker.address.0.settings.threads,
        (None, Some(host)) => (host.threads)(),
        (None, None) => Pool::global().threads(),
    })
}

#[cfg(test)]
mod tests;
