// SPDX-License-Identifier: GPL-2.0

//! What is known of Corral's own plugins without loading them.

use corral_plugins::{Category, Entry, FromPolicy};
use corral_policy::{parameters::Field, Facilities, Policy, Resources, TextFile};

/// A plugin and two of its parameters, of which the first may not exceed the second unless that
/// is 0, for no limit.
pub(crate) const BOUNDS: [(&str, &str, &str); 1] = [("elastic", "min_threads", "max_threads")];

/// A plugin that comes with Corral.
pub struct Plugin {
    pub name: &'static str,
    pub owns: Resources,
    pub needs: Facilities,
    /// Its parameters of one line.
    pub fields: Vec<Field>,
    /// Those of several.
    pub files: &'static [TextFile],
}

impl FromPolicy for Plugin {
    fn from_policy<P: Policy>(entry: Entry) -> Self {
        Self {
            name: entry.name,
            owns: P::OWNS,
            needs: P::NEEDS,
            fields: corral_plugins::fields::<P>(),
            files: P::FILES,
        }
    }
}

impl Plugin {
    /// The name of each parameter, and what it reads as after loading.
    pub fn defaults(&self) -> Vec<(&'static str, String)> {
        let fields = self.fields.iter().map(|it| (it.name, default_of(it)));
        let files = self.files.iter().map(|it| (it.name, "none".into()));
        fields.chain(files).collect()
    }
}

/// The default of `field`, as sysfs spells it.
pub fn default_of(field: &Field) -> String {
    let mut text = String::new();
    // A default that its kind does not allow would not have compiled.
    let _ = field.kind.write(field.default, &mut text);
    text
}

/// Those that are for operators.
pub fn all() -> Vec<Plugin> {
    let mut plugins = corral_plugins::all::<Plugin>();
    plugins.retain(|plugin| !is_instrument(plugin.name));
    plugins
}

/// Whether `corralctl` measures through the plugin `name`, which is then not for operators.
pub fn is_instrument(name: &str) -> bool {
    corral_plugins::find(name).is_some_and(|entry| entry.category == Category::Instrument)
}

pub fn find(name: &str) -> Option<Plugin> {
    all().into_iter().find(|plugin| plugin.name == name)
}

/// Their names, for a message.
pub fn names() -> String {
    Vec::from_iter(all().iter().map(|plugin| plugin.name)).join(", ")
}

/// Whether the two are known to own the same resource.
pub fn are_rivals(one: &str, other: &str) -> bool {
    (find(one).zip(find(other))).is_some_and(|(one, other)| one.owns.overlaps(other.owns))
}
