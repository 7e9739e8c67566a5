// SPDX-License-Identifier: GPL-2.0

//! The configuration that the kernel has now.

use super::settings::{self, Values};
use crate::sysfs;
use anyhow::Result;
use corral_control::{
    builtin,
    rules::{Rule, KINDS},
};
use corral_policy::parameters::Kind;
use serde_json::{json, Map, Value};

/// A key and its value.
pub(super) struct Item {
    pub(super) key: String,
    pub(super) value: Value,
    pub(super) is_default: bool,
}

pub(super) struct Live {
    pub(super) active: Vec<String>,
    /// The cgroup rules that are worth saving.
    pub(super) rules: Vec<Rule>,
    pub(super) settings: Vec<Item>,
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
}

impl Live {
    pub(super) fn read(mut rules: Vec<Rule>) -> Result<Self> {
        rules.sort();
        let mut settings = Vec::new();
        for setting in &settings::ALL {
            let text = sysfs::read_setting(setting.name)?;
            let (values, default) = (Some(setting.values), Some(setting.default));
            settings.push(Item::new(setting.name, values, &text, default));
        }
        let mut loaded = sysfs::list("plugins")?;
        loaded.retain(|name| !builtin::is_instrument(name));
        let plugins = (loaded.into_iter()).map(|name| parameters(&name).map(|items| (name, items)));
        Ok(Self {
            active: sysfs::plugins()?,
            rules,
            settings,
            plugins: plugins.collect::<Result<_>>()?,
        })
    }

    /// The subjects of the rules of `kind`.
    pub(super) fn paths(&self, kind: &str) -> Vec<&str> {
        let rules = self.rules.iter().filter(|rule| rule.kind == kind);
        rules.map(|rule| rule.subject.as_str()).collect()
    }

    /// Every key, with the defaults too.
    pub(super) fn json(&self) -> Value {
        let object = |items: &[Item]| {
            Value::from_iter(
                items
                    .iter()
                    .map(|item| (item.key.clone(), item.value.clone())),
            )
        };
        let plugins = (self.plugins.iter()).map(|(name, items)| (name.clone(), object(items)));
        let mut top = object(&self.settings);
        top["plugin"] = json!(self.active);
        for kind in KINDS {
            top[kind] = json!(self.paths(kind));
        }
        top["plugins"] = Map::from_iter(plugins).into();
        top
    }
}

fn parameters(plugin: &str) -> Result<Vec<Item>> {
    let known = builtin::find(plugin);
    let defaults = known.as_ref().map_or(Vec::new(), builtin::Plugin::defaults);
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
