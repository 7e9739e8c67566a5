// SPDX-License-Identifier: GPL-2.0

//! What a batch hears from its jobs, its user and the plugin, and what it tells the plugin.

use anyhow::Result;
use corral::Page;
use corral_signals::Interruption;
use rustix::{
    event::{poll, PollFd, PollFlags, Timespec},
    io::Errno,
    process::Signal,
};
use signal_hook::consts::SIGCHLD;
use std::{
    io::Read,
    os::unix::net::UnixStream,
    time::{Duration, Instant},
};

/// A job that sleeps later than this is no longer starting.
const PROMISE_LASTS: Duration = Duration::from_secs(2);

/// Wakes the batch when a job ends, a signal comes, or the number of waiting jobs changes.
pub(super) struct Events {
    signals: UnixStream,
    interruption: Interruption,
    page: Option<Page>,
    promised_until: Option<Instant>,
}

impl Events {
    pub(super) fn new(page: Option<Page>) -> Result<Self> {
        let (signals, writer) = UnixStream::pair()?;
        signals.set_nonblocking(true)?;
        let interruption = Interruption::catch_and_notify(&writer)?;
        // Also if SIGCHLD is ignored, since the kernel would then discard the jobs' statuses.
        signal_hook::low_level::pipe::register(SIGCHLD, writer)?;
        Ok(Self {
            signals,
            interruption,
            page,
            promised_until: None,
        })
    }

    pub(super) fn wait(&mut self) -> Result<()> {
        let mut fds = vec![PollFd::new(&self.signals, PollFlags::IN)];
        fds.extend(
            self.page
                .iter()
                .map(|it| PollFd::new(it.device(), PollFlags::IN)),
        );
        let left = (self.promised_until).map(|it| it.saturating_duration_since(Instant::now()));
        match poll(&mut fds, left.map(Timespec::try_from).transpose()?.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        // Either may have nothing to read.
        let _ = (&self.signals).read(&mut [0; 256]);
        let _ = self.page.as_ref().map(|it| it.wait(Some(Duration::ZERO)));
        if self.promised_until.is_some_and(|it| it <= Instant::now()) {
            self.withdraw_promise();
        }
        Ok(())
    }

    pub(super) fn take_signal(&self) -> Option<Signal> {
        self.interruption.take().and_then(Signal::from_named_raw)
    }

    /// Tells the plugin that it need not fill these with loops that do not fit.
    pub(super) fn promise_cores(&mut self, cores: usize) {
        let until = Instant::now() + PROMISE_LASTS;
        if self.promised_until.replace(until).is_none() {
            self.desire(cores as u32);
        }
    }

    pub(super) fn withdraw_promise(&mut self) {
        if self.promised_until.take().is_some() {
            self.desire(0);
        }
    }

    fn desire(&self, cores: u32) {
        if let Some(page) = &self.page {
            page.set_desire(cores);
            // If that fails, the plugin finds out at its next decision.
            let _ = page.device().notify();
        }
    }

    pub(super) fn held(&self) -> usize {
        self.page
            .as_ref()
            .map_or(0, |it| it.held_threads() as usize)
    }
}
