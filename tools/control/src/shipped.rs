// SPDX-License-Identifier: GPL-2.0

//! What is known of Corral's own plugins without loading them.

use corral_plugins::{
    aarr::Aarr, beacon::Beacons, dc::DivideAndContent, dino::Dino, elastic::Elastic, fair::Fair,
    hsp::Hsp, lfoc::Lfoc,
};
use corral_sim::policy::{
    parameters::{Field, Kind, Parameters},
    Facilities, Policy, Resources, TextFile,
};

/// The plugins through which `corralctl` measures. They are not for operators.
pub const INSTRUMENTS: [&str; 2] = ["profiler", "recorder"];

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

impl Plugin {
    fn new<P: Policy>(name: &'static str) -> Self {
        let period = Field {
            name: "period_ms",
            kind: Kind::number(1, 60_000),
            default: P::PERIOD_MS.into(),
        };
        Self {
            name,
            owns: P::OWNS,
            needs: P::NEEDS,
            fields: [&[period], P::Parameters::FIELDS].concat(),
            files: P::FILES,
        }
    }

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

pub fn all() -> Vec<Plugin> {
    vec![
        Plugin::new::<Elastic>("elastic"),
        Plugin::new::<Aarr>("aarr"),
        Plugin::new::<Hsp>("hsp"),
        Plugin::new::<Lfoc>("lfoc"),
        Plugin::new::<Dino>("dino"),
        Plugin::new::<DivideAndContent>("dc"),
        Plugin::new::<Fair>("fair"),
        Plugin::new::<Beacons>("beacon"),
    ]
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
