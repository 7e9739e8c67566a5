// SPDX-License-Identifier: GPL-2.0

//! A configuration file, checked as far as can be without the kernel.

use super::{peak, VERSION};
use crate::rule_target::RuleTarget;
use anyhow::{anyhow, Result};
use corral_control::{
    rules::{KINDS, MAX_PATH_RULES},
    settings,
    toml::{self, Document, Location, OneOrMany, Table, Value},
    PluginSpec,
};
use serde::Deserialize;
use std::path::Path;

pub(crate) struct File {
    document: Document,
    /// It has nothing but comments and its version.
    pub(super) is_empty: bool,
    /// The plugins that the key `plugin` names.
    pub(super) active: Vec<String>,
    /// Each plugin that is active or has a table, with the location of that table or else its name.
    pub(super) plugins: Table<(PluginSpec, Location)>,
    pub(super) rules: Vec<(&'static str, RuleTarget, Location)>,
    /// The settings that it has, as they are written to sysfs.
    pub(super) settings: Table<String>,
    /// See [`peak::MACHINE`].
    pub(super) peak_machine: String,
}

/// The keys of the top table, other than the version and those of [`settings::ALL`].
#[derive(Default, Deserialize)]
#[serde(default)]
struct Lists {
    plugin: OneOrMany<String>,
    attach: OneOrMany<Value>,
    borrow: OneOrMany<Value>,
    exclude: OneOrMany<Value>,
    peak_machine: String,
    plugins: Table<Table>,
}

impl File {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::new(toml::read(path)?)
    }

    pub(super) fn new(document: Document) -> Result<Self> {
        document.check_version(VERSION)?;
        let (top, known): (Table, _) = (document.decode()?, keys());
        let mut settings = Table::new();
        for (key, value) in &top {
            let location = document.at(key);
            if let Some(setting) = settings::find(&settings::ALL, key) {
                settings.insert(key.clone(), setting.values.read(value, &location)?);
            } else if !known.contains(&key.as_str()) {
                return Err(location.unknown_key(&known.join(", ")));
            }
        }
        let tables = document.at("plugins").require_table();
        tables.map_err(|error| anyhow!("{error}; to choose plugins, write `plugin`"))?;
        let lists: Lists = document.decode()?;

        let mut file = Self {
            document,
            is_empty: top.keys().all(|key| key == "version"),
            active: Vec::new(),
            plugins: Table::new(),
            rules: Vec::new(),
            settings,
            peak_machine: lists.peak_machine,
        };
        file.add_rules("attach", &lists.attach.0)?;
        file.add_rules("borrow", &lists.borrow.0)?;
        file.add_rules("exclude", &lists.exclude.0)?;
        file.add_active(&lists.plugin.0)?;
        for (plugin, parameters) in &lists.plugins {
            file.add_parameters(plugin, parameters)?;
        }
        Ok(file)
    }

    fn add_rules(&mut self, kind: &'static str, list: &[Value]) -> Result<()> {
        for (value, location) in self.document.at(kind).zip(list) {
            if self.rules.len() == MAX_PATH_RULES {
                return Err(location.error(format!("there may be at most {MAX_PATH_RULES} rules")));
            }
            let target = match value {
                Value::Text(text) => location.annotate(RuleTarget::parse(text))?,
                Value::Integer(pid) => RuleTarget::Pid(*pid as u32),
                _ => return Err(location.must_be("a string")),
            };
            if let RuleTarget::Pid(_) = target {
                let cause = "a pid does not outlast a reboot; name a cgroup or a unit";
                return Err(location.error(cause));
            }
            self.rules.push((kind, target, location));
        }
        Ok(())
    }

    fn add_active(&mut self, list: &[String]) -> Result<()> {
        for (names, location) in self.document.at("plugin").zip(list) {
            // As in sysfs, one string may name several, or none.
            for name in names.split_whitespace().filter(|&name| name != "none") {
                let spec = location.annotate(PluginSpec::new(name))?;
                let others = self.plugins.values().map(|(other, _)| other);
                location.annotate(spec.check_beside(others))?;
                self.plugins.insert(name.into(), (spec, location.clone()));
                self.active.push(name.into());
            }
        }
        Ok(())
    }

    fn add_parameters(&mut self, plugin: &str, parameters: &Table) -> Result<()> {
        let table = self.document.at("plugins").at(plugin);
        let mut spec = table.annotate(PluginSpec::new(plugin))?;
        for (key, value) in parameters {
            spec = spec.with_toml(key, value, &table).map_err(|error| {
                if !keys().contains(&key.as_str()) {
                    return error;
                }
                // In TOML, a key that is added at the end of a file lands in its last table.
                table.at(key).error(format!(
                    "{key} is not a parameter of {plugin}; move it above the first [table]"
                ))
            })?;
        }
        self.plugins.insert(plugin.into(), (spec, table));
        Ok(())
    }

    pub(super) fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.document.has(key)
    }

    /// Puts the line of `key`, if the file has that key, before the error of `result`.
    pub(super) fn annotate(&self, key: &str, result: Result<()>) -> Result<()> {
        if !self.has(key) {
            return result;
        }
        self.document.at(key).annotate(result)
    }
}

/// The keys of the top table.
pub(super) fn keys() -> Vec<&'static str> {
    let settings = settings::ALL.each_ref().map(|setting| setting.name);
    [
        &["version", "plugin"],
        &KINDS[..],
        &settings,
        &[peak::MACHINE, "plugins"],
    ]
    .concat()
}
