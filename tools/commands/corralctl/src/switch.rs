// SPDX-License-Identifier: GPL-2.0

//! `corralctl use` and `corralctl off`.

use crate::{
    failure::{require_root, warn},
    format::Format,
    sysfs,
};
use anyhow::{bail, Context, Result};
use corral_control::{builtin, module, rules, Interruption, PluginSpec, Transaction};
use corral_harness::lock::Lock;
use corral_io::escape::quoted;
use corral_sim::read_text;
use serde_json::json;
use std::{io, path::Path};

#[derive(clap::Args)]
pub(crate) struct Use {
    #[arg(help = format!("A plugin: {}, or one of your own", builtin::names()))]
    plugin: String,

    /// Its parameters; the others stay as they are. A VALUE of @FILE is that file's text. A
    /// second plugin and its parameters may follow
    #[arg(value_name = "PARAMETER=VALUE")]
    words: Vec<String>,

    /// Also stop a plugin that could have run on beside it
    #[arg(long)]
    only: bool,

    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(crate) struct Off {
    /// Stop only this plugin
    plugin: Option<String>,

    /// Also unload Corral's modules, which forgets the rules and settings
    #[arg(long, conflicts_with = "plugin")]
    unload: bool,

    #[command(flatten)]
    format: Format,
}

fn select(plugin: &str, words: &[String]) -> Result<Vec<PluginSpec>> {
    if plugin == "none" {
        bail!("to stop every plugin: corralctl off");
    }
    let (mut selections, mut last) = (Vec::new(), PluginSpec::new(plugin)?);
    for word in words {
        last = match word.split_once('=') {
            Some((parameter, value)) => match value.strip_prefix('@') {
                Some(file) => last.with(parameter, &read_text(Path::new(file))?)?,
                None => last.with(parameter, value)?,
            },
            None => {
                selections.push(last);
                let context = || format!("{} is not PARAMETER=VALUE", quoted(word));
                PluginSpec::new(word).with_context(context)?
            }
        };
    }
    selections.push(last);
    PluginSpec::check_together(&selections)?;
    Ok(selections)
}

pub(crate) fn run_use(arguments: &Use) -> Result<()> {
    let selections = select(&arguments.plugin, &arguments.words)?;
    require_root("switch plugins")?;
    let _lock = Lock::for_plugins()?;
    let interruption = Interruption::catch()?;
    let before = active()?;
    let chosen = Vec::from_iter(selections.iter().map(PluginSpec::name));
    let may_stay = |old: &&str| {
        let is_rival = |new: &&str| new == old || builtin::are_rivals(new, old);
        !arguments.only && !chosen.iter().any(is_rival)
    };
    let others = Vec::from_iter(before.iter().map(String::as_str).filter(may_stay));

    let mut changes = Transaction::default();
    selections.iter().try_for_each(|it| changes.prepare(it))?;
    activate_beside(&mut changes, &chosen, &others)?;
    interruption.check()?;
    changes.commit();

    report(&before, &arguments.format)?;
    if sysfs::read::<String>("scope")? != "all" && rules::all()?.is_empty() {
        warn("nothing is attached yet; next: corralctl run -- COMMAND, or corralctl attach UNIT");
    }
    Ok(())
}

/// Keeps one of `others` if it can. Only the kernel knows what a plugin from elsewhere owns.
fn activate_beside(changes: &mut Transaction, chosen: &[&str], others: &[&str]) -> Result<()> {
    let is_busy = |it: &io::Error| it.kind() == io::ErrorKind::ResourceBusy;
    for other in others {
        match changes.activate(&[&[*other], chosen].concat()) {
            Err(error) if error.downcast_ref().is_some_and(is_busy) => {}
            outcome => return outcome,
        }
    }
    changes.activate(chosen)
}

pub(crate) fn run_off(arguments: &Off) -> Result<()> {
    let before = active()?;
    let mut kept = Vec::new();
    if let Some(plugin) = &arguments.plugin {
        PluginSpec::new(plugin)?;
        kept.extend(before.iter().map(String::as_str).filter(|it| it != plugin));
    }
    if sysfs::is_present() {
        require_root("stop plugins")?;
        let mut changes = Transaction::default();
        changes.activate(&kept)?;
        changes.commit();
        if arguments.unload {
            unload()?;
        }
    }
    report(&before, &arguments.format)
}

fn unload() -> Result<()> {
    let plugins = sysfs::list("plugins")?;
    (plugins.iter()).try_for_each(|plugin| module::unload(&module::of(plugin)))?;
    module::unload(module::CORE)
        .context("the plugins are gone, but a program may still have /dev/corral open")
}

/// The active plugins, of which there are none without the module.
fn active() -> io::Result<Vec<String>> {
    match sysfs::is_present() {
        true => sysfs::plugins(),
        false => Ok(Vec::new()),
    }
}

/// Names `plugins` in a line of a report.
pub(crate) fn describe(plugins: &[impl AsRef<str>]) -> String {
    match plugins {
        [] => "none".into(),
        _ => Vec::from_iter(plugins.iter().map(AsRef::as_ref)).join(" "),
    }
}

fn report(before: &[String], format: &Format) -> Result<()> {
    let plugins = active()?;
    let stopped = Vec::from_iter(before.iter().filter(|it| !plugins.contains(it)));
    let mut text = format!("active: {}", describe(&plugins));
    if !stopped.is_empty() {
        text += &format!("\nstopped: {}", describe(&stopped));
    }
    format.print(&text, json!({"plugins": plugins, "stopped": stopped}))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Vec<PluginSpec>> {
        let words = Vec::from_iter(line.split(' ').map(String::from));
        select(&words[0], &words[1..])
    }

    #[test]
    fn a_parameter_belongs_to_the_plugin_before_it() {
        let selections = parse("elastic period_ms=7 lfoc period_ms=9").unwrap();
        let periods = selections
            .iter()
            .map(|it| (it.name(), &*it.parameters()[0].1));
        assert_eq!(Vec::from_iter(periods), [("elastic", "7"), ("lfoc", "9")]);
    }

    #[test]
    fn mistakes_are_named() {
        for (line, reason) in [
            (
                "elastic period-ms 7",
                "\"period-ms\" is not PARAMETER=VALUE",
            ),
            ("elastic period_ms=7 period_ms=8", "given twice"),
            ("elastic hsp", "same resource"),
            ("hsp model=@/missing", "/missing"),
            ("none", "corralctl off"),
        ] {
            let error = format!("{:#}", parse(line).unwrap_err());
            assert!(error.contains(reason), "{line}: {error}");
        }
    }
}
