// SPDX-License-Identifier: GPL-2.0

//! What a thread that runs a plugin's code shares with its owner and the watchdog.

use crate::plugin::Plugin;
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
    /// Runs in the thread. It enters the plugin's code only through [`Ward::call`].
    fn run(&self, ward: &Ward);

    /// Undoes what the job has done and tells it to end, without waiting for its thread. Any
    /// thread may call this, any number of times.
    fn cancel(&self) {}

    /// Runs in the thread, once [`Ward::is_over`].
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
pub(super) struct Position(u64);

impl Position {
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
pub(crate) struct Ward {
    pub(super) plugin: Arc<Plugin>,
    job: Arc<dyn Job>,
    /// A [`Position`]. Only the watchdog abandons, and that is final.
    position: Atomic<u64>,
    calls: Atomic<u64>,
    cause: SetOnce<Cause>,
    #[pin]
    settled: Completion,
}

impl Ward {
    pub(super) fn new(plugin: Arc<Plugin>, job: Arc<dyn Job>) -> Result<Arc<Self>> {
        let ward = pin_init!(Self {
            plugin,
            job,
            position: Atomic::new(Position::FRAMEWORK.0),
            calls: Atomic::new(1),
            cause: SetOnce::new(),
            settled <- Completion::new(),
        });
        Arc::pin_init(ward, GFP_KERNEL)
    }

    /// Runs code of the plugin, in the ward's own thread and with no lock held. This fails if the
    /// watchdog has given up meanwhile; from then on the job must touch nothing that is shared.
    pub(crate) fn call<T>(
        &self,
        call: Call,
        work: impl FnOnce() -> policy::Result<T>,
    ) -> policy::Result<T> {
        const TOO_LATE: policy::Error = policy::Error::Other("it was abandoned");
        let inside = Position(self.calls.fetch_add(1, Relaxed) * Position::PER_CALL + call as u64);
        if !self.step(Position::FRAMEWORK, inside) {
            return Err(TOO_LATE);
        }
        let result = work();
        match self.step(inside, Position::FRAMEWORK) {
            true => result,
            false => Err(TOO_LATE),
        }
    }

    /// Cancels the job. The first cause is the one that is kept.
    pub(crate) fn dismiss(&self, cause: Cause) {
        self.cause.populate(cause);
        self.job.cancel();
    }

    pub(crate) fn cause(&self) -> Option<Cause> {
        self.cause.copy()
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.position() == Position::ABANDONED
    }

    /// Whether waiting for it would take no more than the framework's own work.
    pub(crate) fn is_over(&self) -> bool {
        matches!(self.position(), Position::FINISHED | Position::ABANDONED)
    }

    pub(super) fn position(&self) -> Position {
        Position(self.position.load(Acquire))
    }

    /// Gives up on the thread, unless it has moved on from `position`.
    pub(super) fn abandon(&self, position: Position, cause: Cause) -> bool {
        let abandoned = !self.is_over() && self.step(position, Position::ABANDONED);
        if abandoned {
            self.dismiss(cause);
            self.settled.complete_all();
        }
        abandoned
    }

    pub(super) fn wait_until_settled(&self) {
        self.settled.wait_for_completion();
    }

    fn step(&self, from: Position, to: Position) -> bool {
        self.position.cmpxchg(from.0, to.0, Full).is_ok()
    }
}

impl Body for Ward {
    fn run(&self) {
        self.job.run(self);
        if self.step(Position::FRAMEWORK, Position::FINISHED) {
            self.settled.complete_all();
            self.job.ended();
        }
    }
}
