// SPDX-License-Identifier: GPL-2.0

//! Which hooks are installed.

use crate::{
    deferred::REVIEW_ALL,
    error::{error_msg, MsgResult},
    hardware::Hardware,
    slot::PerSlot,
    tasks::{Tasks, YieldHooks, COUNTING, OWNS_MEMORY},
    view::Sources,
};
use corral_policy::Subscriptions;
use kernel::{
    prelude::*,
    sync::{aref::ARef, Arc},
    task::Task,
};
use kernel_ext::{
    compat::EOPNOTSUPP,
    sched_hooks::{Hook, Hooks, Observer},
};

/// These follow tasks, their affinity and their priority while anything is attached or active.
const LIFECYCLE: [Hook; 10] = [
    Hook::Exiting,
    Hook::AffinityChanging,
    Hook::AffinityOf,
    Hook::PolicyChanged,
    Hook::NiceChanging,
    Hook::Forked,
    Hook::Discarding,
    Hook::Forking,
    Hook::Executed,
    Hook::CgroupChanged,
];
/// The one on switches comes first, since only that undoes what the others note.
const YIELDING: [Hook; 5] = [
    Hook::Switching,
    Hook::Woken,
    Hook::Started,
    Hook::Migrating,
    Hook::Tick,
];
const RUNNABLE: Subscriptions = Subscriptions::ACTIVITY
    .and(Subscriptions::ACTIVE)
    .and(Subscriptions::INACTIVE)
    .and(Subscriptions::RUNNABLE);
const TICKED: Subscriptions = Subscriptions::ACTIVITY.and(Subscriptions::TICK);
const HARDWARE: Subscriptions = COUNTING.and(OWNS_MEMORY);

pub(super) struct InstalledHooks {
    sources: Sources,
    of_tasks: Hooks<Tasks>,
    of_hardware: Hooks<Hardware>,
    of_yielding: Hooks<YieldHooks>,
    /// Some of [`LIFECYCLE`] may be installed.
    has_lifecycle_hooks: bool,
    /// All of them are, and they work.
    follows_tasks: bool,
    follows_migrations: bool,
    pub(super) test_subject: Option<ARef<Task>>,
}

fn enable<T: Observer>(hooks: &mut Hooks<T>, hook: Hook) -> MsgResult {
    let refused = |errno| error_msg!(errno, "the kernel refused the hook {hook:?}: {errno:?}");
    hooks.enable(hook, true).map_err(refused)
}

fn disable<T: Observer>(hooks: &mut Hooks<T>, hook: Hook) {
    if let Err(errno) = hooks.enable(hook, false) {
        kernel::pr_warn_once!("cannot remove the hook {hook:?}: {errno:?}\n");
    }
}

/// The optional hooks of [`Tasks`], each with whether it is `needed`.
fn task_hooks(needed: Subscriptions, has_view: bool) -> [(Hook, bool); 4] {
    // A view must hear of a sleeper that wakes. The hardware's hook on switches tells it too.
    let for_view = has_view && !needed.overlaps(HARDWARE);
    [
        (Hook::Switching, needed.overlaps(RUNNABLE)),
        (Hook::Woken, needed.overlaps(RUNNABLE) || for_view),
        (Hook::Migrating, needed.overlaps(Subscriptions::MIGRATE)),
        (Hook::Tick, needed.overlaps(TICKED)),
    ]
}

/// The same for [`Hardware`].
fn hardware_hooks(needed: Subscriptions) -> [(Hook, bool); 3] {
    [
        (Hook::Mounting, needed.overlaps(OWNS_MEMORY)),
        (Hook::Switching, needed.overlaps(HARDWARE)),
        (Hook::Tick, needed.overlaps(HARDWARE)),
    ]
}

fn enable_wanted<T: Observer>(hooks: &mut Hooks<T>, wanted: &[(Hook, bool)]) -> MsgResult {
    for &(hook, is_wanted) in wanted {
        if is_wanted {
            enable(hooks, hook)?;
        }
    }
    Ok(())
}

/// Removing a function hook waits until every kernel thread has slept. A plugin that spins would
/// make that hang for good, with a lock that the loading of any module needs.
fn disable_unwanted<T: Observer>(
    hooks: &mut Hooks<T>,
    wanted: &[(Hook, bool)],
    is_quiescent: bool,
) {
    for &(hook, is_wanted) in wanted {
        if !is_wanted && (is_quiescent || !Hooks::<T>::is_on_function(hook)) {
            disable(hooks, hook);
        }
    }
}

impl InstalledHooks {
    /// They are large, so they are built in place on the heap.
    #[inline(never)]
    pub(super) fn new(sources: &Sources) -> Result<KBox<Self>> {
        let hooks = try_init!(Self {
            sources: sources.clone(),
            of_tasks: Hooks::new(sources.tasks.clone()),
            of_hardware: Hooks::new(sources.hardware.clone()),
            of_yielding: Hooks::new(Arc::new(YieldHooks(sources.tasks.clone()), GFP_KERNEL)?),
            has_lifecycle_hooks: false,
            follows_tasks: false,
            follows_migrations: false,
            test_subject: None,
        });
        KBox::init(hooks, GFP_KERNEL)
    }

    /// Installs the hooks that any managed task needs. Only [`Self::update`] removes them.
    pub(super) fn follow_tasks(&mut self) -> MsgResult {
        if self.follows_tasks {
            return Ok(());
        }
        self.sources.tasks.refill_spare_records();
        self.has_lifecycle_hooks = true;
        for hook in LIFECYCLE {
            enable(&mut self.of_tasks, hook)?;
        }
        let subject = self.test_subject.as_ref().ok_or(ENODEV)?;
        match self.sources.tasks.test_affinity_hook(subject) {
            Err(errno) if errno == EOPNOTSUPP => Err(error_msg!(
                errno,
                "this kernel hides changes of affinity from ftrace"
            )),
            tested => Ok(tested.map(|()| self.follows_tasks = true)?),
        }
    }

    /// Installs the hooks of a plugin with `subscriptions`.
    pub(super) fn enable_for(&mut self, subscriptions: Subscriptions) -> MsgResult {
        self.follow_tasks()?;
        enable_wanted(&mut self.of_tasks, &task_hooks(subscriptions, true))?;
        enable_wanted(&mut self.of_hardware, &hardware_hooks(subscriptions))
    }

    /// Leaves exactly the hooks that are needed, with the subscriptions of the `active` plugins.
    /// Says whether the one on migrations is new, so that slots may have an old core type.
    pub(super) fn update(
        &mut self,
        active: PerSlot<Option<Subscriptions>>,
        has_rules: bool,
        is_quiescent: bool,
    ) -> MsgResult<bool> {
        let (tasks, machine) = (&self.sources.tasks, &self.sources.machine);
        let rdt = &self.sources.hardware.rdt;
        let has_view = active.iter().any(Option::is_some);
        let is_idle = !has_view && !has_rules && tasks.threads.is_empty();
        if is_idle && is_quiescent && self.has_lifecycle_hooks {
            (self.has_lifecycle_hooks, self.follows_tasks) = (false, false);
            for hook in LIFECYCLE {
                disable(&mut self.of_tasks, hook);
            }
            self.of_tasks.synchronize();
            // For the records that late hooks have made.
            tasks.deferred.housekeeper.request(REVIEW_ALL);
        }

        let subscriptions = active.into_iter().flatten();
        let mut needed = subscriptions.fold(Subscriptions::NONE, Subscriptions::and);
        // On a hybrid machine, slots follow their threads' core type.
        if !is_idle && machine.topology().is_hybrid() {
            needed = needed.and(Subscriptions::MIGRATE);
        }
        let has_limits = rdt.has_limits();
        if has_limits {
            needed = needed.and(OWNS_MEMORY);
        }
        let (of_tasks, of_hardware) = (task_hooks(needed, has_view), hardware_hooks(needed));
        let yields = tasks.yielding.needs_hooks();
        let of_yielding = YIELDING.map(|hook| (hook, yields));
        // First, since one hook may take over from another.
        enable_wanted(&mut self.of_tasks, &of_tasks)?;
        enable_wanted(&mut self.of_hardware, &of_hardware)?;
        enable_wanted(&mut self.of_yielding, &of_yielding)?;
        disable_unwanted(&mut self.of_yielding, &of_yielding, is_quiescent);
        disable_unwanted(&mut self.of_tasks, &of_tasks, is_quiescent);
        disable_unwanted(&mut self.of_hardware, &of_hardware, is_quiescent);
        machine.keep_ticks(yields || needed.overlaps(TICKED.and(HARDWARE)));
        if has_limits {
            rdt.hold_for_limits();
        }
        let migrations = needed.overlaps(Subscriptions::MIGRATE);
        Ok(!core::mem::replace(&mut self.follows_migrations, migrations) && migrations)
    }
}
