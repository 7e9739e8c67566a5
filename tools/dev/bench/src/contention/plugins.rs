// SPDX-License-Identifier: GPL-2.0

//! Keeps the variants' plugins loaded, and activates them afresh for each trial.

use super::Variant;
use crate::mix::Cgroups;
use crate::plugin::{self, Plugin};
use crate::{system, testbed};
use anyhow::{ensure, Context, Result};
use corral_control::sysfs;
use serde::Serialize;
use std::{collections::BTreeMap, fmt};

#[derive(Default)]
pub struct Plugins(Vec<Plugin>);

/// What a plugin has done in one trial.
#[derive(Serialize)]
pub struct Activity {
    plugin: &'static str,
    /// The CPU time of its thread.
    cpu_s: f64,
    statistics: BTreeMap<String, u64>,
}

impl fmt::Display for Activity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: cpu_s {:.3}", self.plugin, self.cpu_s)?;
        let mut statistics = self.statistics.iter();
        statistics.try_for_each(|(name, value)| write!(out, "  {name} {value}"))
    }
}

impl Plugins {
    /// Loads those of `variant`, and leaves none active.
    pub fn load(&mut self, variant: Variant) -> Result<()> {
        for name in variant.plugins() {
            if self.get(name).is_err() {
                self.0.push(Plugin::load(name)?);
                plugin::deactivate_all()?;
            }
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Result<&Plugin> {
        let plugin = self.0.iter().find(|plugin| plugin.name == name);
        plugin.with_context(|| format!("none of the variants has the plugin {name}"))
    }

    /// Each of `settings` is named `PLUGIN.PARAMETER`.
    pub fn set(&self, settings: &[(String, String)]) -> Result<()> {
        for (name, value) in settings {
            let (plugin, parameter) = name
                .split_once('.')
                .context("name the plugin of each setting, as in dc.period_ms=200")?;
            self.get(plugin)?.set(parameter, value)?;
        }
        Ok(())
    }

    /// Does `work` under the plugins of `variant`, to which each of `cgroups` is an application
    /// that they know nothing of. Under stock Linux nothing is attached.
    pub fn run<T>(
        &self,
        variant: Variant,
        cgroups: &Cgroups,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Vec<Activity>)> {
        let is_pristine = testbed::read("pristine")? == "1";
        ensure!(is_pristine, "a register was left changed");
        if variant == Variant::Stock {
            return Ok((work()?, Vec::new()));
        }
        system::write("attach", &cgroups.rule())?;
        sysfs::write("plugin", variant.plugins().join(" "))?;
        let outcome = work()?;
        let activities = variant.plugins().iter().map(|name| self.activity(name));
        let activities = activities.collect::<Result<_>>()?;
        plugin::deactivate_all()?;
        sysfs::write("detach", cgroups.rule())?;
        Ok((outcome, activities))
    }

    fn activity(&self, name: &str) -> Result<Activity> {
        let plugin = self.get(name)?;
        plugin.ensure_running()?;
        let mut names = sysfs::list(&format!("plugins/{name}/stats"))?;
        // This one counts from the load, and so includes earlier trials.
        names.retain(|name| name != "decisions");
        let read = |name: String| plugin.statistic(&name).map(|value| (name, value));
        Ok(Activity {
            plugin: plugin.name,
            statistics: names.into_iter().map(read).collect::<Result<_>>()?,
            cpu_s: system::run_time_ns(plugin.thread()?)? as f64 / 1e9,
        })
    }
}
