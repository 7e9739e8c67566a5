// SPDX-License-Identifier: GPL-2.0

//! `corralctl attach`, `exclude` and `detach`.

mod batch;

use crate::{
    failure::{require_root, warn},
    format::Format,
    subject::{self, Subject},
    sysfs,
};
use anyhow::{ensure, Result};
use corral_control::rules::{self, Rule};
use corral_harness::lock::Lock;
use corral_io::escape::printable;
use serde_json::json;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A pid, a cgroup's path or a systemd unit. With /* at its end, each child of that cgroup
    #[arg(required = true, value_name = "PID|CGROUP|UNIT")]
    subjects: Vec<String>,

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

impl Arguments {
    /// Makes the change for each subject, or else for none.
    fn change(
        &self,
        action: &'static str,
        resolve: impl Fn(&Subject, &[Rule]) -> Result<String>,
    ) -> Result<()> {
        let subjects = self.subjects.iter().map(|it| Subject::parse(it));
        let subjects = subjects.collect::<Result<Vec<_>>>()?;
        ensure!(
            sysfs::is_present(),
            "Corral is not loaded; to load it: sudo corralctl use elastic"
        );
        require_root("change the rules")?;
        let _lock = Lock::for_rules()?;
        let before = rules::all()?;
        let mut resolved = Vec::new();
        for subject in &subjects {
            let text = resolve(subject, &before)?;
            if !resolved.contains(&text) {
                resolved.push(text);
            }
        }

        match &resolved[..] {
            // The kernel takes one write whole or not at all.
            [subject] => sysfs::write(action, subject)?,
            several => batch::change(action, several, &before)?,
        }

        let lines = resolved
            .iter()
            .map(|it| format!("{action} {}", printable(it)));
        let text = Vec::from_iter(lines).join("\n");
        (self.format).print(&text, json!({"action": action, "subjects": resolved}))
    }
}

pub(crate) fn attach(Attach { borrow, arguments }: &Attach) -> Result<()> {
    add(if *borrow { "borrow" } else { "attach" }, arguments)
}

/// Adds rules of `kind`.
pub(crate) fn add(kind: &'static str, arguments: &Arguments) -> Result<()> {
    let resolve = |subject: &Subject, _: &[Rule]| {
        let text = subject.resolve()?;
        if subject::is_absent_cgroup(&text) {
            warn(subject::absence_warning(&text));
        }
        Ok(text)
    };
    arguments.change(kind, resolve)?;
    if kind != "exclude" && sysfs::plugins()?.is_empty() {
        warn("no plugin is active, so nothing changes until one is; next: corralctl use PLUGIN");
    }
    Ok(())
}

pub(crate) fn detach(arguments: &Arguments) -> Result<()> {
    // A unit may have ended, or moved to another slice, since its rule was made.
    let resolve = |subject: &Subject, rules: &[Rule]| {
        subject
            .path_among(rules)
            .map_or_else(|| subject.resolve(), Ok)
    };
    arguments.change("detach", resolve)
}
