// SPDX-License-Identifier: GPL-2.0

//! A `[[variant]]` of a workload: one way to run the mix.

use super::values::{environment, Name};
use super::Environment;
use anyhow::Result;
use corral_control::toml::{Location, OneOrMany, Table, Value};
use corral_control::{builtin, PluginSpec};
use corral_io::escape::quoted;
use serde::Deserialize;

pub(super) const STOCK: &str = "stock";

pub struct Variant {
    pub name: String,
    pub plugins: Vec<PluginSpec>,
    /// Overrides that of each program.
    pub environment: Environment,
    /// The file did not ask for it, so it is left out if it cannot run.
    pub is_optional: bool,
    pub location: Location,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct VariantTable {
    name: Option<Name>,
    plugins: OneOrMany<String>,
    #[serde(default)]
    parameters: Table<Parameters>,
    #[serde(default)]
    env: Table,
}

/// An entry of a variant's `parameters`.
#[derive(Deserialize)]
#[serde(untagged)]
enum Parameters {
    /// Its key is a plugin.
    OfPlugin(Table),
    /// Its key is a parameter of the only plugin.
    Single(Value),
}

impl Variant {
    pub(super) fn stock(location: &Location) -> Self {
        Self {
            name: STOCK.into(),
            plugins: Vec::new(),
            environment: Environment::new(),
            is_optional: false,
            location: location.clone(),
        }
    }

    pub(super) fn each_plugin(location: &Location) -> Result<Vec<Self>> {
        let alone = |plugin: builtin::Plugin| {
            Ok(Self {
                name: plugin.name.into(),
                plugins: vec![PluginSpec::new(plugin.name)?],
                is_optional: true,
                ..Self::stock(location)
            })
        };
        builtin::all().into_iter().map(alone).collect()
    }

    pub(super) fn new(table: VariantTable, location: &Location) -> Result<Self> {
        let mut plugins = Vec::new();
        for (name, location) in location.at("plugins").zip(&table.plugins.0) {
            let plugin = location.annotate(PluginSpec::new(name))?;
            location.annotate(plugin.check_beside(&plugins))?;
            plugins.push(plugin);
        }
        for (key, entry) in &table.parameters {
            entry.add_to(&mut plugins, key, &location.at("parameters"))?;
        }
        let default_name = if plugins.is_empty() {
            STOCK.into()
        } else {
            table.plugins.0.join("+")
        };
        Ok(Self {
            name: table.name.map_or(default_name, |name| name.0),
            plugins,
            environment: environment(&table.env, location)?,
            ..Self::stock(location)
        })
    }
}

impl Parameters {
    /// This is the entry `key` of the table at `table`.
    fn add_to(&self, plugins: &mut [PluginSpec], key: &str, table: &Location) -> Result<()> {
        let (location, shown) = (table.at(key), quoted(key));
        match (self, plugins) {
            (Self::OfPlugin(parameters), plugins) => {
                let Some(plugin) = plugins.iter_mut().find(|plugin| plugin.name() == key) else {
                    let cause = format!("{shown} is not among the plugins of this variant");
                    return Err(location.error(cause));
                };
                for (parameter, value) in parameters {
                    *plugin = plugin.clone().with_toml(parameter, value, &location)?;
                }
            }
            (Self::Single(value), [only]) => *only = only.clone().with_toml(key, value, table)?,
            _ => {
                let fix = format!("say whose parameter {shown} is, as in elastic.period_ms = 20");
                return Err(location.error(fix));
            }
        }
        Ok(())
    }
}
