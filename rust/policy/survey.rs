// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a decision found out about each application, for those who watch.
//!
//! Nothing is enforced by it, so it is no part of a [`Plan`] or of a recording.

use crate::{table::find, Application, ApplicationId, CpuSet, Fixed, List, Plan, Result, View};

/// What a policy thinks of one application; see [`crate::Policy::assess`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Assessment {
    /// The class into which the policy sorts it.
    pub class: Option<Label>,
    /// Its estimated speed on a big core over that on a small one.
    pub speedup: Option<Fixed>,
    /// Its speedup over one thread, divided by its threads.
    pub efficiency: Option<Fixed>,
}

impl Assessment {
    /// One that only names a class.
    pub fn of_class(class: Option<&str>) -> Self {
        Self {
            class: class.map(Label::new),
            ..Self::default()
        }
    }
}

/// A short name, padded with NULs. It is a copy, and so can outlive its plugin's module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label([u8; 16]);

impl Label {
    /// The first 15 bytes of `name`.
    pub fn new(name: &str) -> Self {
        let mut bytes = [0; 16];
        let [room @ .., _] = &mut bytes;
        (room.iter_mut().zip(name.bytes())).for_each(|(to, from)| *to = from);
        Self(bytes)
    }

    /// Its bytes, of which the last is NUL.
    pub fn bytes(self) -> [u8; 16] {
        self.0
    }
}

/// One application's entry in a [`Survey`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Finding {
    /// The policy's opinion.
    pub assessment: Assessment,
    /// The union of the CPUs on which the plan keeps single threads of it.
    pub thread_cpus: CpuSet,
    /// Where its runnable threads were.
    pub running_cpus: CpuSet,
}

/// The findings of one decision. A sleeper of which nothing is known takes no memory.
#[derive(Debug, Default)]
pub struct Survey(List<(ApplicationId, Finding)>);

impl Survey {
    /// Surveys the awake applications of `view`, for which the checked `plan` was made.
    pub fn take(
        view: &View,
        plan: &Plan,
        assess: &dyn Fn(&Application) -> Assessment,
    ) -> Result<Self> {
        let mut findings = List::new();
        for app in view.awake_applications() {
            let mut finding = Finding {
                assessment: assess(app),
                ..Finding::default()
            };
            let mut is_news = finding.assessment != Assessment::default();
            for thread in app.awake_threads() {
                if thread.runnable {
                    finding.running_cpus.insert(thread.cpu);
                    is_news = true;
                }
                if let Some(&cpus) = find(plan.placements(), thread.id) {
                    finding.thread_cpus |= cpus;
                    is_news = true;
                }
            }
            if is_news {
                findings.push((app.id, finding))?;
            }
        }
        Ok(Self(findings))
    }

    /// What was found out about `application`, if anything.
    pub fn finding(&self, application: ApplicationId) -> Option<&Finding> {
        find(&self.0, application)
    }
}
