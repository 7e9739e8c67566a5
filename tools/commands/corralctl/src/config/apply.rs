// SPDX-License-Identifier: GPL-2.0

//! Makes the machine as a file says, changing only what differs.

use super::{applied::AppliedRules, settings, warn_of_each, File};
use crate::{subject, sysfs};
use anyhow::{ensure, Result};
use corral_control::{
    builtin,
    rules::{self, Rule, MAX_PATH_RULES},
    Interruption, PluginSpec, Transaction,
};
use corral_io::escape::printable;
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
    if file
        .setting("scope")
        .is_none_or(|(scope, _)| scope != "all")
    {
        changes.set("scope", "attached")?;
    }
    let (steps, kept) = plan_rules(&rules::paths()?, &applied.rules, &wanted)?;
    for step in steps {
        interruption.check()?;
        match step {
            Step::Add(rule) => changes.add_rule(&rule)?,
            Step::Remove(rule) => changes.remove_rule(&rule)?,
        }
    }
    for setting in &settings::ALL {
        match file.setting(setting.name) {
            Some((value, place)) => place.blame(changes.set(setting.name, value))?,
            None => changes.set(setting.name, setting.default)?,
        }
    }
    apply_plugins(file, &mut changes)?;
    interruption.check()?;
    applied.apply(path, &wanted)?;
    changes.commit();
    Ok(kept)
}

/// The rules of `file`, each once.
fn resolve_rules(file: &File, applied: &[Rule]) -> Result<Vec<Rule>> {
    let mut wanted = Vec::new();
    for (kind, subject, place) in &file.rules {
        let subject = place.blame(subject.resolve_or_keep(applied))?;
        let rule = Rule { kind, subject };
        if wanted.iter().any(|other| rule.contradicts(other)) {
            let subject = printable(&rule.subject);
            return Err(place.error(format!("{subject} is in both attach and borrow")));
        } else if !wanted.contains(&rule) {
            wanted.push(rule);
        }
    }
    Ok(wanted)
}

/// Warns of the cgroups that `file` names and that are not there, since they may be mistyped.
pub(super) fn warn_of_absent_cgroups(file: &File) {
    let unchecked = file
        .rules
        .iter()
        .filter(|(_, subject, _)| subject.is_unchecked());
    warn_of_each(unchecked.filter_map(|(_, subject, place)| {
        let path = subject.resolve().ok()?;
        subject::is_absent_cgroup(&path)
            .then(|| format!("{place}: {}", subject::absence_warning(&path)))
    }));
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
    in_force: &[Rule],
    applied: &[Rule],
    wanted: &[Rule],
) -> Result<(Vec<Step>, Vec<Rule>)> {
    let unwanted = in_force
        .iter()
        .filter(|rule| !wanted.contains(rule))
        .cloned();
    let must_go =
        |rule: &Rule| applied.contains(rule) || wanted.iter().any(|new| new.contradicts(rule));
    let (old, kept): (Vec<_>, Vec<_>) = unwanted.partition(must_go);
    ensure!(
        wanted.len() + kept.len() <= MAX_PATH_RULES,
        "the file has {} rules, and {} more were made by hand or for jobs, but the limit is \
         {MAX_PATH_RULES}; `corralctl status` lists them",
        wanted.len(),
        kept.len()
    );
    let new = wanted
        .iter()
        .filter(|rule| !in_force.contains(rule))
        .cloned();
    let (new_exclusions, new_attachments): (Vec<_>, Vec<_>) = new.partition(Rule::is_exclusion);
    let (old_exclusions, old_attachments): (Vec<_>, Vec<_>) =
        old.into_iter().partition(Rule::is_exclusion);

    let room = (MAX_PATH_RULES + old_attachments.len()).saturating_sub(in_force.len());
    let mut steps = Vec::from_iter(old_attachments.into_iter().map(Step::Remove));
    let mut removals = old_exclusions.into_iter().map(Step::Remove);
    for (index, exclusion) in new_exclusions.into_iter().enumerate() {
        if index >= room {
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
    let active = file.active_plugins();
    let configure = |changes: &mut Transaction, is_active: bool| -> Result<()> {
        for (selection, entry) in &file.plugins {
            let plugin = selection.name();
            // A module that is missing refuses the file before any plugin has been stopped.
            entry.place.blame(changes.load(plugin))?;
            if active.contains(&plugin) == is_active {
                for (parameter, value) in selection.clone().with_defaults().parameters() {
                    let place = &entry.get(parameter).unwrap_or(entry).place;
                    place.blame(changes.set_parameter(plugin, parameter, value))?;
                }
            }
        }
        Ok(())
    };
    configure(changes, true)?;
    let activated = changes.activate(&active);
    match &file.active {
        Some((_, place)) => place.blame(activated)?,
        None => activated?,
    }
    configure(changes, false)?;
    for plugin in builtin::all() {
        let is_named = (file.plugins.iter()).any(|(named, _)| named.name() == plugin.name);
        if !is_named && sysfs::has_plugin(plugin.name) {
            changes.prepare(&PluginSpec::new(plugin.name)?.with_defaults())?;
        }
    }
    Ok(())
}
