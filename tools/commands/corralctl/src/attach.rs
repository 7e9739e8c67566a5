// SPDX-License-Identifier: GPL-2.0

//! `corralctl attach`, `exclude` and `detach`.

use crate::{
    failure::{not_loaded, require_root, warn},
    format::Format,
    rule_target::{absence_warning, is_absent_cgroup, RuleTarget},
};
use anyhow::{ensure, Context, Result};
use corral_control::{
    rules::{self, Rule, KINDS},
    sysfs, Interruption, Transaction,
};
use corral_harness::lock::Lock;
use corral_io::escape::printable;
use indexmap::IndexSet;
use procfs::process::{Process, StatFlags};
use serde::Serialize;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A pid, a cgroup's path or a systemd unit. With /* at its end, each child of that cgroup
    #[arg(required = true, value_name = "PID|CGROUP|UNIT")]
    targets: Vec<String>,

    #[command(flatten)]
    format: Format,
}

/// What `--json` prints.
#[derive(Serialize)]
struct Change {
    action: &'static str,
    subjects: IndexSet<String>,
}

/// Writes each target to the file `action`, or else none.
pub(crate) fn run(action: &'static str, arguments: &Arguments) -> Result<()> {
    let targets = arguments.targets.iter().map(|text| RuleTarget::parse(text));
    let targets = targets.collect::<Result<Vec<_>>>()?;
    ensure!(sysfs::is_present(), not_loaded());
    require_root("change the rules")?;
    let _lock = Lock::for_rules()?;
    let before = IndexSet::from_iter(rules::all()?);
    let known = Vec::from_iter(before.iter().map(|rule| &rule.subject));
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
        _ => write_all(action, &subjects, &before)?,
    }
    let line = |subject: &String| format!("{action} {}", printable(subject));
    let text = Vec::from_iter(subjects.iter().map(line)).join("\n");
    arguments.format.print(&text, Change { action, subjects })?;
    if matches!(action, "attach" | "borrow") && sysfs::plugins()?.is_empty() {
        warn("no plugin is active, so nothing changes until one is; next: corralctl use PLUGIN");
    }
    Ok(())
}

/// Writes each of `subjects` to the file `action`. The rules in force are those `before`.
fn write_all(
    action: &'static str,
    subjects: &IndexSet<String>,
    before: &IndexSet<Rule>,
) -> Result<()> {
    let is_in_force = |rule: &Rule| before.contains(rule);
    let subjects = subjects.iter().map(String::as_str);
    let (paths, pids): (Vec<_>, Vec<_>) = subjects.partition(|subject| subject.starts_with('/'));
    let rules_of = |subject: &str, hint| -> Result<Vec<Rule>> {
        let mut rules = KINDS.map(|kind| Rule::new(kind, subject)).to_vec();
        rules.retain(is_in_force);
        let subject = printable(subject);
        ensure!(!rules.is_empty(), "no rule names {subject}; {hint}");
        Ok(rules)
    };
    let (mut old, mut new) = (Vec::new(), Vec::new());
    if action == "detach" {
        for path in paths {
            old.extend(rules_of(path, "see rules")?);
        }
        for pid in &pids {
            rules_of(pid, "if it only inherited one, detach it by itself")?;
        }
    } else {
        pids.iter().copied().try_for_each(require_user_process)?;
        new.extend(paths.into_iter().map(|path| Rule::new(action, path)));
    }

    let interruption = Interruption::catch()?;
    let mut changes = Transaction::default();
    old.iter().try_for_each(|rule| changes.remove_rule(rule))?;
    for rule in new.iter().filter(|rule| !is_in_force(rule)) {
        // The kernel would drop it by itself, but then a rollback could not put it back.
        if let Some(opposite) = rule.opposite().filter(is_in_force) {
            changes.remove_rule(&opposite)?;
        }
        changes.add_rule(rule)?;
    }
    interruption.check()?;
    // These go last and stay: a pid's rule that was made anew would not have its children.
    for (index, pid) in pids.iter().enumerate() {
        let written = sysfs::write(action, pid);
        match &pids[..index] {
            [] => written?,
            done => written.with_context(|| format!("could {action} only {}", done.join(" ")))?,
        }
    }
    changes.commit();
    Ok(())
}

/// Refuses what the kernel would. A process lives for as long as any of its threads does.
fn require_user_process(pid: &str) -> Result<()> {
    let threads = Process::new(pid.parse()?).and_then(|process| process.tasks());
    let threads = threads.into_iter().flatten();
    let mut stats = threads.flat_map(|thread| thread?.stat());
    let live = stats.find(|stat| !matches!(stat.state, 'Z' | 'X'));
    let stat = live.with_context(|| format!("there is no live process {pid}"))?;
    let is_kernel_thread = stat.flags & StatFlags::PF_KTHREAD.bits() != 0;
    ensure!(!is_kernel_thread, "{pid} is a kernel thread");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::process::{waitid, Pid, WaitId, WaitIdOptions};

    #[test]
    fn only_a_live_process_passes() {
        require_user_process(&std::process::id().to_string()).unwrap();
        assert!(require_user_process("4194304").is_err());

        let mut zombie = std::process::Command::new("true").spawn().unwrap();
        let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&zombie)), without_reaping).unwrap();
        assert!(require_user_process(&zombie.id().to_string()).is_err());
        zombie.wait().unwrap();
    }
}
