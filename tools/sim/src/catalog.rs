// SPDX-License-Identifier: GPL-2.0

//! The policies that a simulator knows, and the choosing of them by name.

use crate::{
    baselines::{optimal, Equal, Optimal, Random, Ucp},
    machine::Machine,
    seat::Instance,
};
use anyhow::{anyhow, bail, ensure, Result};
use corral_io::escape::quoted;
use corral_plugins::{Category, Entry, FromPolicy};
use corral_policy::{
    parameters::Field, Budget, Counting, Error, Facilities, Plan, Policy, Resources, Subscriptions,
    TextFile, View,
};
use std::collections::{BTreeMap, BTreeSet};

/// What describes the programs of a simulation.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Input {
    Profiles,
    Traces,
    Programs,
}

impl Input {
    /// The option that names its file.
    pub(crate) fn option(self) -> &'static str {
        match self {
            Self::Profiles => "--profiles",
            Self::Traces => "--sf-traces",
            Self::Programs => "--programs",
        }
    }
}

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
    /// The only input on which it has anything to decide, if that is known.
    pub(crate) input: Option<Input>,
    /// Takes a seed.
    pub(crate) create: fn(u64) -> Box<dyn Instance>,
    /// It cannot learn, so it is told the curves even online.
    pub(crate) is_oracle: bool,
    /// Refuses a machine and a number of programs that would take too long.
    pub(crate) admits: fn(&Machine, usize) -> Result<()>,
}

impl Plugin {
    fn new<P: Policy>(name: &'static str) -> Self {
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
            input: Some(Input::Profiles),
            create: |_| Box::new(P::default()),
            is_oracle: false,
            admits: |_, _| Ok(()),
        }
    }

    fn on(self, input: Option<Input>) -> Self {
        Self { input, ..self }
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
        set(std::slice::from_mut(self), key, text)
    }
}

impl FromPolicy for Plugin {
    fn from_policy<P: Policy>(entry: Entry) -> Self {
        Self::new::<P>(entry.name).on(match entry.category {
            Category::Contention => Some(Input::Profiles),
            Category::CoreTypes => Some(Input::Traces),
            Category::Demand => Some(Input::Programs),
            Category::Beacons | Category::Instrument => None,
        })
    }
}

/// Leaves everything to Linux.
#[derive(Default)]
struct Idle;

impl Policy for Idle {
    type Parameters = ();

    fn decide(&mut self, _: &View, (): &(), _: &mut Plan, _: &mut Budget) -> corral_policy::Result {
        Ok(())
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
        let mut plugins = vec![
            Plugin::new::<Equal>("equal"),
            Plugin {
                is_oracle: true,
                ..Plugin::new::<Ucp>("ucp")
            },
            Plugin {
                create: |seed| Box::new(Random::new(seed)),
                ..Plugin::new::<Random>("random")
            },
            Plugin {
                is_oracle: true,
                admits: optimal::admits,
                ..Plugin::new::<Optimal>("optimal")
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
        self.0.push(Plugin::new::<P>(name).on(None));
        self
    }

    /// The name of each policy.
    pub fn names(&self) -> Vec<&'static str> {
        let names = self.0.iter().map(|plugin| plugin.name);
        ["none"].into_iter().chain(names).collect()
    }

    /// The name of each policy that can run on `input`.
    pub(crate) fn names_for(&self, input: Input) -> Vec<&'static str> {
        let fitting = self
            .0
            .iter()
            .filter(|plugin| plugin.input.is_none_or(|own| own == input));
        ["none"]
            .into_iter()
            .chain(fitting.map(|plugin| plugin.name))
            .collect()
    }

    /// The policy `name`, with default settings.
    pub(crate) fn find(&self, name: &str) -> Result<Plugin> {
        match self.0.iter().find(|plugin| plugin.name == name) {
            Some(plugin) => Ok(plugin.clone()),
            None if name == "none" => Ok(Plugin::new::<Idle>("none")),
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
            if let Some(other) = chosen.iter().find(|it| it.owns.overlaps(plugin.owns)) {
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
        let (key, value) = (setting.split_once('='))
            .ok_or_else(|| anyhow!("{} is not PARAMETER=VALUE", quoted(setting)))?;
        let (key, value) = (key.trim(), value.trim());
        if set(&mut choice.0, key, value)? {
            return Ok(true);
        }
        let parameters = choice.0.iter().flat_map(|plugin| &plugin.parameters);
        let files = choice.0.iter().flat_map(|plugin| plugin.files);
        let names = parameters
            .map(|(field, _)| field.name)
            .chain(files.map(|file| file.name));
        let known = Vec::from_iter(BTreeSet::from_iter(names));
        ensure!(
            set(&mut self.0.clone(), key, value)?,
            "there is no parameter {}; this policy has {}",
            quoted(key),
            match known.is_empty() {
                true => "none".into(),
                false => known.join(", "),
            }
        );
        Ok(false)
    }
}

/// Returns whether any of `plugins` has the parameter.
fn set(plugins: &mut [Plugin], key: &str, text: &str) -> Result<bool> {
    let mut found = false;
    for plugin in plugins {
        let qualified = key.split_once('.').filter(|(it, _)| *it == plugin.name);
        let name = qualified.map_or(key, |(_, name)| name);
        for (field, value) in plugin.parameters.iter_mut().filter(|it| it.0.name == name) {
            let refusal = |_| anyhow!("{name} is {}, not {}", field.kind, quoted(text));
            *value = field.kind.parse(text).map_err(refusal)?;
            found = true;
        }
        for file in plugin.files.iter().filter(|file| file.name == name) {
            let text = Some(text).filter(|&text| text != "none");
            if let Some(text) = text {
                ensure!(
                    text.len() <= TextFile::MOST_BYTES,
                    "{name} is longer than {} bytes",
                    TextFile::MOST_BYTES
                );
                (file.check)(text).map_err(|flaw| anyhow!("{name}, {flaw}"))?;
            }
            plugin.texts.insert(file.name, text.map(String::from));
            found = true;
        }
    }
    Ok(found)
}
