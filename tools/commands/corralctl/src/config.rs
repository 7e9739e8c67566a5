// SPDX-License-Identifier: GPL-2.0

//! `corralctl apply` and `corralctl config`. See `Documentation/guide/configuration.rst`.

mod applied;
mod apply;
mod document;
mod file;
mod live;
pub(crate) mod settings;
#[cfg(test)]
mod tests;

pub(crate) use file::File;

use crate::{
    destination::AtomicFile,
    failure::{require_root, warn},
    format::Format,
    switch::describe,
    sysfs,
};
use anyhow::{ensure, Context, Result};
use applied::AppliedRules;
use corral_control::{
    rules::{self, Rule},
    toml,
};
use corral_harness::lock::Lock;
use corral_io::escape::printable;
use live::Live;
use serde_json::json;
use std::path::PathBuf;

pub(crate) const DEFAULT_PATH: &str = "/etc/corral.toml";
/// Of the file's format.
const VERSION: i64 = 1;
/// Of one kind. A file may have a thousand rules.
const MAX_WARNINGS: usize = 10;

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
    /// Create this file or update it, keeping its comments, in place of printing
    #[arg(long, short, value_name = "FILE", conflicts_with = "json")]
    output: Option<PathBuf>,

    #[command(flatten)]
    format: Format,
}

pub(crate) fn apply(arguments: &Apply) -> Result<()> {
    let file = File::read(&arguments.file)?;
    let (name, plugins) = (arguments.file.to_string_lossy(), file.active_plugins());
    // The defaults are in force while the module is not loaded.
    let applied = !arguments.check && (!file.is_empty || sysfs::is_present());
    let mut kept = Vec::new();
    if applied {
        require_root("apply a configuration (anyone may --check it)")?;
        let _lock = Lock::for_plugins()?;
        kept = apply::apply(&file, &arguments.file)?;
    }
    apply::warn_of_absent_cgroups(&file);
    warn_of_each(kept.iter().filter(|rule| !is_for_job(rule)).map(|rule| {
        format!(
            "kept `{}`, which was made by hand; `corralctl detach` removes it",
            printable(&rule.to_string())
        )
    }));
    if !file.is_empty && file.active.is_none() {
        warn("the file has no key `plugin`, so with it no plugin is active");
    }
    let outcome = if applied {
        format!("is applied; active: {}", describe(&plugins))
    } else if file.is_empty {
        "sets nothing".into()
    } else {
        "is valid".into()
    };
    let kept = Vec::from_iter(kept.iter().map(Rule::to_string));
    let object = json!({
        "file": name, "empty": file.is_empty, "applied": applied, "plugins": plugins, "kept": kept,
    });
    (arguments.format).print(&format!("{} {outcome}", printable(&name)), object)
}

pub(crate) fn show(arguments: &Show) -> Result<()> {
    ensure!(
        sysfs::is_present(),
        "Corral is not loaded, so it has no configuration; to load it: sudo corralctl use elastic"
    );
    require_root("read the rules")?;
    let _lock = Lock::for_plugins()?;
    let applied = AppliedRules::lock()?;
    let (jobs, rules): (Vec<_>, Vec<_>) = (rules::paths()?.into_iter())
        .partition(|rule| is_for_job(rule) && !applied.rules.contains(rule));
    warn_of_each(jobs.iter().map(|rule| {
        format!(
            "left out `{}`, which ends with its job",
            printable(&rule.to_string())
        )
    }));
    let live = Live::read(rules)?;
    let Some(path) = &arguments.output else {
        // A pager may take its time.
        drop(applied);
        let text = document::update("the configuration", "", &live)?;
        return arguments.format.print(text.trim_end(), live.json());
    };

    let destination = AtomicFile::new(path)?;
    let old = destination
        .has_content()
        .then(|| toml::read_text(destination.path()));
    let text = (old.transpose())
        .and_then(|old| document::update(&toml::name_of(path), &old.unwrap_or_default(), &live))
        .context("nothing was written")?;
    destination.replace_with(destination.draft(text.as_bytes())?)?;
    applied.save(path, &live.rules)
}

/// Whether `rule` names one job of a batch system: a cgroup such as `job_4711`, or one that Slurm
/// has made under another name.
fn is_for_job(rule: &Rule) -> bool {
    let is_numbered_job = |name: &str| {
        let number = name
            .strip_prefix("job")
            .and_then(|rest| rest.strip_prefix(['_', '.', '-']));
        number.is_some_and(|number| number.starts_with(|first: char| first.is_ascii_digit()))
    };
    let below_slurm = rule.subject.split_once("slurmstepd.scope/");
    rule.subject.split('/').any(is_numbered_job)
        || below_slurm.is_some_and(|(_, below)| !matches!(below, "*" | "system"))
}

fn warn_of_each(mut warnings: impl Iterator<Item = String>) {
    warnings.by_ref().take(MAX_WARNINGS).for_each(warn);
    match warnings.count() {
        0 => {}
        more => warn(format!("and {more} more like that")),
    }
}
