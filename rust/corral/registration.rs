// SPDX-License-Identifier: GPL-2.0

//! What other modules register: a plugin, or a model of a processor.

use crate::{framework::Framework, host::Plugin, processor::CpuOps, sysfs};
use corral_policy::Policy;
use kernel::{module_param::ModuleParamAccess, prelude::*, sync::Arc};
use kernel_ext::{compat, sysfs::Directory};

kernel::sync::global_lock! {
    /// How they find the framework. Never held while another lock is taken.
    // SAFETY: `Corral::init` initialises it first, and no other module can load until it is done.
    pub(crate) unsafe(uninit) static FRAMEWORK: Mutex<Option<Arc<Framework>>> = None;
}

/// Declares the module of a plugin.
///
/// ```ignore
/// corral::plugin! {
///     policy: Partition,
///     name: "corral_partition",
///     description: "Gives each application its own CPUs",
/// }
/// ```
///
/// `name` is that of the module. Without its `corral_`, it is the plugin's name in sysfs. The
/// module gets one parameter, `activate`.
#[macro_export]
macro_rules! plugin {
    (policy: $policy:ty, name: $name:tt, description: $description:tt $(,)?) => {
        ::kernel::prelude::module! {
            type: PluginModule,
            name: $name,
            description: $description,
            license: "GPL",
            params: {
                activate: u8 {
                    default: 1,
                    description: "0 loads the plugin without activating it",
                },
            },
        }

        struct PluginModule {
            _registration: $crate::Registration,
        }

        impl ::kernel::Module for PluginModule {
            fn init(module: &'static ::kernel::ThisModule) -> ::kernel::error::Result<Self> {
                let activate = &module_parameters::activate;
                let _registration = $crate::Registration::new::<$policy>(module, $name, activate)?;
                Ok(Self { _registration })
            }
        }
    };
}

/// Keeps a plugin registered. [`plugin!`](crate::plugin!) makes one, and drops it at unload.
pub struct Registration {
    framework: Arc<Framework>,
    plugin: Arc<Plugin>,
    files: Option<[Directory; 2]>,
}

impl Registration {
    /// Registers `P` as the plugin of the module `module_name`, and activates it if its resources
    /// are free and `activate` is not 0.
    #[doc(hidden)]
    pub fn new<P: Policy>(
        module: &'static ThisModule,
        module_name: &'static str,
        activate: &ModuleParamAccess<u8>,
    ) -> Result<Self> {
        let name = module_name.strip_prefix("corral_").unwrap_or(module_name);
        let this = Self::register(Plugin::new::<P>(module, name)?)?;
        if compat::parameter(activate) != 0 {
            this.activate();
        }
        Ok(this)
    }

    fn register(plugin: Plugin) -> Result<Self> {
        let name = plugin.name;
        if !plugin.has_usable_names() {
            pr_err!(
                "{name}: a name of the plugin, a parameter or a statistic is taken or malformed\n"
            );
            return Err(EINVAL);
        }
        let framework = FRAMEWORK.lock().clone().ok_or(ENODEV)?;
        let plugin = Arc::new(plugin, GFP_KERNEL)?;
        framework.host.add(plugin.clone())?;
        let mut this = Self {
            framework,
            plugin,
            files: None,
        };
        let parent = this.framework.plugin_files.lock();
        let directory = parent.as_ref().ok_or(ENODEV)?;
        let files = sysfs::plugin_files(directory, &this.framework, &this.plugin)?;
        this.files = Some(files);
        drop(parent);
        Ok(this)
    }

    fn activate(&self) {
        let name = self.plugin.name;
        match self.framework.host.activate_beside_others(&self.plugin) {
            Ok(false) => {}
            Ok(true) => pr_info!(
                "{name} is active; next, start a program with `corralctl run -- CMD` or write a \
                 pid or cgroup to /sys/kernel/corral/attach\n"
            ),
            Err(error) => pr_info!(
                "{name} is loaded but not active: {}; to switch, write {name} to \
                 /sys/kernel/corral/plugin\n",
                format_args!("{error}")
            ),
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.files = None;
        let host = &self.framework.host;
        host.remove(&self.plugin);
        host.watchdog.wait_for_abandoned(&self.plugin);
    }
}

/// Keeps a model in the place of the processor; `features/` says `modelled` meanwhile.
///
/// Register the model's PMU first. Dropping this resets its registers and ends all calls to it.
pub struct MockRegistration(Arc<Framework>);

impl MockRegistration {
    /// Fails with `EBUSY` if there is a model already.
    pub fn new(model: Arc<dyn CpuOps>) -> Result<Self> {
        let framework = FRAMEWORK.lock().clone().ok_or(ENODEV)?;
        framework.set_model(Some(model))?;
        Ok(Self(framework))
    }
}

impl Drop for MockRegistration {
    fn drop(&mut self) {
        // Going back to the native processor cannot fail.
        let _ = self.0.set_model(None);
    }
}
