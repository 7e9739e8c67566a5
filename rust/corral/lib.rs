// SPDX-License-Identifier: GPL-2.0

//! Corral: scheduler plugins in safe Rust, as loadable modules.
//!
//! A plugin is a [`Policy`](policy::Policy) and one use of [`plugin!`]; see
//! `Documentation/writing-a-plugin.rst`. The rest of this crate is the loop around it:
//! `tracker` observes, `runner` lets the plugin decide, `world` enforces, and `watchdog` contains.

#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod control;
mod counters;
mod device;
mod framework;
pub mod hardware;
mod housekeeper;
mod page;
mod plugin;
mod recording;
mod refusal;
mod runner;
mod sysfs;
mod trace;
mod tracker;
mod users;
mod watchdog;
mod world;

pub use corral_policy as policy;
pub use plugin::Registration;

/// All that a plugin usually needs.
pub mod prelude {
    pub use crate::plugin;
    pub use corral_policy::prelude::*;
}

use corral_policy::Cpu;
use framework::Framework;
use housekeeper::Housekeeper;
use kernel::{cpu::nr_cpu_ids, prelude::*, sync::Arc};
use kernel_ext::{chardev, hotplug, power};
use recording::Recorder;
use watchdog::Patrol;

module! {
    type: Corral,
    name: "corral",
    description: "Framework for scheduler plugins in safe Rust",
    license: "GPL",
}

kernel::sync::global_lock! {
    /// How plugins find the framework. Never held while another lock is taken.
    // SAFETY: `Corral::init` initialises it first, and no plugin can load before that is done.
    unsafe(uninit) static FRAMEWORK: Mutex<Option<Arc<Framework>>> = None;
}

/// The fields are dropped in this order: first the ways in, then every effect, then the rest.
struct Corral {
    _device: chardev::Registration<Framework>,
    _record_device: Option<chardev::Registration<Recorder>>,
    _files: sysfs::Files,
    _shutdown: Shutdown,
    _housekeeper: Housekeeper,
    _patrol: Patrol,
    _hotplug: hotplug::Registration<Framework>,
    _power: power::Registration<Framework>,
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
        let power = power::Registration::new(framework.clone())?;
        let hotplug = hotplug::Registration::new(c"corral:online", framework.clone())?;
        let patrol = Patrol::start(&framework.watchdog)?;
        let housekeeper = Housekeeper::spawn(framework.clone())?;
        let shutdown = Shutdown(framework.clone());
        let files = sysfs::Files::new(&framework)?;
        // SAFETY: Nothing can fail after this, so it is dropped only when the module is unloaded.
        let device = unsafe { chardev::Registration::new(c"corral", module, framework.clone()) }?;
        let recorder = framework.recorder.clone();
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
            _housekeeper: housekeeper,
            _patrol: patrol,
            _hotplug: hotplug,
            _power: power,
        })
    }
}
