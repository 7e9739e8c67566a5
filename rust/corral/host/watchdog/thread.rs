// SPDX-License-Identifier: GPL-2.0

//! What a thread that runs a plugin's code shares with its owner and the watchdog.

use crate::host::Plugin;
use core::fmt;
use corral_policy as policy;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Relaxed},
        Arc, Completion, SetOnce,
    },
};
use kernel_ext::kthread::Body;

/// The work of a watched thread.
pub(crate) trait Job: Send + Sync + 'static {
    /// Runs in the thread. It enters the plugin's code only through [`PluginThread::call`].
    fn run(&self, thread: &PluginThread);

    /// Undoes what the job has done and tells it to end, without waiting for its thread. Any
    /// thread may call this, any number of times.
    fn cancel(&self) {}

    /// Runs in the thread, once [`PluginThread::is_over`].
    fn ended(&self) {}
}

/// The ways into a plugin's code.
#[derive(Clone, Copy)]
pub(crate) enum Call {
    Starting,
    Deciding,
    Reporting,
    Stopping,
    Checking,
}

const CALL_NAMES: [&str; 5] = [
    "starting",
    "deciding",
    "reporting",
    "stopping",
    "checking a text",
];

/// Where a thread is. A call has a number of its own, so that two are never taken for one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct CallState(u64);

impl CallState {
    pub(super) const FRAMEWORK: Self = Self(0);
    const FINISHED: Self = Self(1);
    const ABANDONED: Self = Self(2);
    /// Calls are numbered from 1, and the rest of the word is the [`Call`].
    const PER_CALL: u64 = 8;

    pub(super) fn is_in_plugin(self) -> bool {
        self.0 >= Self::PER_CALL
    }

    pub(super) fn activity(self) -> &'static str {
        let name = CALL_NAMES.get((self.0 % Self::PER_CALL) as usize);
        name.filter(|_| self.is_in_plugin()).unwrap_or(&"running")
    }
}

/// Why a job was cut short.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Failed(policy::Error),
    Panicked { activity: &'static str },
    Stalled { activity: &'static str, ms: u64 },
    SysRq,
}

impl Cause {
    pub(crate) fn is_crash(self) -> bool {
        matches!(self, Self::Panicked { .. } | Self::Stalled { .. })
    }

    pub(crate) fn errno(self) -> Error {
        match self {
            Self::Failed(error) => error.into(),
            Self::Panicked { .. } => EIO,
            Self::Stalled { .. } => ETIMEDOUT,
            Self::SysRq => EINTR,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(error) => error.fmt(f),
            Self::Panicked { activity } => write!(f, "it panicked while {activity}"),
            Self::Stalled { activity, ms } => write!(f, "it stalled for {ms} ms while {activity}"),
            Self::SysRq => f.write_str("stopped by SysRq"),
        }
    }
}

#[pin_data]
pub(crate) struct PluginThread {
    pub(super) plugin: Arc<Plugin>,
    job: Arc<dyn Job>,
    /// A [`CallState`]. Only the watchdog abandons, and that is final.
    state: Atomic<u64>,
    calls: Atomic<u64>,
    cause: SetOnce<Cause>,
    #[pin]
    settled: Completion,
}

impl PluginThread {
    pub(super) fn new(plugin: Arc<Plugin>, job: Arc<dyn Job>) -> Result<Arc<Self>> {
        let thread = pin_init!(Self {
            plugin,
            job,
            state: Atomic::new(CallState::FRAMEWORK.0),
            calls: Atomic::new(1),
            cause: SetOnce::new(),
            settled <- Completion::new(),
        });
        Arc::pin_init(thread, GFP_KERNEL)
    }

    /// Runs code of the plugin, in this thread itself and with no lock held. This fails if the
    /// watchdog has given up meanwhile; from then on the job must touch nothing that is shared.
    pub(crate) fn call<T>(
        &self,
        call: Call,
        work: impl FnOnce() -> policy::Result<T>,
    ) -> policy::Result<T> {
        const TOO_LATE: policy::Error = policy::Error::Other("it was abandoned");
        let number = self.calls.fetch_add(1, Relaxed);
        let inside = CallState(number * CallState::PER_CALL + call as u64);
        if !self.step(CallState::FRAMEWORK, inside) {
            return Err(TOO_LATE);
        }
        let result = work();
        if !self.step(inside, CallState::FRAMEWORK) {
            return Err(TOO_LATE);
        }
        result
    }

    /// Cancels the job. The first cause is the one that is kept.
    pub(crate) fn eject(&self, cause: Cause) {
        self.cause.populate(cause);
        self.job.cancel();
    }

    pub(crate) fn cause(&self) -> Option<Cause> {
        self.cause.copy()
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.state() == CallState::ABANDONED
    }

    /// Whether waiting for it would take no more than the framework's own work.
    pub(crate) fn is_over(&self) -> bool {
        matches!(self.state(), CallState::FINISHED | CallState::ABANDONED)
    }

    pub(super) fn state(&self) -> CallState {
        CallState(self.state.load(Acquire))
    }

    /// Gives up on the thread, unless it has moved on from `state`.
    pub(super) fn abandon(&self, state: CallState, cause: Cause) -> bool {
        let abandoned = !self.is_over() && self.step(state, CallState::ABANDONED);
        if abandoned {
            self.eject(cause);
            self.settled.complete_all();
        }
        abandoned
    }

    pub(super) fn wait_until_settled(&self) {
        self.settled.wait_for_completion();
    }

    fn step(&self, from: CallState, to: CallState) -> bool {
        self.state.cmpxchg(from.0, to.0, Full).is_ok()
    }
}

impl Body for PluginThread {
    fn run(&self) {
        self.job.run(self);
        if self.step(CallState::FRAMEWORK, CallState::FINISHED) {
            self.settled.complete_all();
            self.job.ended();
        }
    }
}
