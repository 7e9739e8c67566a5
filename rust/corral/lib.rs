// SPDX-License-Identifier: GPL-2.0

//! Corral: scheduler plugins in safe Rust, as loadable modules.
//!
//! A plugin is a [`Policy`](policy::Policy) and one use of [`plugin!`]; see
//! `Documentation/develop/writing-a-plugin.rst`. The rest of this crate is the loop around it.
//!
//! # Layers
//!
//! A module may use only those below it, which a test checks. It asks for work from above through
//! `deferred`.
//!
//! | Module | Job |
//! |---|---|
//! | `registration` | What plugins and the testbed register. |
//! | `sysfs` | `/sys/kernel/corral`. |
//! | `device` | `/dev/corral`. |
//! | `framework` | Joins the layers: hotplug, suspend, changes of rules, and two threads. |
//! | `host` | Loads, runs, records, watches and ejects plugins, and installs the hooks. |
//! | `enforce` | Puts plans in force, reviews threads, and undoes it all. |
//! | `view` | Keeps each plugin's view. |
//! | `membership` | The rules, and the application of each thread. |
//! | `clients` | The open pages, and their threads and applications. |
//! | `hardware` | Counters, Thread Director, and cache and bandwidth control. |
//! | `tasks` | The records of threads and applications, and the hooks that keep them. |
//! | `machine` | The usable CPUs, their topology, and the memory's peak bandwidth. |
//! | `processor` | CPUID and the model-specific registers. |
//! | `page` | The memory that is shared with a process. |
//! | `users` | Privilege, and each user's limits. |
//! | `deferred` | Requests for the housekeeper and the setup thread. |
//! | `trace` | The tracepoints. |
//! | `counters` | `events/`. |
//! | `error` | Errors with a message. |
//! | `published` | Snapshots. |
//! | `slot` | The places of the active plugins. |
//! | `time` | The clock. |
//!
//! # Lock order
//!
//! Outermost first:
//!
//! 1. `User::request_lock`, `Framework::plugin_files`, `Framework::group_files`,
//!    `PeakState::measuring` or `ThermalListener::socket`.
//! 2. `Host::control`. Only operators' requests wait for it.
//! 3. The CPU hotplug lock, which switching a hook takes; `Watchdog::threads`; `Activation::keeper`.
//! 4. `Enforcer::applied`.
//! 5. One of `Membership::state`, `Clients::updates`, `Rdt::state`, `Hardware::director`,
//!    `Machine::state`, `Migrations::in_flight` and `Mover::state`.
//! 6. `Client::owners`, then the other spinlocks that may sleep on a real-time kernel.
//! 7. The scheduler's `pi_lock` and run-queue locks.
//! 8. `Thread::state`, one at a time.
//! 9. A CPU's counters, then its `PqrState`, then a monitor; `PendingTasks::list`.
//! 10. The locks of an `Application`, a CPU's queues, `Clients::index` and each `Published`.
//!
//! From 4 on, no lock is held across a migration, a call into perf or a walk of all tasks, nor while
//! user memory is touched, and none is taken in `mmap`.

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod clients;
mod counters;
mod deferred;
mod device;
mod enforce;
mod error;
mod framework;
mod hardware;
mod host;
mod machine;
mod membership;
mod page;
pub mod processor;
mod published;
mod registration;
mod slot;
mod sysfs;
mod tasks;
mod time;
mod trace;
mod users;
mod view;

pub use corral_policy as policy;
pub use registration::{MockRegistration, Registration};

/// All that a plugin usually needs.
pub mod prelude {
    pub use crate::plugin;
    pub use corral_policy::prelude::*;
}

use corral_policy::Cpu;
use framework::{Framework, WorkThreads};
use host::{Recorder, WatchdogThread};
use kernel::{cpu::nr_cpu_ids, prelude::*, sync::Arc};
use kernel_ext::{chardev, hotplug, power};
use registration::FRAMEWORK;

module! {
    type: Corral,
    name: "corral",
    description: "Framework for scheduler plugins in safe Rust",
    license: "GPL",
}

/// The fields are dropped in this order: first the ways in, then every effect, then the threads.
struct Corral {
    _device: chardev::Registration<Framework>,
    _record_device: Option<chardev::Registration<Recorder>>,
    _files: sysfs::Files,
    _shutdown: Shutdown,
    _hotplug: hotplug::Registration<Framework>,
    _power: power::Registration<Framework>,
    _watchdog: WatchdogThread,
    _threads: WorkThreads,
}

struct Shutdown(Arc<Framework>);

impl Drop for Shutdown {
    fn drop(&mut self) {
        let _published = FRAMEWORK.lock().take();
        self.0.release_everything();
    }
}

impl kernel::Module for Corral {
    fn init(module: &'static ThisModule) -> Result<Self> {
        // SAFETY: This runs once.
        unsafe { FRAMEWORK.init() };
        if nr_cpu_ids() > Cpu::LIMIT {
            let (possible, limit) = (nr_cpu_ids(), Cpu::LIMIT);
            pr_err!("{possible} CPUs are possible, but the limit is {limit}; boot with nr_cpus=\n");
            return Err(EOVERFLOW);
        }

        let framework = Framework::new()?;
        let threads = WorkThreads::start(&framework)?;
        let watchdog = WatchdogThread::start(&framework.host.watchdog)?;
        let power = power::Registration::new(framework.clone())?;
        let hotplug = hotplug::Registration::new(c"corral:online", framework.clone())?;
        let shutdown = Shutdown(framework.clone());
        let files = sysfs::Files::new(&framework)?;
        // SAFETY: Nothing can fail after this, so it is dropped only when the module is unloaded.
        let device = unsafe { chardev::Registration::new(c"corral", module, framework.clone()) }?;
        let recorder = framework.host.recorder.clone();
        // SAFETY: As above. For the sake of that, the module loads without it if this fails.
        let recording = unsafe { chardev::Registration::new(c"corral-record", module, recorder) };
        if let Err(error) = &recording {
            pr_warn!("there is no /dev/corral-record: {error:?}\n");
        }
        *FRAMEWORK.lock() = Some(framework);
        Ok(Self {
            _device: device,
            _record_device: recording.ok(),
            _files: files,
            _shutdown: shutdown,
            _hotplug: hotplug,
            _power: power,
            _watchdog: watchdog,
            _threads: threads,
        })
    }
}
