// SPDX-License-Identifier: GPL-2.0

//! What is known of Corral's own plugins without loading them.

use crate::settings::{Setting, Values};
use corral_plugins::{Category, Entry, FromPolicy};
use corral_policy::{Facilities, PerfEvent, Policy, Resources};

/// A plugin and two of its parameters, of which the first may not exceed the second unless that
/// is 0, for no limit.
pub(crate) const BOUNDS: [(&str, &str, &str); 1] = [("elastic", "min_threads", "max_threads")];

/// A plugin that comes with Corral.
pub struct Plugin {
    pub name: &'static str,
    pub owns: Resources,
    pub needs: Facilities,
    /// It also refuses to start where the counters have no event for misses.
    pub needs_misses: bool,
    pub parameters: Vec<Setting>,
    is_instrument: bool,
}

impl FromPolicy for Plugin {
    fn from_policy<P: Policy>(entry: Entry) -> Self {
        let parameter = |name, values, default: String| Setting {
            name,
            values,
            default: default.into(),
            meaning: "",
        };
        let fields = corral_plugins::fields::<P>().into_iter().map(|field| {
            let mut default = String::new();
            // A default that its kind does not allow would not have compiled.
            let _ = field.kind.write(field.default, &mut default);
            parameter(field.name, Values::Of(field.kind), default)
        });
        let files = P::FILES.iter();
        let files = files.map(|file| parameter(file.name, Values::Lines(file), "none".into()));
        Self {
            name: entry.name,
            owns: P::OWNS,
            needs: P::NEEDS,
            needs_misses: P::NEEDS.contains(Facilities::COUNTERS)
                && P::COUNTING.big.contains(&PerfEvent::CacheMisses),
            parameters: fields.chain(files).collect(),
            is_instrument: entry.category == Category::Instrument,
        }
    }
}

/// The plugins that are for operators.
pub fn all() -> Vec<Plugin> {
    let mut plugins = corral_plugins::all::<Plugin>();
    plugins.retain(|plugin| !plugin.is_instrument);
    plugins
}

/// Whether `corralctl` measures through the plugin `name`, which is then not for operators.
pub fn is_instrument(name: &str) -> bool {
    let mut plugins = corral_plugins::all::<Plugin>().into_iter();
    plugins.any(|plugin| plugin.name == name && plugin.is_instrument)
}

pub fn find(name: &str) -> Option<Plugin> {
    all().into_iter().find(|plugin| plugin.name == name)
}

/// The parameters of the plugin `name`. None are known of a plugin from elsewhere.
pub fn parameters(name: &str) -> Vec<Setting> {
    find(name).map_or(Vec::new(), |plugin| plugin.parameters)
}

/// The names of the plugins, for a message.
pub fn names() -> String {
    Vec::from_iter(all().iter().map(|plugin| plugin.name)).join(", ")
}

/// Whether two plugins are known to own the same resource.
pub fn conflict(one: &str, other: &str) -> bool {
    let plugins = find(one).zip(find(other));
    plugins.is_some_and(|(one, other)| one.owns.overlaps(other.owns))
}
