// SPDX-License-Identifier: GPL-2.0

//! Says where an application's memory is, and whether it would follow its threads.

use crate::tasks::{Application, FirstTouch};
use corral_policy::{self as policy, Cpu, Memory, Node, View};
use kernel::{prelude::*, task::Task};
use kernel_ext::{
    numa::{NumaBalancing, TaskMemory},
    task::TaskExt,
};

/// How long a reading of `kernel.numa_balancing` is used.
const BALANCING_MAX_AGE_NS: u64 = 500_000_000;

/// Finds the memory of applications, for one view.
#[derive(Default)]
pub(super) struct MemoryLocator {
    /// `None` until it has been looked for, and then `Some(None)` on a kernel that lacks it.
    sysctl: Option<Option<NumaBalancing>>,
    /// When the sysctl was last read. `None` while there is only one node.
    read_ns: Option<u64>,
    is_balancing: bool,
}

impl MemoryLocator {
    /// Prepares for an update of `view`, which has its nodes.
    pub(super) fn refresh(&mut self, view: &View) {
        let is_old = |read_ns| view.now_ns.saturating_sub(read_ns) >= BALANCING_MAX_AGE_NS;
        if view.nodes.len() < 2 {
            self.read_ns = None;
        } else if self.read_ns.is_none_or(is_old) {
            // In doubt, no application is taken away from its memory.
            self.is_balancing = self.read_sysctl().unwrap_or(false);
            self.read_ns = Some(view.now_ns);
        }
    }

    fn read_sysctl(&mut self) -> Result<bool> {
        if self.sysctl.is_none() {
            self.sysctl = Some(NumaBalancing::open()?);
        }
        let sysctl = self.sysctl.as_ref().and_then(Option::as_ref);
        sysctl.map_or(Ok(false), NumaBalancing::is_on)
    }

    /// The memory of `app`, whose threads are up to date and whose busiest is `task`.
    pub(super) fn locate(
        &self,
        nodes: &[Node],
        record: &Application,
        app: &policy::Application,
        task: &Task,
    ) -> Memory {
        if self.read_ns.is_none() {
            return Memory::default();
        }
        let memory = TaskMemory::of(task);
        let cpu = Cpu::new(task.cpu()).unwrap_or_default();
        let here = nodes.iter().find(|node| node.cpus.contains(cpu));
        let first_touched = record.note_first_touch(FirstTouch {
            image: (task.process_id(), task.exec_id()),
            pages: memory.pages,
            node: here.map(|node| node.id),
        });
        // Threads on several nodes have each touched their own pages.
        let mut runnable = app.awake_threads().iter().filter(|thread| thread.runnable);
        let is_spread =
            here.is_some_and(|node| runnable.any(|thread| !node.cpus.contains(thread.cpu)));
        let is_fixed = !self.is_balancing || !memory.is_migratable;
        let found = memory
            .preferred_node
            .filter(|_| !is_fixed)
            .or(first_touched);
        Memory {
            node: memory.bound_node.or(if is_spread { None } else { found }),
            is_fixed,
        }
    }
}
