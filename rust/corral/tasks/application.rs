// SPDX-License-Identifier: GPL-2.0

//! The record of one application.

use super::{load::Load, times::Times, RdtGroup};
use crate::{
    slot::{PerSlot, PluginSlot},
    time::now_ns,
    users::PRIVILEGE,
};
use corral_policy::{ApplicationId, Window};
use kernel::{
    alloc::Flags,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc,
    },
    task::{Pid, Task},
};
use kernel_ext::{
    inline::Once, new_raw_spinlock, raw_spinlock::RawSpinLock, task::ProcessKey, user,
};

/// Why an application is managed. Threads with the same key are one application.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    /// The id of a pid rule.
    Pid(u64),
    /// The id of a cgroup.
    Cgroup(u64),
    /// A process under `scope=all`.
    Scope(ProcessKey),
}

/// Its size does not depend on the machine. The parts that do are allocated when they are used.
#[pin_data]
pub(crate) struct Application {
    pub(crate) id: ApplicationId,
    pub(crate) key: Key,
    /// A task of the process that it is named after, or else the path of its cgroup.
    pub(crate) process: Option<ARef<Task>>,
    pub(crate) path: KVec<u8>,
    /// The unprivileged user who attached it.
    attached_by: Option<u32>,
    /// Its rule makes it a borrower.
    pub(crate) borrows: AtomicFlag,
    /// The plan for placement has it yield.
    pub(crate) yields: AtomicFlag,
    /// The fork hook raises this under the lock of a member, and only `membership` lowers it.
    threads: Atomic<u32>,
    #[pin]
    pub(crate) load: Load,
    pub(crate) times: Times,
    pub(crate) rdt: RdtGroup,
    /// Raised at each change of `windows`, so that the hooks seldom need the lock.
    window_serial: Atomic<u32>,
    #[pin]
    state: RawSpinLock<State>,
}

#[derive(Default)]
struct State {
    /// The window in which each plan samples it, if that is not the plugin's default.
    windows: PerSlot<Option<Window>>,
    moves: Moves,
    first_touch: FirstTouch,
}

/// Where a process ran when it had some size. Linux takes a new page from the node that touches it.
#[derive(Clone, Copy, Default)]
pub(crate) struct FirstTouch {
    /// Its pid and its exec id.
    pub(crate) image: (Pid, u64),
    pub(crate) pages: u64,
    pub(crate) node: Option<u32>,
}

/// How often Corral has taken a runnable thread off its CPU, and the last time that it did.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moves {
    pub(crate) count: u64,
    pub(crate) at_ns: u64,
    pub(crate) from: u32,
    pub(crate) to: u32,
}

impl Application {
    pub(crate) fn new(
        (id, key): (ApplicationId, Key),
        process: Option<&Task>,
        cgroup_path: &[u8],
        attached_by: Option<u32>,
        flags: Flags,
    ) -> Result<Arc<Self>> {
        let mut path = KVec::new();
        path.extend_from_slice(cgroup_path, flags)?;
        let load = Load::new(flags)?;
        let application = pin_init!(Self {
            id,
            key,
            process: process.map(ARef::from),
            path,
            attached_by,
            borrows: AtomicFlag::new(false),
            yields: AtomicFlag::new(false),
            threads: Atomic::new(0),
            load <- load,
            times: Times::default(),
            rdt: RdtGroup::new(),
            window_serial: Atomic::new(0),
            state <- new_raw_spinlock!(State::default(), c"corral::Application::state"),
        });
        Arc::pin_init(application, flags)
    }

    /// Whether a child process starts as a member.
    pub(super) fn keeps_children(&self) -> bool {
        !matches!(self.key, Key::Scope(_))
    }

    /// The unprivileged user who made it, and can make more of its kind.
    pub(crate) fn user(&self) -> Option<u32> {
        match (self.key, &self.process) {
            // It is made at the fork, which comes before a change of uid or capabilities.
            (Key::Scope(_), Some(task)) => {
                (!PRIVILEGE.is_held_by_user_of(task)).then(|| user::owner_uid(task))
            }
            _ => self.attached_by,
        }
    }

    pub(crate) fn threads(&self) -> u32 {
        self.threads.load(Relaxed)
    }

    /// Counts a new member, and says whether it is the first.
    pub(super) fn join(&self) -> bool {
        self.threads.fetch_add(1, Relaxed) == 0
    }

    /// Says whether the member was the last.
    pub(super) fn leave(&self) -> bool {
        self.threads.fetch_sub(1, Relaxed) == 1
    }

    pub(crate) fn set_window(&self, slot: PluginSlot, window: Option<Window>) {
        let mut state = self.state.lock();
        if core::mem::replace(&mut state.windows[slot as usize], window) != window {
            self.window_serial.add(1, Relaxed);
        }
    }

    /// The window of `slot`, unless it is known to be unchanged since `serial`, which this updates.
    pub(super) fn window_since(
        &self,
        slot: PluginSlot,
        serial: &mut Option<u32>,
    ) -> Option<Option<Window>> {
        if *serial == Some(self.window_serial.read_once()) {
            return None;
        }
        let state = self.state.lock();
        *serial = Some(self.window_serial.read_once());
        Some(state.windows[slot as usize])
    }

    /// Takes in the process of its busiest thread as it is `now`. Returns the node on which that ran
    /// when it last doubled in size, and so touched most of its pages.
    pub(crate) fn note_first_touch(&self, now: FirstTouch) -> Option<u32> {
        let known = &mut self.state.lock().first_touch;
        if now.image != known.image || now.pages / 2 >= known.pages {
            *known = now;
        }
        known.node
    }

    pub(crate) fn moves(&self) -> Moves {
        self.state.lock().moves
    }

    pub(crate) fn count_move(&self, from: u32, to: u32) {
        let at_ns = now_ns();
        let moves = &mut self.state.lock().moves;
        moves.count = moves.count.saturating_add(1);
        (moves.at_ns, moves.from, moves.to) = (at_ns, from, to);
    }
}
