// SPDX-License-Identifier: GPL-2.0

//! Keeps a service on physical cores of its own, and runs the rest at low priority.

#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

use corral::prelude::*;

plugin! {
    policy: Isolate,
    name: "corral_isolate",
    description: "Corral plugin that gives one service its own cores",
}

parameters! {
    struct Settings {
        /// How many physical cores the service gets.
        cores: usize = 1, number(1, 1024);
    }
}

#[derive(Default)]
struct Isolate {
    /// An application's name, such as `nginx`, or the path of its cgroup.
    service: Name,
}

impl Policy for Isolate {
    type Parameters = Settings;

    const SUBSCRIPTIONS: Subscriptions = Subscriptions::APPLICATIONS;
    const FILES: &'static [TextFile] = &[TextFile::line("service")];

    fn on_file(&mut self, _name: &str, text: Option<&str>) -> Result {
        self.service = Name::new(text.unwrap_or_default().trim())?;
        Ok(())
    }

    fn decide(
        &mut self,
        view: &View,
        settings: &Settings,
        plan: &mut Plan,
        _: &mut Budget,
    ) -> Result {
        let mut apps = view.applications.iter();
        let Some(service) = apps.find(|app| app.is_called(&self.service)) else {
            return Ok(());
        };
        let cores = view.cores().filter(|core| core.overlaps(&service.allowed));
        let own: CpuSet = cores.take(settings.cores).collect();

        // The sleepers are included, so that none of them wakes up on the service's cores.
        for app in &view.applications {
            let mut cpus = own;
            if !app.is_called(&self.service) {
                cpus = view.cpus.without(own);
                plan.set_priority(app.id, SchedAttr::IDLE)?;
            }
            if !cpus.is_empty() {
                plan.confine(app.id, cpus)?;
            }
        }
        Ok(())
    }
}
