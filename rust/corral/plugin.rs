// SPDX-License-Identifier: GPL-2.0

//! The plugin API: turns a [`Policy`] into a module.

mod text;

pub(crate) use text::{Edition, Text};

use crate::{
    framework::Framework,
    sysfs,
    tracker::{COUNTING, OWNS_MEMORY},
    FRAMEWORK,
};
use corral_policy::{
    self as policy,
    parameters::{Field, Kind, Parameters},
    Budget, Counting, Event, Facilities, Plan, Policy, Resources, Sample, Subscriptions, Survey,
    TextFile, View,
};
use kernel::{
    module_param::ModuleParamAccess,
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed, Release},
        Arc,
    },
};
use kernel_ext::{compat, sysfs::Directory};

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

/// A [`Policy`] without its type.
pub(crate) trait Instance {
    fn start(&mut self, view: &View) -> policy::Result;
    fn on_file(&mut self, name: &str, text: Option<&str>) -> policy::Result;
    fn on_event(&mut self, event: &Event) -> policy::Result;
    fn on_events_dropped(&mut self, count: u64);
    fn decide(&mut self, view: &View, values: &[u64], plan: &mut Plan) -> policy::Result;
    fn survey(&self, view: &View, values: &[u64], plan: &Plan) -> policy::Result<Survey>;
    fn publish(&self, plugin: &Plugin) -> Result;
}

impl<P: Policy> Instance for P {
    fn start(&mut self, view: &View) -> policy::Result {
        Policy::start(self, view)
    }

    fn on_file(&mut self, name: &str, text: Option<&str>) -> policy::Result {
        Policy::on_file(self, name, text)
    }

    fn on_event(&mut self, event: &Event) -> policy::Result {
        Policy::on_event(self, event)
    }

    fn on_events_dropped(&mut self, count: u64) {
        Policy::on_events_dropped(self, count);
    }

    fn decide(&mut self, view: &View, values: &[u64], plan: &mut Plan) -> policy::Result {
        let parameters = P::Parameters::from_values(values);
        Policy::decide(self, view, &parameters, plan, &mut Budget::default())
    }

    fn survey(&self, view: &View, values: &[u64], plan: &Plan) -> policy::Result<Survey> {
        let parameters = P::Parameters::from_values(values);
        Survey::take(view, plan, &|app| Policy::assess(self, app, &parameters))
    }

    fn publish(&self, plugin: &Plugin) -> Result {
        for ((_, read), (_, published)) in P::STATISTICS.iter().zip(&plugin.statistics) {
            published.store(read(self), Relaxed);
        }
        for ((_, write), (_, published)) in P::REPORTS.iter().zip(&plugin.reports) {
            published.set(Edition::new(&|out| write(self, out))?);
        }
        Ok(())
    }
}

/// A loaded plugin. It points into the plugin's module, so every reference to it is gone by the
/// time its [`Registration`] has been dropped.
pub(crate) struct Plugin {
    pub(crate) module: &'static ThisModule,
    pub(crate) name: &'static str,
    pub(crate) owns: Resources,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) needs: Facilities,
    pub(crate) counting: Counting,
    pub(crate) create: fn() -> Result<KBox<dyn Instance>>,
    /// `period_ms`, then the policy's own.
    pub(crate) parameters: KVec<(Field, Atomic<u64>)>,
    pub(crate) statistics: KVec<(&'static str, Atomic<u64>)>,
    pub(crate) files: KVec<(TextFile, Text)>,
    pub(crate) reports: KVec<(&'static str, Text)>,
    pub(crate) decisions: Atomic<u64>,
    pub(crate) has_all_files: AtomicFlag,
}

impl Plugin {
    fn new<P: Policy>(module: &'static ThisModule, name: &'static str) -> Result<Self> {
        let period = const {
            let period = Field {
                name: "period_ms",
                kind: Kind::number(1, 60_000),
                default: P::PERIOD_MS as u64,
            };
            assert!(
                period.kind.allows(period.default),
                "PERIOD_MS is out of range"
            );
            period
        };
        let subscriptions = const {
            let Counting { big, small, .. } = P::COUNTING;
            let fits = big.len() <= Sample::MOST_EVENTS && small.len() <= Sample::MOST_EVENTS;
            assert!(fits, "COUNTING has too many events");
            let mut all = Subscriptions(P::SUBSCRIPTIONS.0 & !COUNTING.and(OWNS_MEMORY).0);
            if !P::COUNTING.is_none() {
                all = all.and(COUNTING);
            }
            if P::OWNS.overlaps(Resources::MEMORY) {
                all = all.and(OWNS_MEMORY);
            }
            all
        };
        let mut parameters = KVec::new();
        for field in Iterator::chain([period].iter(), P::Parameters::FIELDS) {
            parameters.push((*field, Atomic::new(field.default)), GFP_KERNEL)?;
        }
        let mut statistics = KVec::new();
        for (name, _) in P::STATISTICS {
            statistics.push((*name, Atomic::new(0)), GFP_KERNEL)?;
        }
        let mut files = KVec::new();
        for file in P::FILES {
            files.push((*file, Text::new()?), GFP_KERNEL)?;
        }
        let mut reports = KVec::new();
        for (name, _) in P::REPORTS {
            reports.push((*name, Text::new()?), GFP_KERNEL)?;
        }
        Ok(Self {
            module,
            name,
            owns: P::OWNS,
            subscriptions,
            needs: P::NEEDS,
            counting: P::COUNTING,
            create: || Ok(KBox::new(P::default(), GFP_KERNEL)?),
            parameters,
            statistics,
            files,
            reports,
            decisions: Atomic::new(0),
            has_all_files: AtomicFlag::new(false),
        })
    }

    pub(crate) fn period_ns(&self) -> u64 {
        let period = self.parameters.first();
        period.map_or(0, |(_, ms)| ms.load(Relaxed)) * 1_000_000
    }

    /// The current values of the policy's own parameters.
    pub(crate) fn values(&self) -> impl Iterator<Item = u64> + '_ {
        (self.parameters.iter().skip(1)).map(|(_, value)| value.load(Relaxed))
    }

    /// Checks that every name makes a file of its own in sysfs.
    fn has_usable_names(&self) -> bool {
        fn usable<'a>(names: impl Iterator<Item = &'a str> + Clone) -> bool {
            names.clone().all(|name| {
                (1..=64).contains(&name.len())
                    && name
                        .bytes()
                        .all(|it| it.is_ascii_alphanumeric() || it == b'_')
                    && names.clone().filter(|other| *other == name).count() == 1
            })
        }
        let parameters = self.parameters.iter().map(|(field, _)| field.name);
        let statistics = self.statistics.iter().map(|(name, _)| *name);
        let parameters = Iterator::chain(parameters, self.files.iter().map(|it| it.0.name));
        let statistics = Iterator::chain(statistics, self.reports.iter().map(|it| it.0));
        usable([self.name, "none"].into_iter())
            && usable(Iterator::chain(parameters, ["stats"]))
            && usable(Iterator::chain(statistics, ["decisions"]))
    }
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
        framework.control.lock().add(plugin.clone())?;
        let mut this = Self {
            framework,
            plugin,
            files: None,
        };

        let control = this.framework.control.lock();
        let parent = control.plugin_files.as_ref().ok_or(ENODEV)?;
        this.files = Some(sysfs::plugin_files(parent, &this.framework, &this.plugin)?);
        this.plugin.has_all_files.store(true, Release);
        drop(control);
        Ok(this)
    }

    fn activate(&self) {
        let (mut control, name) = (self.framework.control.lock(), self.plugin.name);
        // A write to `plugin` may have come since it was registered.
        if control
            .active()
            .any(|active| Arc::ptr_eq(active, &self.plugin))
        {
            return;
        }
        match control.activate_beside_others(&self.framework, &self.plugin) {
            Ok(()) => pr_info!(
                "{name} is active; next, start a program with `corralctl run -- CMD` or write a \
                 pid or cgroup to /sys/kernel/corral/attach\n"
            ),
            Err(refusal) => pr_info!(
                "{name} is loaded but not active: {}; to switch, write {name} to \
                 /sys/kernel/corral/plugin\n",
                format_args!("{refusal}")
            ),
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.files = None;
        (self.framework.control.lock()).remove(&self.framework, &self.plugin);
        self.framework.watchdog.outwait_strays(&self.plugin);
    }
}
