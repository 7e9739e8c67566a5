// SPDX-License-Identifier: GPL-2.0

//! `corralctl apply` and `corralctl config`. See `Documentation/configuration.rst`.

mod file;
mod live;
pub(crate) mod settings;
#[cfg(test)]
mod tests;

pub(crate) use file::File;

use crate::{
    destination::Destination,
    failure::{require_root, warn},
    format::Format,
    switch::describe,
    sysfs,
};
use anyhow::{ensure, Result};
use corral_control::{rules::Rule, shipped, Interruption, Selection, Transaction};
use corral_harness::lock::Lock;
use corral_sim::untrusted::printable;
use live::Live;
use serde_json::json;
use std::path::PathBuf;

pub(crate) const DEFAULT_PATH: &str = "/etc/corral.toml";
/// Of the file's format.
const VERSION: i64 = 1;

#[derive(clap::Args)]
pub(crate) struct Apply {
    /// The configuration; see corral.toml(5)
    #[arg(default_value = DEFAULT_PATH)]
    file: PathBuf,

    /// Only check the file, which takes neither root nor the module
    #[arg(long)]
    check: bool,

    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(crate) struct Show {
    /// Create or replace this file, in place of printing
    #[arg(long, short, value_name = "FILE", conflicts_with = "json")]
    output: Option<PathBuf>,

    #[command(flatten)]
    format: Format,
}

pub(crate) fn apply(arguments: &Apply) -> Result<()> {
    let file = File::read(&arguments.file)?;
    let (name, plugins) = (arguments.file.to_string_lossy(), file.active_plugins());
    let applied = !file.is_empty && !arguments.check;
    if applied {
        require_root("apply a configuration (anyone may --check it)")?;
        let _lock = Lock::for_plugins()?;
        let interruption = Interruption::catch()?;
        let mut changes = Transaction::default();
        establish(&file, &mut changes)?;
        interruption.check()?;
        changes.commit();
    }
    if !file.is_empty && file.active.is_none() {
        warn("the file has no key `plugin`, so with it no plugin is active");
    }
    let outcome = match applied {
        _ if file.is_empty => "sets nothing".into(),
        true => format!("is applied; active: {}", describe(&plugins)),
        false => "is valid".into(),
    };
    let object =
        json!({"file": name, "empty": file.is_empty, "applied": applied, "plugins": plugins});
    (arguments.format).print(&format!("{} {outcome}", printable(&name)), object)
}

/// Makes the machine as `file` says, with a default for whatever it leaves out.
fn establish(file: &File, changes: &mut Transaction) -> Result<()> {
    // Exclusions go first, so that what they cover is not managed even for a moment.
    let mut rules = Vec::new();
    for (kind, subject, place) in &file.rules {
        let subject = place.blame(subject.resolve())?;
        rules.push((Rule { kind, subject }, place));
    }
    rules.sort_by_key(|(rule, _)| rule.kind != "exclude");

    changes.load_core()?;
    // For the same reason the scope narrows before the rules change, and widens after.
    if file
        .setting("scope")
        .is_none_or(|(scope, _)| scope != "all")
    {
        changes.set("scope", "attached")?;
    }
    let kept = changes.prune_path_rules(&Vec::from_iter(rules.iter().map(|it| it.0.clone())))?;
    for (rule, place) in rules {
        place.blame(changes.add_rule(&rule, &kept))?;
    }
    for setting in &settings::ALL {
        match file.setting(setting.name) {
            Some((value, place)) => place.blame(changes.set(setting.name, value))?,
            None => changes.set(setting.name, setting.default)?,
        }
    }
    establish_plugins(file, changes)
}

fn establish_plugins(file: &File, changes: &mut Transaction) -> Result<()> {
    for (selection, entry) in &file.plugins {
        let plugin = selection.name();
        entry.place.blame(changes.load(plugin))?;
        for (parameter, value) in selection.clone().with_defaults().parameters() {
            let place = &entry.get(parameter).unwrap_or(entry).place;
            place.blame(changes.set_parameter(plugin, parameter, value))?;
        }
    }
    for plugin in shipped::all() {
        let is_named = (file.plugins.iter()).any(|(it, _)| it.name() == plugin.name);
        if !is_named && sysfs::has_plugin(plugin.name) {
            changes.prepare(&Selection::new(plugin.name)?.with_defaults())?;
        }
    }
    let activated = changes.activate(&file.active_plugins());
    match &file.active {
        Some((_, place)) => place.blame(activated),
        None => activated,
    }
}

pub(crate) fn show(arguments: &Show) -> Result<()> {
    ensure!(
        sysfs::is_present(),
        "Corral is not loaded, so it has no configuration; to load it: sudo corralctl use elastic"
    );
    let _lock = Lock::for_plugins()?;
    let live = Live::read()?;
    let text = live.toml();
    let Some(path) = &arguments.output else {
        return arguments.format.print(text.trim_end(), live.json());
    };
    let destination = Destination::new(path)?;
    destination.replace_with(destination.draft(text.as_bytes())?)
}
