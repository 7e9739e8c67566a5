// SPDX-License-Identifier: GPL-2.0

//! A configuration file, checked as far as can be without the kernel.

use super::{settings, VERSION};
use crate::subject::Subject;
use anyhow::Result;
use corral_control::{
    rules::{KINDS, MAX_PATH_RULES},
    toml::{self, Entry, Place},
    PluginSpec,
};
use std::path::Path;

#[derive(Default)]
pub(crate) struct File {
    /// It has nothing but comments and its version.
    pub(super) is_empty: bool,
    /// The key `plugin`.
    pub(super) active: Option<(Vec<String>, Place)>,
    /// Each plugin that is active or has a table, with that table or else its name.
    pub(super) plugins: Vec<(PluginSpec, Entry)>,
    pub(super) rules: Vec<(&'static str, Subject, Place)>,
    settings: Vec<(&'static str, String, Place)>,
}

impl File {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::new(&toml::read(path)?)
    }

    pub(super) fn new(top: &Entry) -> Result<Self> {
        // First, since another version may have other keys.
        if let Some(entry) = top.get("version") {
            let version = entry.integer()?;
            if version != VERSION {
                return Err(entry.place.error(format!(
                    "this is version {version} of the format, and this corralctl reads {VERSION}"
                )));
            }
        }
        top.allow_only(&keys())?;
        let mut file = Self {
            is_empty: top.table()?.iter().all(|it| it.key == "version"),
            ..Self::default()
        };
        for setting in &settings::ALL {
            if let Some(entry) = top.get(setting.name) {
                let value = setting.values.read(entry)?;
                (file.settings).push((setting.name, value, entry.place.clone()));
            }
        }
        for kind in KINDS {
            let entries = top.get(kind).map_or(&[][..], Entry::one_or_many);
            entries.iter().try_for_each(|it| file.add_rule(kind, it))?;
        }
        if let Some(entry) = top.get("plugin") {
            file.add_active(entry)?;
        }
        let tables = top.get("plugins").map_or(Ok(&[][..]), |it| {
            (it.table())
                .map_err(|error| anyhow::anyhow!("{error}; to choose plugins, write `plugin`"))
        })?;
        tables.iter().try_for_each(|it| file.add_parameters(it))?;
        Ok(file)
    }

    fn add_rule(&mut self, kind: &'static str, entry: &Entry) -> Result<()> {
        const PID: &str = "a pid does not outlast a reboot; name a cgroup or a unit";
        let place = &entry.place;
        if entry.integer().is_ok() {
            return Err(place.error(PID));
        } else if self.rules.len() == MAX_PATH_RULES {
            return Err(place.error(format!("there may be at most {MAX_PATH_RULES} rules")));
        }
        match place.blame(Subject::parse(entry.text()?))? {
            Subject::Pid(_) => return Err(place.error(PID)),
            subject => self.rules.push((kind, subject, place.clone())),
        }
        Ok(())
    }

    fn add_active(&mut self, entry: &Entry) -> Result<()> {
        let mut active = Vec::new();
        for item in entry.one_or_many() {
            // As in sysfs, one string may name several, or none.
            for name in item.text()?.split_whitespace().filter(|&it| it != "none") {
                let selection = item.place.blame(PluginSpec::new(name))?;
                active.push(selection.clone());
                item.place.blame(PluginSpec::check_together(&active))?;
                self.plugins.push((selection, item.clone()));
            }
        }
        let names = active.iter().map(|it| it.name().into()).collect();
        self.active = Some((names, entry.place.clone()));
        Ok(())
    }

    fn add_parameters(&mut self, table: &Entry) -> Result<()> {
        let selection = table.place.blame(PluginSpec::new(&table.key))?;
        // In TOML, a key that is added at the end of a file lands in its last table.
        let is_misplaced = |it: &&Entry| keys().contains(&&*it.key);
        let selection = selection.with_table(table).map_err(|error| {
            match table
                .table()
                .ok()
                .and_then(|it| it.iter().find(is_misplaced))
            {
                Some(Entry { key, place, .. }) => place.error(format!(
                    "{key} is not a parameter of {}; move it above the first [table]",
                    table.key
                )),
                None => error,
            }
        })?;
        let plugin = (selection, table.clone());
        match (self.plugins.iter_mut()).find(|(it, _)| it.name() == table.key) {
            Some(active) => *active = plugin,
            None => self.plugins.push(plugin),
        }
        Ok(())
    }

    pub(super) fn setting(&self, name: &str) -> Option<(&str, &Place)> {
        let (_, value, place) = self.settings.iter().find(|it| it.0 == name)?;
        Some((value, place))
    }

    pub(super) fn active_plugins(&self) -> Vec<&str> {
        let names = self.active.iter().flat_map(|(names, _)| names);
        names.map(String::as_str).collect()
    }
}

/// Those of the top table.
pub(super) fn keys() -> Vec<&'static str> {
    let settings = settings::ALL.map(|it| it.name);
    [&["version", "plugin"], &KINDS[..], &settings, &["plugins"]].concat()
}
