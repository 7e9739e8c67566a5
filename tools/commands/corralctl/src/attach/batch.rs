// SPDX-License-Identifier: GPL-2.0

//! Changes the rules of several subjects, for all of them or for none.

use crate::sysfs;
use anyhow::{ensure, Context, Result};
use corral_control::{rules::Rule, Interruption, Transaction};
use corral_io::escape::printable;
use std::fs;

/// Among the flags in `/proc/PID/stat`.
const PF_KTHREAD: u64 = 0x0020_0000;

/// Writes each of `subjects` to the file `action`.
pub(super) fn change(action: &'static str, subjects: &[String], before: &[Rule]) -> Result<()> {
    let (paths, pids): (Vec<_>, Vec<_>) =
        (subjects.iter().map(String::as_str)).partition(|it| it.starts_with('/'));
    match action {
        "detach" => (subjects.iter()).try_for_each(|it| require_rule(it, before))?,
        _ => pids.iter().copied().try_for_each(require_user_process)?,
    }

    let interruption = Interruption::catch()?;
    let mut changes = Transaction::default();
    for path in paths {
        let (kind, subject) = (action, path.into());
        let new = Rule { kind, subject };
        for old in before.iter().filter(|old| old.subject == path) {
            if action == "detach" || new.contradicts(old) {
                changes.remove_rule(old)?;
            }
        }
        if action != "detach" && !before.contains(&new) {
            changes.add_rule(&new)?;
        }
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

fn require_rule(subject: &str, rules: &[Rule]) -> Result<()> {
    let cure = match subject.starts_with('/') {
        true => "see rules",
        false => "if it only inherited one, detach it by itself",
    };
    let is_listed = rules.iter().any(|rule| rule.subject == subject);
    ensure!(is_listed, "no rule names {}; {cure}", printable(subject));
    Ok(())
}

/// Refuses what the kernel would. A process lives for as long as any of its threads does.
fn require_user_process(pid: &str) -> Result<()> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter();
    let flags = threads.flatten().find_map(|thread| {
        let stat = fs::read(thread.ok()?.path().join("stat")).ok()?;
        flags_if_live(&String::from_utf8_lossy(&stat))
    });
    let flags = flags.with_context(|| format!("there is no live process {pid}"))?;
    ensure!(flags & PF_KTHREAD == 0, "{pid} is a kernel thread");
    Ok(())
}

fn flags_if_live(stat: &str) -> Option<u64> {
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
    fields.nth(5)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_live_process_passes() {
        require_user_process(&std::process::id().to_string()).unwrap();
        assert!(require_user_process("4194304").is_err());
        assert_eq!(flags_if_live("2 (a) Z) S 0 0 0 0 -1 64 0"), Some(64));
        assert_eq!(flags_if_live("7 (a) Z 1 7 7 0 -1 64 0"), None);
    }
}
