// SPDX-License-Identifier: GPL-2.0

//! The catalogue of the plugins that come with Corral: one [`Entry`] for each folder of
//! `rust/plugins`. Every tool that lists plugins takes them from [`all`].

use corral_policy::{
    parameters::{Field, Parameters},
    Policy,
};

pub use corral_aarr as aarr;
pub use corral_beacon as beacon;
pub use corral_dc as dc;
pub use corral_dino as dino;
pub use corral_elastic as elastic;
pub use corral_fair as fair;
pub use corral_hsp as hsp;
pub use corral_lfoc as lfoc;
pub use corral_profiler as profiler;
pub use corral_recorder as recorder;

/// What a plugin goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    /// How many cores programs use.
    Demand,
    /// The loops that programs announce.
    Beacons,
    /// The speed of programs on big and small cores.
    CoreTypes,
    /// Contention for caches and memory.
    Contention,
    /// Nothing: `corralctl` measures through it, and it is not for operators.
    Instrument,
}

/// What the tools know of a plugin, beyond what its [`Policy`] declares.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub name: &'static str,
    pub category: Category,
}

/// What a tool makes of each plugin.
pub trait FromPolicy {
    fn from_policy<P: Policy>(entry: Entry) -> Self;
}

/// Every plugin, in the order in which lists show them.
pub fn all<T: FromPolicy>() -> Vec<T> {
    use Category::*;
    let entry = |name, category| Entry { name, category };
    vec![
        T::from_policy::<elastic::Elastic>(entry("elastic", Demand)),
        T::from_policy::<aarr::Aarr>(entry("aarr", CoreTypes)),
        T::from_policy::<hsp::Hsp>(entry("hsp", CoreTypes)),
        T::from_policy::<lfoc::Lfoc>(entry("lfoc", Contention)),
        T::from_policy::<dino::Dino>(entry("dino", Contention)),
        T::from_policy::<dc::DivideAndContent>(entry("dc", Contention)),
        T::from_policy::<fair::Fair>(entry("fair", Contention)),
        T::from_policy::<beacon::Beacons>(entry("beacon", Beacons)),
        T::from_policy::<profiler::Profiler>(entry("profiler", Instrument)),
        T::from_policy::<recorder::Recorder>(entry("recorder", Instrument)),
    ]
}

/// The parameters of a plugin whose policy is `P`: `period_ms`, then the policy's own.
pub fn fields<P: Policy>() -> Vec<Field> {
    [&[Field::period_ms(P::PERIOD_MS)], P::Parameters::FIELDS].concat()
}
