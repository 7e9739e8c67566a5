// SPDX-License-Identifier: GPL-2.0

//! The abstractions of `kernel_ext` that work on tasks.

use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Completion,
    },
    task::Task,
};
use kernel_ext::{affinity::Change, kthread::Body, sched_hooks::Observer, task::TaskExt};

/// Counts what happens to the threads called `watched`.
#[pin_data]
struct Watcher {
    exits: Atomic<u32>,
    last_mask: Atomic<u64>,
    #[pin]
    running: Completion,
    #[pin]
    may_end: Completion,
}

fn is_watched(task: &Task) -> bool {
    task.name().starts_with(b"watched\0")
}

impl Observer for Watcher {
    fn exiting(&self, task: &Task) {
        self.exits.add(is_watched(task).into(), Relaxed);
    }

    fn affinity_changing(&self, task: &Task, change: &Change<'_>) {
        if is_watched(task) && !change.is_request() {
            self.last_mask.store(change.mask()[0], Relaxed);
        }
    }
}

impl Body for Watcher {
    fn run(&self) {
        self.running.complete_all();
        self.may_end.wait_for_completion();
    }
}

#[kunit_tests(corral_tasks)]
mod tests {
    use super::*;
    use crate::scene::cpus;
    use kernel::sync::Arc;
    use kernel_ext::{
        affinity,
        kthread::KThread,
        sched_hooks::{Hook, Hooks},
        task,
        task_map::{Reservation, TaskMap},
    };

    #[test]
    fn hooks_see_affinity_and_exit() -> Result {
        let watcher = pin_init!(Watcher {
            exits: Atomic::new(0),
            last_mask: Atomic::new(0),
            running <- Completion::new(),
            may_end <- Completion::new(),
        });
        let watcher = Arc::pin_init(watcher, GFP_KERNEL)?;
        let mut hooks = Hooks::new(watcher.clone());
        hooks.enable(Hook::Exiting, true)?;
        hooks.enable(Hook::AffinityChanging, true)?;
        let thread = KThread::spawn(c"watched", 0, watcher.clone())?;
        watcher.running.wait_for_completion();

        let first = affinity::set(thread.task(), &cpus("1").0);
        let allowed = affinity::get(thread.task()).allowed;
        let disabled = hooks.enable(Hook::AffinityChanging, false);
        let second = affinity::set(thread.task(), &cpus("0").0);
        watcher.may_end.complete_all();
        drop(thread);

        first.and(disabled).and(second)?;
        assert_eq!(allowed, cpus("1").0);
        assert_eq!(watcher.last_mask.load(Relaxed), 0b10);
        assert_eq!(watcher.exits.load(Relaxed), 1);
        Ok(())
    }

    #[test]
    fn the_map_finds_lists_and_forgets() -> Result {
        let map = TaskMap::new()?;
        let mut count = 0;
        for task in task::all() {
            map.get_or_insert(&task, task.pid(), Reservation::new(GFP_KERNEL)?);
            assert_eq!(
                **map.get_or_insert(&task, -1, Reservation::new(GFP_KERNEL)?),
                task.pid()
            );
            count += 1;
        }
        assert!(count > 10);
        assert_eq!(map.iter().count(), count);
        assert_eq!(
            map.find(current!()).map(|pid| **pid),
            Some(current!().pid())
        );
        map.iter().for_each(|entry| map.remove(&entry));
        assert!(map.is_empty() && map.find(current!()).is_none());
        Ok(())
    }

    #[test]
    fn an_entry_is_queued_once() -> Result {
        let map = TaskMap::new()?;
        let entry = map.get_or_insert(current!(), (), Reservation::new(GFP_KERNEL)?);
        let drained = || {
            let mut count = 0;
            map.drain(1, |_| count += 1);
            count
        };
        for _ in 0..2 {
            map.enqueue(1, entry.as_arc_borrow());
            map.enqueue(1, entry.as_arc_borrow());
            assert_eq!((drained(), drained()), (1, 0));
        }
        Ok(())
    }

    #[test]
    fn kernel_threads_are_not_movable() -> Result {
        assert!(current!().is_kernel_thread() && !current!().is_movable());
        let init = task::by_pid(1).ok_or(ESRCH)?;
        assert!(!init.is_kernel_thread() && init.is_movable());
        assert!(init.process() != current!().process());
        Ok(())
    }
}
