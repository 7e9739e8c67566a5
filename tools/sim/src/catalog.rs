// SPDX-License-Identifier: GPL-2.0

//! The policies that a simulator knows, and the choosing of them by name.

use crate::{
    baselines::{optimal, Equal, Idle, Optimal, Random, Ucp},
    instance::DynPolicy,
    Machine,
};
use anyhow::{anyhow, bail, ensure, Context, Result};
use corral_io::escape::quoted;
use corral_plugins::{Category, Entry, FromPolicy};
use corral_policy::{
    parameters::Field, Counting, Error, Facilities, Policy, Resources, Subscriptions, TextFile,
    View,
};
use std::collections::{BTreeMap, BTreeSet};

/// The options that name a file of programs. Each selects one of the three simulators.
pub(crate) const PROFILES: &str = "--profiles";
pub(crate) const TRACES: &str = "--sf-traces";
pub(crate) const PROGRAMS: &str = "--programs";

/// A policy without its type, and a value for each of its parameters.
#[derive(Clone)]
pub(crate) struct Plugin {
    pub(crate) name: &'static str,
    pub(crate) owns: Resources,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) counting: Counting,
    pub(crate) needs: Facilities,
    pub(crate) files: &'static [TextFile],
    /// `period_ms`, then the policy's own.
    pub(crate) parameters: Vec<(Field, u64)>,
    /// Those of `files` that have been set. `None` empties one.
    pub(crate) texts: BTreeMap<&'static str, Option<String>>,
    /// The option for the only input on which it has anything to decide, if that is known.
    pub(crate) input: Option<&'static str>,
    /// Takes a seed.
    pub(crate) create: fn(u64) -> Box<dyn DynPolicy>,
    /// It cannot learn, so it is told the curves even online.
    pub(crate) is_oracle: bool,
    /// Refuses a machine and a number of programs that would take too long.
    pub(crate) check_size: fn(&Machine, usize) -> Result<()>,
}

impl Plugin {
    fn new<P: Policy>(name: &'static str, input: Option<&'static str>) -> Self {
        let fields = corral_plugins::fields::<P>().into_iter();
        Self {
            name,
            owns: P::OWNS,
            subscriptions: P::SUBSCRIPTIONS,
            counting: P::COUNTING,
            needs: P::NEEDS,
            files: P::FILES,
            parameters: fields.map(|field| (field, field.default)).collect(),
            texts: BTreeMap::new(),
            input,
            create: |_| Box::new(P::default()),
            is_oracle: false,
            check_size: |_, _| Ok(()),
        }
    }

    /// The values of the policy's own parameters, which leave out `period_ms`.
    pub(crate) fn values(&self) -> Vec<u64> {
        Vec::from_iter(self.parameters[1..].iter().map(|(_, value)| *value))
    }

    pub(crate) fn subscribes_to(&self, kinds: Subscriptions) -> bool {
        self.subscriptions.overlaps(kinds)
    }

    pub(crate) fn period_ns(&self) -> u64 {
        self.parameters[0].1 * 1_000_000
    }

    /// Refuses a `view` without the hardware that it needs, for which `reason` accounts.
    pub(crate) fn check_needs(&self, view: &View, reason: &'static str) -> corral_policy::Result {
        let is_missing = |&(one, _): &_| self.needs.contains(one) && !view.facilities.contains(one);
        let missing = Facilities::NAMED.into_iter().find(is_missing);
        missing.map_or(Ok(()), |(_, facility)| {
            Err(Error::Missing { facility, reason })
        })
    }

    /// Sets `PARAMETER` or `POLICY.PARAMETER`. Returns whether it has that.
    pub(crate) fn set(&mut self, key: &str, text: &str) -> Result<bool> {
        let name = match key.split_once('.') {
            Some((policy, name)) if policy == self.name => name,
            _ => key,
        };
        let mut parameters = self.parameters.iter_mut();
        if let Some((field, value)) = parameters.find(|(field, _)| field.name == name) {
            let refusal = |_| anyhow!("{name} is {}, not {}", field.kind, quoted(text));
            *value = field.kind.parse(text).map_err(refusal)?;
            return Ok(true);
        }
        let Some(file) = self.files.iter().find(|file| file.name == name) else {
            return Ok(false);
        };
        let text = (text != "none").then_some(text);
        if let Some(text) = text {
            let max = TextFile::MOST_BYTES;
            ensure!(text.len() <= max, "{name} is longer than {max} bytes");
            (file.check)(text).map_err(|error| anyhow!("{name}, {error}"))?;
        }
        self.texts.insert(file.name, text.map(String::from));
        Ok(true)
    }
}

impl FromPolicy for Plugin {
    fn from_policy<P: Policy>(entry: Entry) -> Self {
        let input = match entry.category {
            Category::Contention => Some(PROFILES),
            Category::CoreTypes => Some(TRACES),
            Category::Demand => Some(PROGRAMS),
            Category::Beacons | Category::Instrument => None,
        };
        Self::new::<P>(entry.name, input)
    }
}

/// Policies by name.
pub struct Catalog(Vec<Plugin>);

/// The policies of one simulation, which own different resources, and their settings.
#[derive(Clone)]
pub struct Choice(pub(crate) Vec<Plugin>);

impl Choice {
    /// The shortest time between its periodic decisions, or a second if it makes none.
    pub(crate) fn step_ns(&self) -> u64 {
        let periods = self.0.iter().map(Plugin::period_ns);
        periods.min().unwrap_or(1_000_000_000)
    }
}

impl Catalog {
    /// The baselines, and Corral's own policies that can be simulated.
    pub fn builtin() -> Self {
        let mut catalog = Self::all();
        catalog.0.retain(|plugin| plugin.input.is_some());
        catalog
    }

    fn all() -> Self {
        let input = Some(PROFILES);
        let mut plugins = vec![
            Plugin::new::<Equal>("equal", input),
            Plugin {
                is_oracle: true,
                ..Plugin::new::<Ucp>("ucp", input)
            },
            Plugin {
                create: |seed| Box::new(Random { seed }),
                ..Plugin::new::<Random>("random", input)
            },
            Plugin {
                is_oracle: true,
                check_size: optimal::check_size,
                ..Plugin::new::<Optimal>("optimal", input)
            },
        ];
        plugins.extend(corral_plugins::all::<Plugin>());
        Self(plugins)
    }

    /// Every plugin of Corral's, and the baselines that need no profiles.
    pub fn replayable() -> Self {
        let mut catalog = Self::all();
        catalog.0.retain(|plugin| !plugin.is_oracle);
        catalog
    }

    /// Adds `P`, in place of any policy that has its `name`.
    pub fn with<P: Policy>(mut self, name: &'static str) -> Self {
        self.0.retain(|plugin| plugin.name != name);
        self.0.push(Plugin::new::<P>(name, None));
        self
    }

    /// The name of each policy.
    pub fn names(&self) -> Vec<&'static str> {
        let names = self.0.iter().map(|plugin| plugin.name);
        ["none"].into_iter().chain(names).collect()
    }

    /// The name of each policy that can run on `input`.
    pub(crate) fn names_for(&self, input: &str) -> Vec<&'static str> {
        let mut plugins = self.0.clone();
        plugins.retain(|plugin| plugin.input.is_none_or(|own| own == input));
        Self(plugins).names()
    }

    /// The policy `name`, with default settings.
    pub(crate) fn find(&self, name: &str) -> Result<Plugin> {
        match self.0.iter().find(|plugin| plugin.name == name) {
            Some(plugin) => Ok(plugin.clone()),
            None if name == "none" => Ok(Plugin::new::<Idle>("none", None)),
            None => {
                let known = self.names().join(", ");
                bail!("there is no policy {}; choose from: {known}", quoted(name))
            }
        }
    }

    /// The policy `names`, or two such as `dino+lfoc`, with default settings.
    pub fn choose(&self, names: &str) -> Result<Choice> {
        let mut chosen = Vec::<Plugin>::new();
        for name in names.split('+').filter(|&name| name != "none") {
            let plugin = self.find(name)?;
            if let Some(other) = chosen.iter().find(|other| other.owns.overlaps(plugin.owns)) {
                bail!("{} and {name} own the same resource", other.name);
            }
            chosen.push(plugin);
        }
        // Placement goes first, so that memory is shared out between the final neighbours.
        chosen.sort_by_key(|plugin| !plugin.owns.overlaps(Resources::PLACEMENT));
        Ok(Choice(chosen))
    }

    /// Applies `PARAMETER=VALUE` to each policy of `choice` that has the parameter, or
    /// `POLICY.PARAMETER=VALUE` to one.
    ///
    /// Returns false if it is valid only for other policies, so that one list of settings can
    /// serve a whole comparison.
    pub fn set(&self, choice: &mut Choice, setting: &str) -> Result<bool> {
        let (key, value) = split_setting(setting)?;
        if set(&mut choice.0, key, value)? {
            return Ok(true);
        }
        let parameters = choice.0.iter().flat_map(|plugin| &plugin.parameters);
        let files = choice.0.iter().flat_map(|plugin| plugin.files);
        let names = parameters
            .map(|(field, _)| field.name)
            .chain(files.map(|file| file.name));
        let mut known = Vec::from_iter(BTreeSet::from_iter(names));
        known.extend(known.is_empty().then_some("none"));
        ensure!(
            set(&mut self.0.clone(), key, value)?,
            "there is no parameter {}; this policy has {}",
            quoted(key),
            known.join(", ")
        );
        Ok(false)
    }
}

/// The trimmed halves of `PARAMETER=VALUE`.
pub(crate) fn split_setting(setting: &str) -> Result<(&str, &str)> {
    let malformed = || format!("{} is not PARAMETER=VALUE", quoted(setting));
    let (key, value) = setting.split_once('=').with_context(malformed)?;
    Ok((key.trim(), value.trim()))
}

/// Returns whether any of `plugins` has the parameter.
fn set(plugins: &mut [Plugin], key: &str, text: &str) -> Result<bool> {
    let mut plugins = plugins.iter_mut();
    plugins.try_fold(false, |found, plugin| Ok(plugin.set(key, text)? || found))
}
