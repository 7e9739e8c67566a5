// SPDX-License-Identifier: GPL-2.0

//! The events that a batch waits for, and its reservation of cores with the `beacon` plugin.

use anyhow::Result;
use corral::Page;
use corral_signals::Interruption;
use rustix::{
    event::{poll, PollFd, PollFlags, Timespec},
    io::Errno,
    process::Signal,
};
use std::{
    io::Read,
    os::unix::net::UnixStream,
    time::{Duration, Instant},
};

/// A reservation covers the start of a job. One that still sleeps after this is not starting.
const RESERVATION_TIMEOUT: Duration = Duration::from_secs(2);

/// Wakes the batch when a job ends, a signal comes, or the number of waiting jobs changes.
pub(super) struct Events {
    signals: UnixStream,
    interruption: Interruption,
    page: Option<Page>,
    reserved_until: Option<Instant>,
}

impl Events {
    pub(super) fn new(page: Option<Page>) -> Result<Self> {
        let (signals, writer) = UnixStream::pair()?;
        signals.set_nonblocking(true)?;
        let interruption = Interruption::catch_and_notify(&writer)?;
        // This overrides an ignored SIGCHLD, with which the kernel would discard the jobs'
        // statuses.
        corral_signals::notify(Signal::CHILD.as_raw(), &writer)?;
        Ok(Self {
            signals,
            interruption,
            page,
            reserved_until: None,
        })
    }

    pub(super) fn wait(&mut self) -> Result<()> {
        let mut fds = vec![PollFd::new(&self.signals, PollFlags::IN)];
        let page = self.page.as_ref();
        fds.extend(page.map(|page| PollFd::new(page, PollFlags::IN)));
        let time_left = |until: Instant| until.saturating_duration_since(Instant::now());
        let left = self.reserved_until.map(time_left);
        match poll(&mut fds, left.map(Timespec::try_from).transpose()?.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        // Either may have nothing to read.
        let _ = (&self.signals).read(&mut [0; 256]);
        let _ = page.map(|page| page.wait(Some(Duration::ZERO)));
        if self.reserved_until.map(time_left) == Some(Duration::ZERO) {
            self.cancel_reservation();
        }
        Ok(())
    }

    pub(super) fn take_signal(&self) -> Option<Signal> {
        self.interruption.take().and_then(Signal::from_named_raw)
    }

    /// Tells the plugin that new jobs will take `cores`, so that it need not fill them with loops
    /// that do not fit in the cache.
    pub(super) fn reserve_cores(&mut self, cores: usize) {
        let until = Instant::now() + RESERVATION_TIMEOUT;
        if self.reserved_until.replace(until).is_none() {
            self.set_desire(cores as u32);
        }
    }

    pub(super) fn cancel_reservation(&mut self) {
        if self.reserved_until.take().is_some() {
            self.set_desire(0);
        }
    }

    fn set_desire(&self, cores: u32) {
        if let Some(page) = &self.page {
            page.set_desire(cores);
        }
        self.notify();
    }

    /// Asks the plugin for a decision.
    pub(super) fn notify(&self) {
        if let Some(page) = &self.page {
            // If that fails, the plugin finds out at its next decision.
            let _ = page.device().notify();
        }
    }

    pub(super) fn waiting_jobs(&self) -> usize {
        self.page.as_ref().map_or(0, Page::held_threads) as usize
    }
}
