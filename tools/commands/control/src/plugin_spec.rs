// SPDX-License-Identifier: GPL-2.0

//! A plugin and values for some of its parameters, checked as far as can be without the kernel.

use crate::{
    builtin, module, settings, sysfs,
    toml::{Location, Value},
};
use anyhow::{bail, ensure, Result};
use corral_io::escape::quoted;
use corral_policy::TextFile;

/// A plugin, and what to write to its parameters.
#[derive(Clone, Debug, PartialEq)]
pub struct PluginSpec {
    name: String,
    parameters: Vec<(String, String)>,
}

/// Whether `text` can name a plugin or a parameter, and so is harmless in a path and on a terminal.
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

    /// Refuses a minimum above its maximum. `current` gives the value of a parameter that is not
    /// given here.
    pub(crate) fn check_bounds(&self, current: impl Fn(&str) -> Result<u64>) -> Result<()> {
        let value = |parameter| match self.get(parameter) {
            Some(text) => Ok(text.trim().parse()?),
            None => current(parameter),
        };
        for (plugin, low, high) in builtin::BOUNDS {
            if plugin == self.name && self.get(low).or(self.get(high)).is_some() {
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
        let (shown, limit) = (quoted(parameter), TextFile::MOST_BYTES);
        ensure!(self.get(parameter).is_none(), "{shown} is given twice");
        ensure!(value.len() <= limit, "{shown} is longer than {limit} bytes");
        let known = builtin::parameters(&self.name);
        match settings::find(&known, parameter) {
            Some(setting) => setting.check(value)?,
            None if known.is_empty() => {
                ensure!(is_name(parameter), "{shown} is not a parameter's name")
            }
            None => {
                let lines = String::from_iter(known.iter().map(|known| {
                    format!(
                        "\n  {}: {} (default {})",
                        known.name, known.values, known.default
                    )
                }));
                bail!("{} has no parameter {shown}; it has:{lines}", self.name)
            }
        }
        self.parameters.push((parameter.into(), value.into()));
        // A bound that is not given yet contradicts nothing.
        self.check_bounds(|_| Ok(0))?;
        Ok(self)
    }

    /// Adds a parameter from a TOML file. `table` is where its table is.
    pub fn with_toml(self, parameter: &str, value: &Value, table: &Location) -> Result<Self> {
        let location = table.at(parameter);
        let text = match settings::find(&builtin::parameters(&self.name), parameter) {
            Some(setting) => setting.values.read(value, &location)?,
            None => value
                .sysfs_text()
                .ok_or_else(|| location.must_be("a whole number, a string, true or false"))?,
        };
        location.annotate(self.with(parameter, &text))
    }

    /// Adds the default of each other parameter, if the plugin is one of Corral's own.
    pub fn with_defaults(mut self) -> Self {
        for parameter in builtin::parameters(&self.name) {
            if self.get(parameter.name).is_none() {
                self.parameters
                    .push((parameter.name.into(), parameter.default.into()));
            }
        }
        self
    }

    /// Refuses this plugin if it is known not to run together with `others`.
    pub fn check_beside<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        let name = &self.name;
        for Self { name: other, .. } in others {
            ensure!(other != name, "{name} is named twice");
            ensure!(
                !builtin::conflict(other, name),
                "{other} and {name} control the same resource; choose one"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(plugin: &str, parameter: &str, value: &str) -> String {
        let spec = PluginSpec::new(plugin).and_then(|spec| spec.with(parameter, value));
        spec.unwrap_err().to_string()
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
        let mut periods = hsp.parameters.clone();
        periods.retain(|(name, _)| name == "period_ms");
        assert_eq!(periods, [("period_ms".into(), "7".into())]);
        assert!(hsp.parameters.contains(&("model".into(), "none".into())));
    }

    #[test]
    fn plugins_run_together_if_their_resources_differ() {
        let spec = |name| PluginSpec::new(name).unwrap();
        assert!(spec("lfoc").check_beside(&[spec("elastic")]).is_ok());
        assert!(spec("lfoc").check_beside(&[spec("fair")]).is_err());
    }
}
