// SPDX-License-Identifier: GPL-2.0

//! The configuration that the kernel has now.

use super::peak;
use anyhow::Result;
use corral_control::{
    builtin,
    rules::{Rule, KINDS},
    settings::{self, Setting, Values},
    sysfs,
    toml::{Table, Value},
};
use corral_policy::parameters::Kind;
use indexmap::IndexSet;
use serde::Serialize;

/// What `config --json` prints: every key of the file, with the defaults too.
#[derive(Serialize)]
pub(super) struct Live {
    #[serde(rename = "plugin")]
    pub(super) active: Vec<String>,
    /// For each kind of rule, the cgroups that are worth saving.
    #[serde(flatten)]
    pub(super) paths: Table<Vec<String>>,
    #[serde(flatten)]
    pub(super) settings: Table<LiveValue>,
    /// See [`peak::MACHINE`]. It is empty while the peak is not worth saving.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) peak_machine: String,
    /// The parameters of each loaded plugin.
    pub(super) plugins: Table<Table<LiveValue>>,
}

#[derive(Serialize)]
#[serde(transparent)]
pub(super) struct LiveValue {
    pub(super) value: Value,
    #[serde(skip)]
    pub(super) is_default: bool,
}

impl Live {
    pub(super) fn read(rules: &IndexSet<Rule>) -> Result<Self> {
        let mut plugins = Table::new();
        for plugin in sysfs::list("plugins")? {
            if !builtin::is_instrument(&plugin) {
                let (names, known) = (sysfs::parameters(&plugin)?, builtin::parameters(&plugin));
                let parameters = read_values(&format!("plugins/{plugin}/"), names, &known)?;
                plugins.insert(plugin, parameters);
            }
        }
        let names = settings::ALL.iter().map(|setting| setting.name.into());
        let mut settings = read_values("", names.collect(), &settings::ALL)?;
        let mut peak_machine = String::new();
        if let Some(mbps) = peak::worth_saving()? {
            settings.insert(peak::SETTING.into(), LiveValue::new(&mbps, None));
            peak_machine = peak::this_machine()?;
        }
        Ok(Self {
            active: sysfs::plugins()?,
            paths: paths_by_kind(rules),
            settings,
            peak_machine,
            plugins,
        })
    }
}

pub(super) fn paths_by_kind(rules: &IndexSet<Rule>) -> Table<Vec<String>> {
    let paths = |kind| rules.iter().filter(move |rule| rule.kind == kind);
    let paths = |kind| paths(kind).map(|rule| rule.subject.clone()).collect();
    KINDS.map(|kind| (kind.into(), paths(kind))).into()
}

/// Reads the files `names` of a `directory` in sysfs.
fn read_values(directory: &str, names: Vec<String>, known: &[Setting]) -> Result<Table<LiveValue>> {
    let read = |name: String| {
        let text = sysfs::read_setting(&format!("{directory}{name}"))?;
        let value = LiveValue::new(&text, settings::find(known, &name));
        Ok((name, value))
    };
    names.into_iter().map(read).collect()
}

impl LiveValue {
    /// `text` is from sysfs. A plugin from elsewhere has no known `setting`.
    pub(super) fn new(text: &str, setting: Option<&Setting>) -> Self {
        let line = text.trim();
        let value = match (setting.map(|setting| setting.values), line.parse()) {
            (Some(Values::Of(Kind::Flag)), _) => Value::Flag(line == "1"),
            (Some(Values::Of(Kind::Number(..))) | None, Ok(number)) => Value::Integer(number),
            _ if line.contains('\n') => Value::Text(text.into()),
            _ => Value::Text(line.into()),
        };
        let is_default = setting.is_some_and(|setting| setting.default == line);
        Self { value, is_default }
    }
}
