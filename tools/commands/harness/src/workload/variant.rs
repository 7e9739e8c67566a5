// SPDX-License-Identifier: GPL-2.0

//! A `[[variant]]` of a workload: one way to run the mix.

use super::{environment, name, Environment};
use anyhow::Result;
use corral_control::toml::{Entry, Place, Value};
use corral_control::{builtin, PluginSpec};
use corral_io::escape::quoted;

pub(super) const STOCK: &str = "stock";

pub struct Variant {
    pub name: String,
    pub plugins: Vec<PluginSpec>,
    /// Overrides that of each program.
    pub environment: Environment,
    /// The file did not ask for it, so it is left out if it cannot run.
    pub is_optional: bool,
    pub place: Place,
}

impl Variant {
    pub(super) fn stock(place: &Place) -> Self {
        Self {
            name: STOCK.into(),
            plugins: Vec::new(),
            environment: Vec::new(),
            is_optional: false,
            place: place.clone(),
        }
    }

    pub(super) fn each_plugin(place: &Place) -> Result<Vec<Self>> {
        let alone = |plugin: builtin::Plugin| {
            Ok(Self {
                name: plugin.name.into(),
                plugins: vec![PluginSpec::new(plugin.name)?],
                is_optional: true,
                ..Self::stock(place)
            })
        };
        builtin::all().into_iter().map(alone).collect()
    }

    pub(super) fn read(table: &Entry) -> Result<Self> {
        table.allow_only(&["name", "plugins", "parameters", "env"])?;
        let mut plugins = plugins(table.require("plugins")?)?;
        let parameters = table.get("parameters").map(Entry::table).transpose()?;
        for entry in parameters.unwrap_or_default() {
            set_parameters(&mut plugins, entry)?;
        }
        let default_name = match Vec::from_iter(plugins.iter().map(PluginSpec::name)) {
            names if names.is_empty() => STOCK.into(),
            names => names.join("+"),
        };
        Ok(Self {
            name: name(table)?.unwrap_or(default_name),
            plugins,
            environment: environment(table)?,
            ..Self::stock(&table.place)
        })
    }
}

fn plugins(list: &Entry) -> Result<Vec<PluginSpec>> {
    let mut plugins = Vec::new();
    for entry in list.one_or_many() {
        plugins.push(entry.place.blame(PluginSpec::new(entry.text()?))?);
        entry.place.blame(PluginSpec::check_together(&plugins))?;
    }
    Ok(plugins)
}

/// `entry` is a plugin's table of parameters, or one parameter of the only plugin.
fn set_parameters(plugins: &mut [PluginSpec], entry: &Entry) -> Result<()> {
    let key = quoted(&entry.key);
    let (plugin, parameters) = match (&entry.value, plugins) {
        (Value::Table(parameters), plugins) => {
            let plugin = plugins.iter_mut().find(|it| it.name() == entry.key);
            let refusal = format!("{key} is not among the plugins of this variant");
            let plugin = plugin.ok_or_else(|| entry.place.error(refusal))?;
            (plugin, &parameters[..])
        }
        (_, [only]) => (only, std::slice::from_ref(entry)),
        _ => {
            let cure = format!("say whose parameter {key} is, as in elastic.period_ms = 20");
            return Err(entry.place.error(cure));
        }
    };
    for parameter in parameters {
        *plugin = plugin.clone().with_entry(parameter)?;
    }
    Ok(())
}
