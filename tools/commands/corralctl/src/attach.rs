// SPDX-License-Identifier: GPL-2.0

//! `corralctl attach`, `exclude` and `detach`.

mod batch;

use crate::{
    failure::{require_root, warn, LOAD_A_PLUGIN},
    format::Format,
    rule_target::{absence_warning, is_absent_cgroup, RuleTarget, UnitPaths},
};
use anyhow::{ensure, Result};
use corral_control::{rules, sysfs};
use corral_harness::lock::Lock;
use corral_io::escape::printable;
use indexmap::IndexSet;
use serde::Serialize;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A pid, a cgroup's path or a systemd unit. With /* at its end, each child of that cgroup
    #[arg(required = true, value_name = "PID|CGROUP|UNIT")]
    targets: Vec<String>,

    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(crate) struct Attach {
    /// Make borrowers of them: they run on the cores that other programs leave
    #[arg(long)]
    borrow: bool,

    #[command(flatten)]
    arguments: Arguments,
}

/// What `--json` prints.
#[derive(Serialize)]
struct Change {
    action: &'static str,
    subjects: IndexSet<String>,
}

/// Writes each target to the file `action`, or else none.
fn change(action: &'static str, arguments: &Arguments) -> Result<()> {
    let targets = arguments.targets.iter().map(|text| RuleTarget::parse(text));
    let targets = targets.collect::<Result<Vec<_>>>()?;
    ensure!(
        sysfs::is_present(),
        "Corral is not loaded; to load it: {LOAD_A_PLUGIN}"
    );
    require_root("change the rules")?;
    let _lock = Lock::for_rules()?;
    let before = rules::all()?;
    let known = UnitPaths::new(before.iter().map(|rule| &rule.subject));
    let mut subjects = IndexSet::new();
    for target in &targets {
        let subject = match target.path_among(&known) {
            // A unit may have ended, or moved to another slice, since its rule was made.
            Some(path) if action == "detach" => path,
            _ => target.resolve()?,
        };
        if action != "detach" && is_absent_cgroup(&subject) {
            warn(absence_warning(&subject));
        }
        subjects.insert(subject);
    }

    match subjects.len() {
        // The kernel takes one write whole or not at all.
        1 => sysfs::write(action, &subjects[0])?,
        _ => batch::change(action, &subjects, &before.into_iter().collect())?,
    }
    let line = |subject: &String| format!("{action} {}", printable(subject));
    let text = Vec::from_iter(subjects.iter().map(line)).join("\n");
    arguments.format.print(&text, Change { action, subjects })
}

pub(crate) fn attach(Attach { borrow, arguments }: &Attach) -> Result<()> {
    add(if *borrow { "borrow" } else { "attach" }, arguments)
}

/// Adds rules of `kind`.
pub(crate) fn add(kind: &'static str, arguments: &Arguments) -> Result<()> {
    change(kind, arguments)?;
    if kind != "exclude" && sysfs::plugins()?.is_empty() {
        warn("no plugin is active, so nothing changes until one is; next: corralctl use PLUGIN");
    }
    Ok(())
}

pub(crate) fn detach(arguments: &Arguments) -> Result<()> {
    change("detach", arguments)
}
