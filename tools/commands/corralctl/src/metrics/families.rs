// SPDX-License-Identifier: GPL-2.0

//! Every metric. `Documentation/guide/monitoring.rst` lists them too.

use super::exposition::{label, Label, Metrics};
use crate::snapshot::{Allotment, Application, Role, Snapshot};
use serde_json::Number;
use std::collections::BTreeSet;

const BYTES_PER_MB: u64 = 1_000_000;

/// `snapshot` is `None` if Corral is not there.
pub(super) fn of(snapshot: Option<&Snapshot>, with_applications: bool) -> Metrics {
    let mut metrics = Metrics::default();
    let up = metrics.gauge("up", "Whether corral.ko is loaded and could be read.");
    up.add([], u8::from(snapshot.is_some()));
    if let Some(snapshot) = snapshot {
        framework(&mut metrics, snapshot);
        plugins(&mut metrics, snapshot);
        topology(&mut metrics, snapshot);
        if with_applications {
            applications(&mut metrics, &snapshot.applications);
            allotments(&mut metrics, &snapshot.applications);
        }
    }
    metrics
}

fn framework(metrics: &mut Metrics, snapshot: &Snapshot) {
    let family = metrics.gauge("state", "1 for the state that Corral is in.");
    for state in ["idle", "running", "failed"] {
        family.add([label("state", state)], u8::from(snapshot.state == state));
    }
    let family = metrics.gauge("scope", "1 for the scope in force.");
    for scope in ["attached", "all"] {
        family.add([label("scope", scope)], u8::from(snapshot.scope == scope));
    }
    (metrics.gauge("managed_threads", "Managed threads of all users.")).add([], snapshot.managed);
    let family = metrics.gauge("applications", "Applications that the caller may see.");
    family.add([], snapshot.applications.len());

    let family = metrics.gauge("feature", "1 for the state of each hardware facility.");
    for (feature, found) in &snapshot.features {
        for state in ["native", "modelled", "unavailable"] {
            let labels = [label("feature", feature), label("state", state)];
            family.add(labels, u8::from(found.starts_with(state)));
        }
    }
    let family = metrics.counter("events", "Fallbacks and dropped events of each kind.");
    for (event, &count) in &snapshot.events {
        family.add([label("event", event)], count);
    }
}

fn plugins(metrics: &mut Metrics, snapshot: &Snapshot) {
    let family = metrics.gauge("plugin_active", "Whether a loaded plugin is active.");
    for plugin in BTreeSet::from_iter(snapshot.statistics.keys().chain(&snapshot.plugins)) {
        let is_active = snapshot.plugins.contains(plugin);
        family.add([label("plugin", plugin)], u8::from(is_active));
    }
    let family = metrics.counter("plugin_decisions", "Successful decisions of a plugin.");
    for (plugin, statistics) in &snapshot.statistics {
        if let Some(&count) = statistics.get("decisions") {
            family.add([label("plugin", plugin)], count);
        }
    }
    // Only the plugin's manual says which of these count up.
    let family = metrics.untyped("plugin_statistic", "A number that a plugin publishes.");
    for (plugin, statistics) in &snapshot.statistics {
        for (name, &value) in statistics.iter().filter(|it| it.0 != "decisions") {
            family.add([label("plugin", plugin), label("statistic", name)], value);
        }
    }
}

fn topology(metrics: &mut Metrics, snapshot: &Snapshot) {
    (metrics.gauge("cpus", "CPUs that plugins may hand out.")).add([], snapshot.cpus.len());
    let family = metrics.gauge("group_cpus", "CPUs in a group.");
    for group in &snapshot.groups {
        let labels = [
            label("group", group.id),
            label("core_type", &group.core_type),
            optional("node", group.node),
            optional("socket", group.socket),
            optional("cache", group.cache),
        ];
        family.add(labels, group.cpus.len());
    }
    let family = metrics.gauge("cache_ways", "Ways of a cache that Corral is partitioning.");
    for cache in &snapshot.caches {
        family.add([label("cache", cache.id)], cache.ways);
    }
}

/// A metric's name, its help, and its value if that is known.
type Metric<T> = (&'static str, &'static str, fn(&T) -> Option<Number>);

const APPLICATION_GAUGES: [Metric<Application>; 11] = [
    ("threads", "Its threads.", |it| Some(it.threads.into())),
    (
        "running_cpus",
        "CPUs on which it had a runnable thread at the last decision.",
        |it| Some(it.running_cpus.len().into()),
    ),
    (
        "runnable_threads",
        "Its runnable threads, while a plugin asks for activity.",
        |it| Some(it.runnable?.into()),
    ),
    ("malleable", "Whether it follows a thread target.", |it| {
        Some(u8::from(it.malleable).into())
    }),
    (
        "borrower",
        "Whether it borrows cores, and does not lend them.",
        |app| Some(u8::from(app.role == Role::Borrower).into()),
    ),
    ("target_threads", "The threads that it should run.", |it| {
        Some(it.thread_target?.get().into())
    }),
    ("cpus", "CPUs given to it or reserved for it.", |it| {
        Some(it.given_cpus().len().into())
    }),
    (
        "speedup_ratio",
        "Its estimated speed on a big core over that on a small one.",
        |it| Number::from_f64(it.speedup_factor?),
    ),
    (
        "efficiency_ratio",
        "Its speedup over one thread, divided by its threads.",
        |it| Number::from_f64(it.efficiency?),
    ),
    (
        "cache_occupancy_bytes",
        "What it holds of the last-level caches.",
        |it| Some(it.occupancy_bytes?.into()),
    ),
    (
        "bandwidth_bytes_per_second",
        "Its recent memory traffic.",
        |it| Some(bytes_per_second(it.bandwidth_mbps?)),
    ),
];

const APPLICATION_COUNTERS: [Metric<Application>; 5] = [
    (
        "moves",
        "Times that Corral took a runnable thread of it off its CPU.",
        |app| Some(app.moves.into()),
    ),
    ("cpu_seconds", "Its CPU time.", |app| seconds(app.cpu_ms)),
    (
        "wait_seconds",
        "The time that its threads waited for a CPU.",
        |app| seconds(app.wait_ms),
    ),
    (
        "borrowed_seconds",
        "Its CPU time on cores that were lent to it.",
        |app| seconds(app.borrowed_ms),
    ),
    (
        "taken_back_seconds",
        "Its CPU time on cores that it took back from a borrower.",
        |app| seconds(app.taken_back_ms),
    ),
];

const ALLOTMENT_GAUGES: [Metric<Allotment>; 2] = [
    (
        "cache_ways",
        "Its ways of a cache on which it is limited.",
        |it| Some(it.mask.count_ones().into()),
    ),
    (
        "bandwidth_cap_bytes_per_second",
        "The cap on its memory traffic through a cache.",
        |it| Some(bytes_per_second(it.cap_mbps?.get())),
    ),
];

fn applications(metrics: &mut Metrics, applications: &[Application]) {
    let family = metrics.gauge(
        "application_info",
        "What made an application, and its class.",
    );
    for it in applications {
        let more = [
            label("origin", &it.origin),
            optional("pid", it.pid),
            optional("class", it.class.as_ref()),
        ];
        family.add(identified(it, more), 1);
    }
    for (name, help, value) in APPLICATION_GAUGES {
        let family = metrics.gauge(&format!("application_{name}"), help);
        for (it, value) in applications.iter().filter_map(|it| Some((it, value(it)?))) {
            family.add(identified(it, []), value);
        }
    }
    for (name, help, value) in APPLICATION_COUNTERS {
        let family = metrics.counter(&format!("application_{name}"), help);
        for (app, value) in applications
            .iter()
            .filter_map(|app| Some((app, value(app)?)))
        {
            family.add(identified(app, []), value);
        }
    }
}

fn allotments(metrics: &mut Metrics, applications: &[Application]) {
    for (name, help, value) in ALLOTMENT_GAUGES {
        let family = metrics.gauge(&format!("application_{name}"), help);
        for application in applications {
            for allotment in &application.allotments {
                if let Some(value) = value(allotment) {
                    let cache = label("cache", allotment.cache);
                    family.add(identified(application, [cache]), value);
                }
            }
        }
    }
}

/// The id keeps apart applications that have the same name.
fn identified<const N: usize>(application: &Application, more: [Label; N]) -> Vec<Label> {
    let name = label("name", application.name.verbatim());
    let labels = [label("id", application.id), name].into_iter();
    labels.chain(more).collect()
}

/// To Prometheus, an empty label is an absent one.
fn optional(name: &'static str, value: Option<impl ToString>) -> Label {
    (name, value.map(|it| it.to_string()).unwrap_or_default())
}

fn seconds(ms: u64) -> Option<Number> {
    Number::from_f64(ms as f64 / 1e3)
}

fn bytes_per_second(mbps: u32) -> Number {
    (u64::from(mbps) * BYTES_PER_MB).into()
}
