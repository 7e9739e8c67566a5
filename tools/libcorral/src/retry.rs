// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Limits how often a failing operation is tried again.

use crate::sys::coarse_now_ns;
use std::{
    io,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// Until there have been this many failures in a row, the next try may follow at once.
const MAX_IMMEDIATE_TRIES: u64 = 64;
const PAUSE_NS: u64 = 100_000_000;
const NEVER: u64 = u64::MAX;

/// Retries a transient error at once, and a lasting one rarely, so that it costs no call per loop.
#[derive(Debug, Default)]
pub struct Retry {
    failures: AtomicU64,
    /// The time of the next try, or 0 for at once.
    due_ns: AtomicU64,
}

impl Retry {
    /// A state in which nothing has failed yet.
    pub const fn new() -> Self {
        Self {
            failures: AtomicU64::new(0),
            due_ns: AtomicU64::new(0),
        }
    }

    /// Runs `attempt` if a try is due. "Not found" means that there is no module, and is final.
    #[inline]
    pub fn run<T>(&self, attempt: impl FnOnce() -> io::Result<T>) -> Option<T> {
        let due_ns = self.due_ns.load(Relaxed);
        if due_ns == NEVER || (due_ns != 0 && coarse_now_ns() < due_ns) {
            return None;
        }
        let result = attempt();
        self.record(result.as_ref().err());
        result.ok()
    }

    /// Ends all tries.
    pub fn give_up(&self) {
        self.due_ns.store(NEVER, Relaxed);
    }

    #[cold]
    fn record(&self, error: Option<&io::Error>) {
        match error.map(io::Error::kind) {
            None => self.failures.store(0, Relaxed),
            Some(io::ErrorKind::NotFound) => self.give_up(),
            Some(_) if self.failures.fetch_add(1, Relaxed) + 1 < MAX_IMMEDIATE_TRIES => {}
            Some(_) => _ = self.due_ns.fetch_max(coarse_now_ns() + PAUSE_NS, Relaxed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fail(retry: &Retry, errno: i32) {
        retry.run::<()>(|| Err(io::Error::from_raw_os_error(errno)));
    }

    #[test]
    fn a_transient_error_is_tried_again_at_once() {
        let retry = Retry::new();
        fail(&retry, libc::EMFILE);
        assert_eq!(retry.run(|| Ok(7)), Some(7));
    }

    #[test]
    fn a_lasting_error_is_tried_again_after_a_pause() {
        let retry = Retry::new();
        let start_ns = coarse_now_ns();
        (0..MAX_IMMEDIATE_TRIES).for_each(|_| fail(&retry, libc::EDQUOT));
        assert!((start_ns + PAUSE_NS..NEVER).contains(&retry.due_ns.load(Relaxed)));
        while retry.run(|| Ok(())).is_none() {
            std::thread::sleep(std::time::Duration::from_nanos(PAUSE_NS / 10));
        }
    }

    #[test]
    fn a_missing_module_is_final() {
        let retry = Retry::new();
        fail(&retry, libc::ENOENT);
        assert_eq!(retry.run(|| Ok(7)), None);
    }
}
