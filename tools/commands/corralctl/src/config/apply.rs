// SPDX-License-Identifier: GPL-2.0

//! Makes the machine as a file says, changing only what differs.

use super::{applied::AppliedRules, peak, warn_of_each, File};
use crate::rule_target::absence_warning;
use anyhow::{ensure, Result};
use corral_control::{
    builtin,
    rules::{self, Rule, MAX_PATH_RULES},
    settings, sysfs, Interruption, PluginSpec, Transaction,
};
use corral_io::escape::printable;
use indexmap::IndexSet;
use std::path::Path;

/// Applies all of `file` or nothing. Returns the cgroup rules that stay though it lacks them.
pub(super) fn apply(file: &File, path: &Path) -> Result<Vec<Rule>> {
    let applied = AppliedRules::lock()?;
    let interruption = Interruption::catch()?;
    let wanted = resolve_rules(file, &applied.rules)?;

    let mut changes = Transaction::default();
    changes.load_core()?;
    // The scope narrows before the rules change and widens after, as the last setting. So what the
    // file leaves to Linux is not managed even for a moment.
    if file.setting("scope") != Some("all") {
        changes.set("scope", "attached")?;
    }
    let in_force = IndexSet::from_iter(rules::paths()?);
    let (steps, kept) = plan_rules(&in_force, &applied.rules, &wanted)?;
    for step in steps {
        interruption.check()?;
        match step {
            Step::Add(rule) => changes.add_rule(&rule)?,
            Step::Remove(rule) => changes.remove_rule(&rule)?,
        }
    }
    for setting in &settings::ALL {
        // `cpus`, which is part of what describes the machine, has been set by then.
        let value = if setting.name == peak::SETTING && peak::is_foreign(file)? {
            &setting.default
        } else {
            file.setting(setting.name).unwrap_or(&setting.default)
        };
        file.annotate(setting.name, changes.set(setting.name, value))?;
    }
    apply_plugins(file, &mut changes)?;
    interruption.check()?;
    applied.apply(path, &wanted)?;
    changes.commit();
    Ok(kept)
}

/// The rules of `file`, each once.
fn resolve_rules(file: &File, applied: &IndexSet<Rule>) -> Result<IndexSet<Rule>> {
    let known = Vec::from_iter(applied.iter().map(|rule| &rule.subject));
    let mut wanted = IndexSet::new();
    for (kind, target, location) in &file.rules {
        let subject = location.annotate(target.resolve_or_keep(&known))?;
        let rule = Rule { kind, subject };
        if rule.opposite().is_some_and(|other| wanted.contains(&other)) {
            let subject = printable(&rule.subject);
            return Err(location.error(format!("{subject} is in both attach and borrow")));
        }
        wanted.insert(rule);
    }
    Ok(wanted)
}

/// Warns of the cgroups that `file` names and that are not there, since they may be mistyped.
pub(super) fn warn_of_absent_cgroups(file: &File) {
    let absent = file
        .rules
        .iter()
        .filter_map(|(_, target, at)| Some((target.absent_cgroup()?, at)));
    warn_of_each(absent, |(path, at)| {
        format!("{at}: {}", absence_warning(&path))
    });
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Add(Rule),
    Remove(Rule),
}

/// The steps that replace the `applied` rules among those in force by the `wanted` ones, and the
/// other rules, which stay.
///
/// No step has a cgroup managed that neither configuration manages, unless the old and the new
/// exclusions together exceed the kernel's limit.
pub(super) fn plan_rules(
    in_force: &IndexSet<Rule>,
    applied: &IndexSet<Rule>,
    wanted: &IndexSet<Rule>,
) -> Result<(Vec<Step>, Vec<Rule>)> {
    let must_go = |rule: &Rule| {
        applied.contains(rule) || rule.opposite().is_some_and(|other| wanted.contains(&other))
    };
    let (old, kept): (Vec<_>, Vec<_>) = in_force.difference(wanted).cloned().partition(must_go);
    ensure!(
        wanted.len() + kept.len() <= MAX_PATH_RULES,
        "the file has {} rules, and {} more were made by hand or for jobs, but the limit is \
         {MAX_PATH_RULES}; `corralctl status` lists them",
        wanted.len(),
        kept.len()
    );
    let new = wanted.difference(in_force).cloned();
    let (new_exclusions, new_attachments): (Vec<_>, Vec<_>) = new.partition(Rule::is_exclusion);
    let (old_exclusions, old_attachments): (Vec<_>, Vec<_>) =
        old.into_iter().partition(Rule::is_exclusion);

    let free = (MAX_PATH_RULES + old_attachments.len()).saturating_sub(in_force.len());
    let mut steps = Vec::from_iter(old_attachments.into_iter().map(Step::Remove));
    let mut removals = old_exclusions.into_iter().map(Step::Remove);
    for (index, exclusion) in new_exclusions.into_iter().enumerate() {
        if index >= free {
            steps.extend(removals.next());
        }
        steps.push(Step::Add(exclusion));
    }
    steps.extend(removals);
    steps.extend(new_attachments.into_iter().map(Step::Add));
    Ok((steps, kept))
}

/// A plugin gets its parameters before it starts and after it stops, so none runs with values
/// that were not meant for it.
fn apply_plugins(file: &File, changes: &mut Transaction) -> Result<()> {
    let active = Vec::from_iter(file.active.iter().map(String::as_str));
    let configure = |changes: &mut Transaction, is_active: bool| -> Result<()> {
        for (plugin, (spec, table)) in &file.plugins {
            // A module that is missing refuses the file before any plugin has been stopped.
            table.annotate(changes.load(plugin))?;
            if file.active.contains(plugin) == is_active {
                for (parameter, value) in spec.clone().with_defaults().parameters() {
                    let written = changes.set_parameter(plugin, parameter, value);
                    table.at(parameter).annotate(written)?;
                }
            }
        }
        Ok(())
    };
    configure(changes, true)?;
    file.annotate("plugin", changes.activate(&active))?;
    configure(changes, false)?;
    for plugin in builtin::all() {
        if !file.plugins.contains_key(plugin.name) && sysfs::has_plugin(plugin.name) {
            changes.prepare(&PluginSpec::new(plugin.name)?.with_defaults())?;
        }
    }
    Ok(())
}
