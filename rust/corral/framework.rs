// SPDX-License-Identifier: GPL-2.0

//! Joins the layers, and follows the events that concern several of them: hotplug, suspend, and the
//! work that was deferred to Corral's two threads.

mod group_files;
mod rules;
mod work_threads;

pub(crate) use group_files::GroupFiles;
pub(crate) use rules::Subject;
pub(crate) use work_threads::WorkThreads;

use crate::{
    clients::Clients,
    counters::Counter,
    deferred::{COUNTERS, RETRY, REVIEW_ALL},
    enforce::Enforcer,
    error::ErrorMsg,
    hardware::Hardware,
    host::Host,
    machine::{Machine, Settings},
    membership::Membership,
    processor::CpuOps,
    published::Published,
    tasks::Tasks,
    time::now_ns,
    users::{Caller, Users},
    view::Sources,
};
use corral_policy::CpuSet;
use kernel::{
    cpu::CpuId,
    new_mutex,
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc, Mutex,
    },
    time::{delay::fsleep, Delta},
};
use kernel_ext::{cpu, hotplug, kthread::cond_resched, power, sysfs::Directory};

/// How long unloading waits for tasks before it names them in the log.
const UNLOAD_NOTICE_NS: u64 = 10_000_000_000;
const MAX_NAMED_TASKS: usize = 8;

#[pin_data]
pub(crate) struct Framework {
    #[pin]
    pub(crate) host: Host,
    pub(crate) enforcer: Arc<Enforcer>,
    pub(crate) membership: Arc<Membership>,
    pub(crate) clients: Arc<Clients>,
    pub(crate) hardware: Arc<Hardware>,
    pub(crate) machine: Arc<Machine>,
    pub(crate) tasks: Arc<Tasks>,
    #[pin]
    pub(crate) users: Users,
    pub(crate) self_attach: AtomicFlag,
    /// The CPUs that were online at load are all known.
    pub(crate) is_loaded: AtomicFlag,
    #[pin]
    pub(crate) last_error: Published<Option<Arc<ErrorMsg>>>,
    /// `groups/` and `plugins/` in sysfs. `None` until the module has loaded, and again at unload.
    #[pin]
    pub(crate) group_files: Mutex<Option<GroupFiles>>,
    #[pin]
    pub(crate) plugin_files: Mutex<Option<Directory>>,
}

impl Framework {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let (tasks, machine) = (Tasks::new()?, Machine::new()?);
        let (hardware, clients) = (Hardware::new(&tasks, &machine)?, Clients::new(&tasks)?);
        let membership = Membership::new(&tasks)?;
        let sources = Sources {
            tasks,
            machine,
            hardware,
            clients,
        };
        let enforcer = &Enforcer::new(sources.clone(), membership.clone())?;
        let framework = try_pin_init!(Self {
            host <- Host::new(enforcer),
            enforcer: enforcer.clone(),
            membership,
            clients: sources.clients,
            hardware: sources.hardware,
            machine: sources.machine,
            tasks: sources.tasks,
            users <- Users::new(),
            self_attach: AtomicFlag::new(false),
            is_loaded: AtomicFlag::new(false),
            last_error <- Published::new(None),
            group_files <- new_mutex!(None),
            plugin_files <- new_mutex!(None),
        });
        Arc::pin_init(framework, GFP_KERNEL)
    }

    /// Takes in the machine as it is now, as far as memory allows, and the rest later.
    pub(crate) fn update_topology(&self) -> Result {
        let updated = self.machine.update();
        self.topology_changed();
        updated.inspect_err(|_| self.tasks.deferred.out_of_memory())
    }

    /// Brings the registers in line with a new topology. The housekeeper, the setup thread and the
    /// plugins follow.
    fn topology_changed(&self) {
        let machine = &self.machine;
        machine.with_latest(|topology| {
            self.tasks.set_big_cpus(&topology.online, &topology.big);
            self.tasks.yielding.set_siblings(&topology.siblings);
        });
        self.hardware.update();
        self.tasks.subscribers.notify_reconfigured();
        // Threads cannot be put on a new CPU until it is active, and nothing says when that is.
        let are_active = machine.topology().online.is_within(&CpuSet(cpu::active()));
        let must_retry = !are_active && !machine.is_suspended();
        let retry = if must_retry { RETRY } else { 0 };
        self.tasks.deferred.housekeeper.request(REVIEW_ALL | retry);
    }

    /// Changes the operator's settings, and waits until threads and counters have followed.
    pub(crate) fn configure(&self, change: impl FnOnce(&mut Settings)) -> Result {
        self.machine.configure(change)?;
        self.topology_changed();
        self.enforcer.settle();
        self.tasks.deferred.setup.flush();
        Ok(())
    }

    /// Puts `model` in the place of the processor, or the processor back in its place. Nothing uses
    /// the previous one once this returns.
    pub(crate) fn set_model(&self, model: Option<Arc<dyn CpuOps>>) -> Result {
        self.machine.set_model(model)?;
        let _ = self.update_topology();
        self.hardware.perf.probe();
        self.hardware.perf.wait_for_closing();
        self.tasks.subscribers.notify_reconfigured();
        Ok(())
    }

    /// Lets an operator read the state as of all that the hooks have seen. Other readers must not
    /// be able to keep the housekeeper from its rest.
    pub(crate) fn catch_up_for(&self, reader: &Caller) {
        if reader.is_privileged() {
            self.tasks.deferred.housekeeper.flush();
        }
    }

    /// Gives every task its affinity and priority back, for the unloading of the module.
    pub(crate) fn release_everything(&self) {
        self.membership.clear_rules();
        // A fork that began under an imposed mask has to be seen to its end, however long it takes:
        // nothing could give its child the right mask afterwards.
        let mut notice_ns = Some(now_ns() + UNLOAD_NOTICE_NS);
        loop {
            self.enforcer.review_all();
            self.enforcer.wait_for_migrations();
            if self.tasks.threads.is_empty() {
                return;
            }
            if notice_ns.take_if(|at_ns| now_ns() > *at_ns).is_some() {
                for thread in self.tasks.threads.iter().take(MAX_NAMED_TASKS) {
                    let pid = thread.task().pid();
                    pr_info!("unloading waits for task {pid} to end its fork or be restored\n");
                }
            }
            fsleep(Delta::from_millis(10));
        }
    }

    fn set_online(&self, cpu: CpuId, is_online: bool) {
        self.machine.set_online(cpu, is_online);
        // While the module loads, this is called for each CPU that is online.
        if self.is_loaded.load(Relaxed) && !self.machine.is_suspended() {
            self.tasks.deferred.counters.bump(Counter::CpuChanges);
            let _ = self.update_topology();
        }
        self.hardware.perf.close(cpu, true);
        self.tasks.deferred.setup.request(COUNTERS);
    }
}

/// The callbacks take only locks whose holders wait for no task.
impl hotplug::Handler for Framework {
    fn online(&self, cpu: CpuId) {
        self.set_online(cpu, true);
    }

    fn offline(&self, cpu: CpuId) {
        self.set_online(cpu, false);
    }
}

impl power::Handler for Framework {
    fn going_down(&self) {
        let had_director = self.hardware.is_director_on();
        self.machine.set_going_down();
        self.hardware.update();
        // A table that ran on across a kexec would overwrite the next kernel's memory.
        self.hardware.update_listener();
        self.hardware.perf.close_all();
        if had_director {
            pr_info!("turned Thread Director off\n");
        }
    }

    /// Registers lose their contents, the boot CPU's without a hotplug callback, and the other CPUs
    /// go while tasks are frozen and cpusets look away. So all is undone beforehand, plans are
    /// dropped meanwhile, and the first plan afterwards starts from scratch.
    fn set_asleep(&self, asleep: bool) {
        if self.machine.is_suspended() == asleep {
            return;
        }
        self.machine.set_suspended(asleep);
        if asleep {
            self.tasks.deferred.counters.bump(Counter::Suspends);
            self.enforcer.withdraw_all();
            self.hardware.update();
            self.hardware.perf.close_all();
            for thread in self.tasks.threads.iter() {
                thread.state.lock().discard_open_samples();
                cond_resched();
            }
            self.enforcer.settle();
        } else {
            // A CPU may have failed to come back.
            self.enforcer.withdraw_all();
            let _ = self.update_topology();
        }
    }
}
