// SPDX-License-Identifier: GPL-2.0

//! A plugin and values for some of its parameters, checked as far as can be without the kernel.

use crate::{builtin, module, sysfs, toml::Entry};
use anyhow::{anyhow, bail, ensure, Result};
use corral_io::escape::quoted;
use corral_policy::TextFile;

/// A plugin, and what to write to its parameters.
#[derive(Clone, Debug, PartialEq)]
pub struct PluginSpec {
    name: String,
    parameters: Vec<(String, String)>,
}

/// Whether it can name a plugin or a parameter, and so is harmless in a path and on a terminal.
fn is_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    (1..=64).contains(&text.len()) && text.bytes().all(is_allowed)
}

impl PluginSpec {
    /// The plugin must be one of Corral's own, or loaded, or installed.
    pub fn new(name: &str) -> Result<Self> {
        let exists = || {
            builtin::find(name).is_some()
                || sysfs::has_plugin(name)
                || module::field(&module::of(name), "name").is_ok()
        };
        ensure!(
            is_name(name) && exists(),
            "there is no plugin {}; choose from {}, or install its module",
            quoted(name),
            builtin::names()
        );
        Ok(Self {
            name: name.into(),
            parameters: Vec::new(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn parameters(&self) -> &[(String, String)] {
        &self.parameters
    }

    fn get(&self, parameter: &str) -> Option<&str> {
        let found = self.parameters.iter().find(|(name, _)| name == parameter);
        found.map(|(_, value)| value.as_str())
    }

    fn has(&self, parameter: &str) -> bool {
        self.get(parameter).is_some()
    }

    /// Refuses a minimum above its maximum. `current` gives the value of a parameter that this
    /// selection leaves as it is.
    pub(crate) fn check_bounds(&self, current: impl Fn(&str) -> Result<u64>) -> Result<()> {
        let value = |parameter| match self.get(parameter) {
            Some(text) => Ok(text.trim().parse()?),
            None => current(parameter),
        };
        for (plugin, low, high) in builtin::BOUNDS {
            if plugin == self.name && (self.has(low) || self.has(high)) {
                let (min, max) = (value(low)?, value(high)?);
                ensure!(
                    max == 0 || min <= max,
                    "{low} ({min}) is above {high} ({max})"
                );
            }
        }
        Ok(())
    }

    /// Adds a parameter. For a plugin from elsewhere, only the kernel can check it.
    pub fn with(mut self, parameter: &str, value: &str) -> Result<Self> {
        let (shown, most) = (quoted(parameter), TextFile::MOST_BYTES);
        ensure!(!self.has(parameter), "{shown} is given twice");
        ensure!(value.len() <= most, "{shown} is longer than {most} bytes");
        match builtin::find(&self.name) {
            Some(plugin) => check(&plugin, parameter, value)?,
            None => ensure!(is_name(parameter), "{shown} is not a parameter's name"),
        }
        self.parameters.push((parameter.into(), value.into()));
        // A bound that is not given yet contradicts nothing.
        self.check_bounds(|_| Ok(0))?;
        Ok(self)
    }

    /// Adds each entry of a TOML table as a parameter.
    pub fn with_table(self, table: &Entry) -> Result<Self> {
        table.table()?.iter().try_fold(self, Self::with_entry)
    }

    /// Adds one such entry.
    pub fn with_entry(self, entry: &Entry) -> Result<Self> {
        let fields = builtin::find(&self.name).map_or(Vec::new(), |it| it.fields);
        let value = match fields.iter().find(|it| it.name == entry.key) {
            Some(field) => entry.of_kind(field.kind)?,
            None => entry.sysfs_text()?,
        };
        entry.place.blame(self.with(&entry.key, &value))
    }

    /// Adds the default of each other parameter, if the plugin is one of Corral's own.
    pub fn with_defaults(mut self) -> Self {
        let plugin = builtin::find(&self.name);
        for (parameter, value) in plugin.iter().flat_map(builtin::Plugin::defaults) {
            if !self.has(parameter) {
                self.parameters.push((parameter.into(), value));
            }
        }
        self
    }

    /// Refuses plugins that are known not to run together.
    pub fn check_together(selections: &[Self]) -> Result<()> {
        for (index, Self { name, .. }) in selections.iter().enumerate() {
            for Self { name: earlier, .. } in &selections[..index] {
                ensure!(earlier != name, "{name} is named twice");
                ensure!(
                    !builtin::are_rivals(earlier, name),
                    "{earlier} and {name} control the same resource; choose one"
                );
            }
        }
        Ok(())
    }
}

fn check(plugin: &builtin::Plugin, parameter: &str, value: &str) -> Result<()> {
    if let Some(field) = plugin.fields.iter().find(|it| it.name == parameter) {
        let refusal = |_| anyhow!("{parameter} is {}, not {}", field.kind, quoted(value));
        return field.kind.parse(value.trim()).map(drop).map_err(refusal);
    }
    match plugin.files.iter().find(|it| it.name == parameter) {
        Some(_) if value.trim() == "none" => Ok(()),
        Some(file) => (file.check)(value).map_err(|flaw| anyhow!("{parameter}, its {flaw}")),
        None => {
            let fields = plugin.fields.iter().map(|it| {
                let default = builtin::default_of(it);
                format!("\n  {}: {} (default {default})", it.name, it.kind)
            });
            let files = (plugin.files.iter()).map(|it| format!("\n  {}: lines of text", it.name));
            let known = String::from_iter(fields.chain(files));
            let (name, parameter) = (plugin.name, quoted(parameter));
            bail!("{name} has no parameter {parameter}; it has:{known}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(plugin: &str, parameter: &str, value: &str) -> String {
        let selection = PluginSpec::new(plugin).and_then(|it| it.with(parameter, value));
        selection.unwrap_err().to_string()
    }

    #[test]
    fn a_refusal_says_what_is_right() {
        assert!(refusal("../x", "", "").contains("choose from elastic, "));
        assert!(refusal("elastic", "period", "1").contains("period_ms: a number from 1 to 60000"));
        assert!(refusal("elastic", "period_ms", "0").contains("from 1 to 60000, not \"0\""));
        assert!(refusal("hsp", "model", "nonsense").starts_with("model, its line 1: "));
        assert!(refusal("hsp", "model", &"#".repeat(4096)).contains("longer than 4095"));
    }

    #[test]
    fn a_minimum_may_not_exceed_its_maximum() {
        let elastic = || PluginSpec::new("elastic").unwrap();
        let range = |min, max| elastic().with("max_threads", max)?.with("min_threads", min);
        let error = range("8", "2").unwrap_err().to_string();
        assert_eq!(error, "min_threads (8) is above max_threads (2)");
        assert!(range("2", "2").is_ok() && range("8", "0").is_ok());
        let only_min = elastic().with("min_threads", "8").unwrap();
        assert!(only_min.check_bounds(|_| Ok(2)).is_err());
    }

    #[test]
    fn defaults_fill_in_the_rest() {
        let hsp = PluginSpec::new("hsp").unwrap().with("period_ms", "7");
        let hsp = hsp.unwrap().with_defaults();
        let periods = hsp.parameters.iter().filter(|it| it.0 == "period_ms");
        assert_eq!(Vec::from_iter(periods.map(|it| &it.1)), ["7"]);
        assert!(hsp.parameters.contains(&("model".into(), "none".into())));
    }

    #[test]
    fn plugins_run_together_if_their_resources_differ() {
        let together = |names: [&str; 2]| {
            PluginSpec::check_together(&names.map(|name| PluginSpec::new(name).unwrap())).is_ok()
        };
        assert!(together(["elastic", "lfoc"]));
        assert!(!together(["fair", "lfoc"]));
    }
}
