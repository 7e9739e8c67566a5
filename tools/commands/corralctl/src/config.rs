// SPDX-License-Identifier: GPL-2.0

//! `corralctl apply` and `corralctl config`. See `Documentation/guide/configuration.rst`.

mod applied;
mod apply;
mod document;
mod file;
mod live;
mod peak;
#[cfg(test)]
mod tests;

pub(crate) use file::File;

use crate::{
    failure::{require_root, warn, LOAD_A_PLUGIN},
    format::Format,
    switch::describe,
};
use anyhow::{ensure, Context, Result};
use applied::AppliedRules;
use corral_control::{
    rules::{self, Rule},
    sysfs, toml,
};
use corral_harness::lock::Lock;
use corral_io::{
    escape::{printable, printable_path},
    read_text, AtomicFile,
};
use indexmap::IndexSet;
use live::Live;
use serde::Serialize;
use std::path::{Path, PathBuf};

pub(crate) const DEFAULT_PATH: &str = "/etc/corral.toml";
/// The version of the file's format.
const VERSION: i64 = 1;
/// The limit on warnings of one kind. A file may have a thousand rules.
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

/// What `apply --json` prints.
#[derive(Serialize)]
struct Outcome<'a> {
    file: &'a str,
    empty: bool,
    applied: bool,
    plugins: &'a [String],
    /// The rules that stay though the file lacks them.
    kept: Vec<String>,
}

pub(crate) fn apply(arguments: &Apply) -> Result<()> {
    let file = File::read(&arguments.file)?;
    // The defaults are in force while the module is not loaded.
    let applied = !arguments.check && (!file.is_empty || sysfs::is_present());
    let mut kept = Vec::new();
    if applied {
        require_root("apply a configuration (anyone may --check it)")?;
        let _lock = Lock::for_plugins()?;
        kept = apply::apply(&file, &arguments.file)?;
    }
    apply::warn_of_absent_cgroups(&file);
    warn_of_each(kept.iter().filter(|rule| !is_for_job(rule)), |rule| {
        let rule = printable(&rule.to_string());
        format!("kept `{rule}`, which was made by hand; `corralctl detach` removes it")
    });
    if !file.is_empty && !file.has("plugin") {
        warn("the file has no key `plugin`, so with it no plugin is active");
    }
    let name = printable_path(&arguments.file);
    let text = if applied {
        format!("{name} is applied; active: {}", describe(&file.active))
    } else if file.is_empty {
        format!("{name} sets nothing")
    } else {
        format!("{name} is valid")
    };
    let outcome = Outcome {
        file: &arguments.file.to_string_lossy(),
        empty: file.is_empty,
        applied,
        plugins: &file.active,
        kept: kept.iter().map(Rule::to_string).collect(),
    };
    arguments.format.print(&text, outcome)
}

pub(crate) fn show(arguments: &Show) -> Result<()> {
    ensure!(
        sysfs::is_present(),
        "Corral is not loaded, so it has no configuration; to load it: {LOAD_A_PLUGIN}"
    );
    require_root("read the rules")?;
    let _lock = Lock::for_plugins()?;
    let applied = AppliedRules::lock()?;
    let ends_with_job = |rule: &Rule| is_for_job(rule) && !applied.rules.contains(rule);
    let (jobs, mut rules): (IndexSet<_>, IndexSet<_>) =
        rules::paths()?.into_iter().partition(ends_with_job);
    warn_of_each(jobs, |rule| {
        let rule = printable(&rule.to_string());
        format!("left out `{rule}`, which ends with its job")
    });
    rules.sort();
    let live = Live::read(&rules)?;
    let Some(path) = &arguments.output else {
        // A pager may take its time.
        drop(applied);
        let text = document::update("the configuration", "", &live)?;
        return arguments.format.print(text.trim_end(), live);
    };
    save(path, &live).context("nothing was written")?;
    applied.save(path, &rules)
}

/// Creates or updates the file at `path`. One that already says what is `live` is not touched, so
/// it keeps its encoding and its line endings.
fn save(path: &Path, live: &Live) -> Result<()> {
    let file = AtomicFile::new(path)?;
    let mut old = String::new();
    if file.has_content() {
        old = read_text(file.path(), toml::MAX_MEBIBYTES)?;
    }
    let new = document::update(&printable_path(path), &old, live)?;
    if new != old {
        file.write(new.as_bytes())?;
    }
    Ok(())
}

/// Whether `rule` names one job of a batch system: a cgroup such as `job_4711`, or one that Slurm
/// has made under another name.
fn is_for_job(rule: &Rule) -> bool {
    let is_numbered_job = |name: &str| {
        let rest = name.strip_prefix("job").unwrap_or_default();
        matches!(rest.as_bytes(), [b'_' | b'.' | b'-', b'0'..=b'9', ..])
    };
    let below_slurm = rule.subject.split_once("slurmstepd.scope/");
    rule.subject.split('/').any(is_numbered_job)
        || below_slurm.is_some_and(|(_, below)| !matches!(below, "*" | "system"))
}

fn warn_of_each<T>(items: impl IntoIterator<Item = T>, warning: impl Fn(T) -> String) {
    let mut warnings = items.into_iter().map(warning);
    warnings.by_ref().take(MAX_WARNINGS).for_each(warn);
    if let more @ 1.. = warnings.count() {
        warn(format!("and {more} more like that"));
    }
}
