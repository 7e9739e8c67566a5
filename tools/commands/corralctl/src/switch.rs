// SPDX-License-Identifier: GPL-2.0

//! `corralctl use` and `corralctl off`.

use crate::{
    failure::{require_root, warn},
    format::Format,
};
use anyhow::{ensure, Context, Result};
use corral_control::{builtin, module, rules, sysfs, Interruption, PluginSpec, Transaction};
use corral_harness::lock::Lock;
use corral_io::{escape::quoted, read_text};
use serde::Serialize;
use std::io;

/// The limit on the file of a value `@FILE`. That on the value itself is far lower.
const MAX_FILE_MEBIBYTES: u64 = 1;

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

/// What `--json` prints.
#[derive(Serialize)]
struct Change {
    plugins: Vec<String>,
    stopped: Vec<String>,
}

fn parse_specs(plugin: &str, words: &[String]) -> Result<Vec<PluginSpec>> {
    ensure!(plugin != "none", "to stop every plugin: corralctl off");
    let (mut specs, mut last) = (Vec::new(), PluginSpec::new(plugin)?);
    for word in words {
        if let Some((parameter, value)) = word.split_once('=') {
            let read = |file: &str| read_text(file.as_ref(), MAX_FILE_MEBIBYTES);
            let text = value.strip_prefix('@').map(read).transpose()?;
            last = last.with(parameter, text.as_deref().unwrap_or(value))?;
        } else {
            specs.push(last);
            let context = || format!("{} is not PARAMETER=VALUE", quoted(word));
            last = PluginSpec::new(word).with_context(context)?;
            last.check_beside(&specs)?;
        }
    }
    specs.push(last);
    Ok(specs)
}

pub(crate) fn run_use(arguments: &Use) -> Result<()> {
    let specs = parse_specs(&arguments.plugin, &arguments.words)?;
    require_root("switch plugins")?;
    let _lock = Lock::for_plugins()?;
    let interruption = Interruption::catch()?;
    let before = active()?;
    let chosen = Vec::from_iter(specs.iter().map(PluginSpec::name));
    let may_stay = |old: &&str| {
        let replaces = |new: &&str| new == old || builtin::conflict(new, old);
        !arguments.only && !chosen.iter().any(replaces)
    };
    let others = Vec::from_iter(before.iter().map(String::as_str).filter(may_stay));

    let mut changes = Transaction::default();
    specs.iter().try_for_each(|spec| changes.prepare(spec))?;
    activate_beside(&mut changes, &chosen, &others)?;
    interruption.check()?;
    changes.commit();

    report(before, &arguments.format)?;
    if sysfs::read::<String>("scope")? != "all" && rules::all()?.is_empty() {
        warn("nothing is attached yet; next: corralctl run -- COMMAND, or corralctl attach UNIT");
    }
    Ok(())
}

/// Keeps one of `others` if it can. Only the kernel knows what a plugin from elsewhere owns.
fn activate_beside(changes: &mut Transaction, chosen: &[&str], others: &[&str]) -> Result<()> {
    let is_busy = |error: &io::Error| error.kind() == io::ErrorKind::ResourceBusy;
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
        kept.extend(before.iter().map(String::as_str));
        kept.retain(|name| name != plugin);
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
    report(before, &arguments.format)
}

fn unload() -> Result<()> {
    for plugin in sysfs::list("plugins")? {
        module::unload(&module::of(&plugin))?;
    }
    module::unload(module::CORE)
        .context("the plugins are gone, but a program may still have /dev/corral open")
}

/// The active plugins, of which there are none without the module.
fn active() -> io::Result<Vec<String>> {
    if !sysfs::is_present() {
        return Ok(Vec::new());
    }
    sysfs::plugins()
}

/// Names `plugins` in a line of a report.
pub(crate) fn describe(plugins: &[String]) -> String {
    match plugins {
        [] => "none".into(),
        _ => plugins.join(" "),
    }
}

fn report(before: Vec<String>, format: &Format) -> Result<()> {
    let plugins = active()?;
    let stopped = Vec::from_iter(before.into_iter().filter(|name| !plugins.contains(name)));
    let mut text = format!("active: {}", describe(&plugins));
    if !stopped.is_empty() {
        text += &format!("\nstopped: {}", describe(&stopped));
    }
    format.print(&text, Change { plugins, stopped })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Vec<PluginSpec>> {
        let words = Vec::from_iter(line.split(' ').map(String::from));
        parse_specs(&words[0], &words[1..])
    }

    #[test]
    fn a_parameter_belongs_to_the_plugin_before_it() {
        let specs = parse("elastic period_ms=7 lfoc period_ms=9").unwrap();
        let periods = specs
            .iter()
            .map(|spec| (spec.name(), &*spec.parameters()[0].1));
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
