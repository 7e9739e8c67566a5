// SPDX-License-Identifier: GPL-2.0

//! A plugin for tests: it publishes what the view says of the first application and the machine,
//! and plans the priority, ways, suspension and time of decision that its parameters say.

#![forbid(unsafe_code)]

use core::fmt::{self, Write};
use corral::prelude::*;

plugin! {
    policy: Parts,
    name: "corral_test_parts",
    description: "Corral plugin for tests of names, priorities and times",
}

parameters! {
    struct Settings {
        /// Whose priority is set.
        subject: usize = 0, choice(&["applications", "main_threads"]);
        class: usize = 0, choice(&["own", "idle", "normal"]);
        /// The nice value plus 21, as none is negative. For this and the rest, 0 plans nothing.
        nice_plus_21: u32 = 0, number(0, 40);
        slice_ns: u32 = 0, number(0, 100_000_000);
        util_min: u32 = 0, number(0, 1024);
        util_max: u32 = 0, number(0, 1024);
        /// The ways of each main thread.
        main_mask: u32 = 0, number(0, 0xffff);
        /// Whether each main thread is suspended.
        suspends: u32 = 0, number(0, 1);
        /// The time from each decision to the one that it asks for.
        again_ms: u64 = 0, number(0, 60_000);
    }
}

#[derive(Default)]
struct Parts {
    application: Text,
    machine: Text,
    awake: Text,
    wait_ns: u64,
    exec_ns: u64,
    exit_ns: u64,
    /// From the last exit to the decision that heard of it.
    exit_age_ns: Option<u64>,
    requested_ns: Option<u64>,
    /// The decisions that came at or after a requested time, and how long after at most.
    requested_decisions: u64,
    max_delay_ns: u64,
}

#[derive(Default)]
struct Text(List<u8>);

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let pushed = text.bytes().try_for_each(|byte| self.0.push(byte));
        pushed.map_err(|_| fmt::Error)
    }
}

impl Text {
    fn show(&self, out: &mut dyn Write) -> fmt::Result {
        writeln!(out, "{}", core::str::from_utf8(&self.0).unwrap_or_default())
    }
}

impl Policy for Parts {
    type Parameters = Settings;

    const OWNS: Resources = Resources::BOTH;
    const PERIOD_MS: u32 = 20;
    const SUBSCRIPTIONS: Subscriptions = Subscriptions::EXEC.and(Subscriptions::EXIT);
    const STATISTICS: &'static [Statistic<Self>] = &[
        ("wait_ms", |parts| parts.wait_ns / 1_000_000),
        ("exec_to_exit_ms", |parts| {
            parts.exit_ns.saturating_sub(parts.exec_ns) / 1_000_000
        }),
        ("exit_age_ms", |parts| {
            parts.exit_age_ns.unwrap_or(0) / 1_000_000
        }),
        ("requested_decisions", |parts| parts.requested_decisions),
        ("max_delay_ms", |parts| parts.max_delay_ns / 1_000_000),
    ];
    const REPORTS: &'static [Report<Self>] = &[
        ("application", |parts, out| parts.application.show(out)),
        ("machine", |parts, out| parts.machine.show(out)),
        ("awake", |parts, out| parts.awake.show(out)),
    ];

    fn on_event(&mut self, event: &Event) -> Result {
        if event.kind == EventKind::Exec {
            self.exec_ns = event.at_ns;
        } else {
            (self.exit_ns, self.exit_age_ns) = (event.at_ns, None);
        }
        Ok(())
    }

    fn decide(
        &mut self,
        view: &View,
        settings: &Settings,
        plan: &mut Plan,
        _: &mut Budget,
    ) -> Result {
        self.describe(view).map_err(|_| Error::OutOfMemory)?;
        self.wait_ns = view.threads().map(|thread| thread.wait_ns).sum();
        self.exit_age_ns
            .get_or_insert(view.now_ns.saturating_sub(self.exit_ns));

        if let Some(delay_ns) = self.requested_ns.and_then(|ns| view.now_ns.checked_sub(ns)) {
            self.requested_decisions += 1;
            self.max_delay_ns = self.max_delay_ns.max(delay_ns);
        }
        self.requested_ns =
            (settings.again_ms > 0).then(|| view.now_ns + settings.again_ms * 1_000_000);
        if let Some(ns) = self.requested_ns {
            plan.decide_at(ns);
        }

        let given = |value: u32| (value > 0).then_some(value);
        let attr = SchedAttr {
            class: [None, Some(SchedClass::Idle), Some(SchedClass::Normal)][settings.class],
            nice: given(settings.nice_plus_21).map(|nice| nice as i8 - 21),
            slice_ns: given(settings.slice_ns),
            util_min: given(settings.util_min),
            util_max: given(settings.util_max),
        };
        for app in view.applications.iter().filter(|_| settings.subject == 0) {
            plan.set_priority(app.id, attr)?;
        }
        for thread in view.threads().filter(|thread| thread.is_main) {
            if settings.subject == 1 {
                plan.set_thread_priority(thread.id, attr)?;
            }
            if settings.suspends != 0 {
                plan.suspend(thread.id)?;
            }
            if settings.main_mask != 0 {
                plan.allot_thread(thread.id, WayMask(settings.main_mask))?;
            }
        }
        Ok(())
    }
}

impl Parts {
    fn describe(&mut self, view: &View) -> fmt::Result {
        for text in [&mut self.application, &mut self.machine, &mut self.awake] {
            text.0.clear();
        }
        if let Some(app) = view.applications.first() {
            let main = app.threads.iter().find(|thread| thread.is_main);
            let own = main.map(|thread| thread.priority).unwrap_or_default();
            write!(
                self.application,
                "name={} cgroup={} weight={} quota={} role={:?} class={:?} nice={} node={:?} fixed={}",
                app.name,
                app.cgroup,
                app.weight.unwrap_or(0),
                app.quota.map_or(0, |quota| quota.of(100)),
                app.role,
                own.class,
                own.nice,
                app.memory.node,
                app.memory.is_fixed
            )?;
        }
        for node in &view.nodes {
            write!(
                self.machine,
                "node{}={}{:?} ",
                node.id, node.cpus, &*node.distances
            )?;
        }
        write!(self.machine, "cores={}", view.cores().count())?;
        write!(
            self.awake,
            "applications={}/{} threads={}/{}",
            view.awake_applications().len(),
            view.applications.len(),
            view.awake_threads().count(),
            view.threads().count()
        )
    }
}
