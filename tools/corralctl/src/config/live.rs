// SPDX-License-Identifier: GPL-2.0

//! The configuration that the kernel has now.

use super::{
    settings::{self, Values},
    VERSION,
};
use crate::sysfs;
use anyhow::{ensure, Result};
use corral_control::{
    rules::{Listing, KINDS},
    shipped,
};
use corral_sim::policy::{parameters::Kind, CpuSet};
use serde_json::{json, Map, Value};
use std::fs;

/// A key and its value.
pub(super) struct Item {
    pub(super) key: String,
    pub(super) value: Value,
    pub(super) is_default: bool,
}

pub(super) struct Live {
    pub(super) top: Vec<Item>,
    /// The parameters of each loaded plugin.
    pub(super) plugins: Vec<(String, Vec<Item>)>,
}

impl Item {
    pub(super) fn new(
        key: &str,
        values: Option<Values>,
        text: &str,
        default: Option<&str>,
    ) -> Self {
        let line = text.trim();
        let value = match (values, line.parse::<i64>()) {
            (Some(Values::Of(Kind::Flag)), _) => json!(line == "1"),
            (Some(Values::Of(Kind::Number(..))) | None, Ok(number)) => json!(number),
            _ if line.contains('\n') => json!(text),
            _ => json!(line),
        };
        Self {
            key: key.into(),
            value,
            is_default: default == Some(line),
        }
    }

    pub(super) fn list(key: &str, strings: &[&str], is_default: bool) -> Self {
        Self {
            key: key.into(),
            value: json!(strings),
            is_default,
        }
    }

    /// JSON's numbers, strings and lists are TOML's too.
    fn toml(&self) -> String {
        let value = match &self.value {
            Value::String(text)
                if text.ends_with('\n') && !text.contains("'''") && !text.contains('\r') =>
            {
                format!("'''\n{text}'''")
            }
            Value::Array(items) if items.len() > 2 => {
                let lines = items.iter().map(|item| format!("    {item},\n"));
                format!("[\n{}]", String::from_iter(lines))
            }
            value => value.to_string(),
        };
        let remark = match self.key.as_str() {
            "big_cpus" | "slow_cpus" => " # if it is only as detected, remove it",
            _ => "",
        };
        format!("{} = {value}{remark}\n", self.key)
    }
}

impl Live {
    pub(super) fn read() -> Result<Self> {
        let (active, listing) = (sysfs::plugins()?, Listing::read()?);
        ensure!(
            listing.has_all_paths(),
            "there are more cgroup rules than the kernel can list in its 4 KiB, so some would be \
             lost; keep them in a file for `corralctl apply`"
        );
        // Always there, or the file could be one that sets nothing.
        let active = Vec::from_iter(active.iter().map(String::as_str));
        let mut top = vec![Item::list("plugin", &active, false)];
        for kind in KINDS {
            let rules = listing.paths().filter(|it| it.kind == kind);
            let paths = Vec::from_iter(rules.map(|it| it.subject.as_str()));
            top.push(Item::list(kind, &paths, paths.is_empty()));
        }
        for setting in &settings::ALL {
            let mut text: String = sysfs::read(setting.name)?;
            if automatic_cpus(setting.name)?.is_some_and(|it| it == text) {
                text = "auto".into();
            }
            let (values, default) = (Some(setting.values), Some(setting.default));
            top.push(Item::new(setting.name, values, &text, default));
        }
        let mut loaded = sysfs::list("plugins")?;
        loaded.retain(|name| !shipped::INSTRUMENTS.contains(&name.as_str()));
        let plugins = (loaded.into_iter()).map(|name| parameters(&name).map(|it| (name, it)));
        let plugins = plugins.collect::<Result<_>>()?;
        Ok(Self { top, plugins })
    }

    /// A file with all that differs from the defaults.
    pub(super) fn toml(&self) -> String {
        let lines = |items: &[Item]| {
            String::from_iter(items.iter().filter(|it| !it.is_default).map(Item::toml))
        };
        let mut text = format!("version = {VERSION}\n{}", lines(&self.top));
        for (plugin, parameters) in &self.plugins {
            if !parameters.iter().all(|it| it.is_default) {
                text += &format!("\n[plugins.{plugin}]\n{}", lines(parameters));
            }
        }
        text
    }

    /// Every key, with the defaults too.
    pub(super) fn json(&self) -> Value {
        let object = |items: &[Item]| {
            Value::from_iter(items.iter().map(|it| (it.key.clone(), it.value.clone())))
        };
        let plugins = (self.plugins.iter()).map(|(name, items)| (name.clone(), object(items)));
        let mut top = object(&self.top);
        top["plugins"] = Map::from_iter(plugins).into();
        top
    }
}

fn parameters(plugin: &str) -> Result<Vec<Item>> {
    let known = shipped::find(plugin);
    let defaults = known.as_ref().map_or(Vec::new(), shipped::Plugin::defaults);
    let item = |name: &String| {
        let text = sysfs::read_verbatim(&format!("plugins/{plugin}/{name}"))?;
        let field = (known.iter().flat_map(|it| &it.fields)).find(|it| it.name == name);
        let default = defaults.iter().find(|it| it.0 == name).map(|it| &*it.1);
        Ok(Item::new(
            name,
            field.map(|it| Values::Of(it.kind)),
            &text,
            default,
        ))
    };
    sysfs::parameters(plugin)?.iter().map(item).collect()
}

/// What `setting` reads as while it is `auto`, if that is known. The kernel shows only the CPUs
/// in force, and to keep those in a file would leave out any that come online later.
fn automatic_cpus(setting: &str) -> Result<Option<String>> {
    let list = |path: &str| {
        let text = fs::read_to_string(path).unwrap_or_default();
        CpuSet::parse(text.trim()).unwrap_or_default()
    };
    let online = || list("/sys/devices/system/cpu/online");
    let are_alike =
        || sysfs::read::<String>("features/core_types").map(|it| it.starts_with("unavailable"));
    Ok(match setting {
        "cpus" => {
            let isolated = list("/sys/devices/system/cpu/isolated")
                | list("/sys/devices/system/cpu/nohz_full")
                | list("/sys/fs/cgroup/cpuset.cpus.isolated");
            Some(online().without(isolated).to_string())
        }
        "big_cpus" if are_alike()? => Some(online().to_string()),
        "slow_cpus" if are_alike()? => Some("none".into()),
        _ => None,
    })
}
