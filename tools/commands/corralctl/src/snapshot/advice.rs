// SPDX-License-Identifier: GPL-2.0

//! Says why Corral has nothing to manage or lending gains nothing, and what would help.

use super::{Role, Snapshot};

/// With less CPU time and wait than this, a borrower has not shown what it gets.
const MIN_TIME_MS: u64 = 1000;
/// A borrower that waits this many times as long as it runs gets next to nothing.
const STARVED_RATIO: u64 = 10;

impl Snapshot {
    /// Why there is no application to show, and what to do about it.
    pub(crate) fn why_no_applications(&self) -> [&'static str; 2] {
        const UNMANAGED: &str = "No process is managed.";
        match &self.rules {
            _ if self.managed > 0 => [
                "Nothing of yours is attached.",
                "Only root sees other users' applications.",
            ],
            None => [UNMANAGED, "Only root sees the rules."],
            Some(rules) if rules.iter().all(|rule| rule.kind == "exclude") => [
                "Nothing is attached.",
                "Try: corralctl run -- COMMAND, or corralctl attach UNIT",
            ],
            Some(_) => [UNMANAGED, "The rules match none that is not excluded."],
        }
    }

    /// `None` if lending works, or the caller cannot see enough to tell.
    pub(crate) fn lending_advice(&self) -> Option<String> {
        let applications = self.applications.iter();
        let borrowers = Vec::from_iter(applications.filter(|app| app.role == Role::Borrower));
        if !self.plugins.iter().any(|plugin| plugin == "elastic") {
            let is_waiting = self.plugins.is_empty() && !borrowers.is_empty();
            return is_waiting.then(|| {
                "The borrowers yield to nobody; to change that: sudo corralctl use elastic".into()
            });
        }
        let threads = self.applications.iter().map(|app| u64::from(app.threads));
        let sees_all = threads.sum::<u64>() >= self.managed.max(1);
        if borrowers.is_empty() {
            return sees_all.then(|| {
                "elastic changes nothing now: there is no borrower. \
                 Try: corralctl attach --borrow UNIT"
                    .into()
            });
        }
        let starved = borrowers.iter().find(|app| {
            app.wait_ms >= MIN_TIME_MS
                && app.wait_ms / STARVED_RATIO > app.cpu_ms
                && app.cpus.len() <= 1
        })?;
        Some(format!(
            "{} gains little: the others leave it no idle core. \
             For an even share, attach it as a lender.",
            starved.name.printable()
        ))
    }
}

#[cfg(test)]
mod tests {
    use crate::snapshot::{samples, Role::*};

    #[test]
    fn there_is_advice_only_while_lending_is_wanted_and_gains_nothing() {
        for (plugins, role, times_ms, expected) in [
            ("", Borrower, [0, 0], Some("use elastic")),
            ("elastic", Lender, [0, 0], Some("--borrow")),
            ("elastic", Borrower, [50, 9000], Some("xz gains little")),
            ("elastic", Borrower, [5000, 9000], None),
            ("elastic", Borrower, [0, 20], None),
            ("hsp", Borrower, [50, 9000], None),
            ("", Lender, [0, 0], None),
        ] {
            let (mut snapshot, mut app) = (samples::machine(1, 4), samples::application(1, "xz"));
            (app.role, [app.cpu_ms, app.wait_ms]) = (role, times_ms);
            snapshot.plugins = plugins.split_whitespace().map(String::from).collect();
            snapshot.applications.push(app);
            match expected {
                Some(words) => assert!(snapshot.lending_advice().unwrap().contains(words)),
                None => assert_eq!(snapshot.lending_advice(), None),
            }
        }
    }
}
