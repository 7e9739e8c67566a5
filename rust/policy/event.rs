// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What happened to managed threads between two decisions.

use crate::{ApplicationId, Cpu, ThreadId};

/// One thing that happened to one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// The thread. It may be gone by the time the policy hears of it.
    pub thread: ThreadId,
    /// Its application at the time.
    pub application: ApplicationId,
    /// What happened.
    pub kind: EventKind,
    /// When, on the clock of [`crate::View::now_ns`].
    pub at_ns: u64,
}

/// The kinds of [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// It joined the application: it was created, attached or moved.
    Fork {
        /// It is the application's first thread.
        new_application: bool,
    },
    /// It called `exec`.
    Exec,
    /// It became runnable.
    Active,
    /// It blocked, or is exiting.
    Inactive,
    /// It moves to another CPU.
    Migrate {
        /// The CPU it leaves.
        from: Cpu,
        /// The CPU it goes to.
        to: Cpu,
    },
    /// A scheduler tick found it running.
    Tick {
        /// Where.
        cpu: Cpu,
    },
    /// It finished a sample, which [`crate::Application::samples`] holds.
    Sample,
    /// It is exiting.
    Exit,
    /// It left the application: it exited, was detached or moved.
    Free {
        /// The application ends with it.
        last_thread: bool,
    },
}

impl EventKind {
    /// The subscription that delivers this kind.
    pub fn subscription(self) -> Subscriptions {
        match self {
            Self::Fork { .. } => Subscriptions::FORK,
            Self::Exec => Subscriptions::EXEC,
            Self::Active => Subscriptions::ACTIVE,
            Self::Inactive => Subscriptions::INACTIVE,
            Self::Migrate { .. } => Subscriptions::MIGRATE,
            Self::Tick { .. } => Subscriptions::TICK,
            Self::Sample => Subscriptions::SAMPLE,
            Self::Exit => Subscriptions::EXIT,
            Self::Free { .. } => Subscriptions::FREE,
        }
    }
}

/// What a policy wants to hear of. Only the hooks that some policy needs are installed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Subscriptions(pub u32);

impl Subscriptions {
    /// Nothing but the period.
    pub const NONE: Self = Self(0);
    /// Queue [`EventKind::Fork`].
    pub const FORK: Self = Self(1 << 0);
    /// Queue [`EventKind::Exec`].
    pub const EXEC: Self = Self(1 << 1);
    /// Queue [`EventKind::Active`].
    pub const ACTIVE: Self = Self(1 << 2);
    /// Queue [`EventKind::Inactive`].
    pub const INACTIVE: Self = Self(1 << 3);
    /// Queue [`EventKind::Migrate`].
    pub const MIGRATE: Self = Self(1 << 4);
    /// Queue [`EventKind::Tick`].
    pub const TICK: Self = Self(1 << 5);
    /// Queue [`EventKind::Exit`].
    pub const EXIT: Self = Self(1 << 6);
    /// Queue [`EventKind::Free`].
    pub const FREE: Self = Self(1 << 7);
    /// Queue [`EventKind::Sample`].
    pub const SAMPLE: Self = Self(1 << 8);
    /// Queue every kind of event.
    pub const EVENTS: Self = Self(0x1ff);
    /// Keep activity vectors and watch alarms.
    pub const ACTIVITY: Self = Self(1 << 16);
    /// Decide at once when an application arrives or ends.
    pub const APPLICATIONS: Self = Self(1 << 17);
    /// Decide at once when a runtime has new hints.
    pub const HINTS: Self = Self(1 << 18);
    /// Decide soon when a thread blocks, wakes, joins or leaves. That waits for 10 to 100 ms after
    /// the last decision, by how long that took.
    pub const RUNNABLE: Self = Self(1 << 19);

    /// Both `self` and `other`.
    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether the two have anything in common.
    pub const fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}
