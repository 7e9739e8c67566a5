// SPDX-License-Identifier: GPL-2.0

//! Every metric. `Documentation/guide/monitoring.rst` lists them too.

use super::exposition::{Labels, Metrics};
use crate::snapshot::{Application, Role, Snapshot};
use serde_json::Value;
use std::collections::BTreeSet;

/// `snapshot` is `None` if Corral is not loaded or could not be read.
pub(super) fn of(snapshot: Option<&Snapshot>, with_applications: bool) -> Metrics {
    let mut metrics = Metrics {
        version: 1,
        families: Vec::new(),
    };
    let up = metrics.family("up", "Whether corral.ko is loaded and could be read.");
    up.add([], snapshot.is_some());
    if let Some(snapshot) = snapshot {
        framework(&mut metrics, snapshot);
        plugins(&mut metrics, snapshot);
        topology(&mut metrics, snapshot);
        if with_applications {
            applications(&mut metrics, &snapshot.applications);
            allotments(&mut metrics, &snapshot.applications);
        }
    }
    metrics.families.retain(|family| !family.samples.is_empty());
    metrics
}

fn framework(metrics: &mut Metrics, snapshot: &Snapshot) {
    let family = metrics.family("state", "1 for the state that Corral is in.");
    for state in ["idle", "running", "failed"] {
        family.add([("state", state)], snapshot.state == state);
    }
    let family = metrics.family("scope", "1 for the scope in force.");
    for scope in ["attached", "all"] {
        family.add([("scope", scope)], snapshot.scope == scope);
    }
    let family = metrics.family("managed_threads", "Managed threads of all users.");
    family.add([], snapshot.managed);
    let family = metrics.family("applications", "Applications that the caller may see.");
    family.add([], snapshot.applications.len());

    let family = metrics.family("feature", "1 for the state of each hardware facility.");
    for (feature, found) in &snapshot.features {
        for state in ["native", "modelled", "unavailable"] {
            let labels = [("feature", feature.as_str()), ("state", state)];
            family.add(labels, found.starts_with(state));
        }
    }
    let family = metrics.family("events_total", "Fallbacks and dropped events of each kind.");
    for (event, &count) in &snapshot.events {
        family.add([("event", event.as_str())], count);
    }
}

fn plugins(metrics: &mut Metrics, snapshot: &Snapshot) {
    let family = metrics.family("plugin_active", "Whether a loaded plugin is active.");
    for plugin in BTreeSet::from_iter(snapshot.statistics.keys().chain(&snapshot.plugins)) {
        let is_active = snapshot.plugins.contains(plugin);
        family.add([("plugin", plugin.as_str())], is_active);
    }
    let help = "Successful decisions of a plugin.";
    let family = metrics.family("plugin_decisions_total", help);
    for (plugin, statistics) in &snapshot.statistics {
        let count = statistics.get("decisions").copied();
        family.add([("plugin", plugin.as_str())], count);
    }
    let family = metrics.family("plugin_statistic", "A number that a plugin publishes.");
    // Only the plugin's manual says which of these count up.
    family.kind = "untyped";
    for (plugin, statistics) in &snapshot.statistics {
        for (name, &value) in statistics.iter().filter(|(name, _)| *name != "decisions") {
            family.add([("plugin", plugin.as_str()), ("statistic", name)], value);
        }
    }
}

fn topology(metrics: &mut Metrics, snapshot: &Snapshot) {
    let family = metrics.family("cpus", "CPUs that plugins may hand out.");
    family.add([], snapshot.cpus.len());
    let family = metrics.family("group_cpus", "CPUs in a group.");
    for group in &snapshot.groups {
        let labels = [
            ("group", &*group.id.to_string()),
            ("core_type", &group.core_type),
            ("node", &or_empty(group.node)),
            ("socket", &or_empty(group.socket)),
            ("cache", &or_empty(group.cache)),
        ];
        family.add(labels, group.cpus.len());
    }
    let family = metrics.family("cache_ways", "Ways of a cache that Corral is partitioning.");
    for cache in &snapshot.caches {
        family.add([("cache", &*cache.id.to_string())], cache.ways);
    }
}

fn applications(metrics: &mut Metrics, apps: &[Application]) {
    let help = "What made an application, and its class.";
    let info = metrics.family("application_info", help);
    let mut labelled = Vec::new();
    for app in apps {
        // The id keeps apart applications that have the same name.
        let (id, name) = (app.id.to_string(), app.name.verbatim());
        let labels = [
            ("id", &*id),
            ("name", &name),
            ("origin", &app.origin),
            ("pid", &or_empty(app.pid)),
            ("class", app.class.as_deref().unwrap_or_default()),
        ];
        info.add(labels, 1);
        labelled.push((Labels::from([labels[0], labels[1]]), app));
    }
    let mut add = family_adder(metrics, labelled);
    add("threads", "Its threads.", |app| app.threads.into());
    let help = "CPUs on which it had a runnable thread at the last decision.";
    add("running_cpus", help, |app| app.running_cpus.len().into());
    let help = "Its runnable threads, while a plugin asks for activity.";
    add("runnable_threads", help, |app| app.runnable.into());
    let help = "Whether it follows a thread target.";
    add("malleable", help, |app| app.malleable.into());
    let help = "Whether it borrows cores, and does not lend them.";
    add("borrower", help, |app| (app.role == Role::Borrower).into());
    add("target_threads", "The threads that it should run.", |app| {
        app.thread_target.map(u32::from).into()
    });
    let help = "CPUs given to it or reserved for it.";
    add("cpus", help, |app| app.given_cpus().len().into());
    let help = "Its estimated speed on a big core over that on a small one.";
    add("speedup_ratio", help, |app| app.speedup_factor.into());
    let help = "Its speedup over one thread, divided by its threads.";
    add("efficiency_ratio", help, |app| app.efficiency.into());
    let help = "What it holds of the last-level caches.";
    add("cache_occupancy_bytes", help, |app| {
        app.occupancy_bytes.into()
    });
    let help = "Its recent memory traffic.";
    add("bandwidth_bytes_per_second", help, |app| {
        bytes_per_second(app.bandwidth_mbps)
    });
    let help = "Times that Corral took a runnable thread of it off its CPU.";
    add("moves_total", help, |app| app.moves.into());
    let help = "Its CPU time.";
    add("cpu_seconds_total", help, |app| seconds(app.cpu_ms));
    let help = "The time that its threads waited for a CPU.";
    add("wait_seconds_total", help, |app| seconds(app.wait_ms));
    let help = "Its CPU time on cores that were lent to it.";
    add("borrowed_seconds_total", help, |app| {
        seconds(app.borrowed_ms)
    });
    let help = "Its CPU time on cores that it took back from a borrower.";
    add("taken_back_seconds_total", help, |app| {
        seconds(app.taken_back_ms)
    });
}

fn allotments(metrics: &mut Metrics, apps: &[Application]) {
    let mut labelled = Vec::new();
    for app in apps {
        for allotment in &app.allotments {
            let labels = [
                ("id", &*app.id.to_string()),
                ("name", &app.name.verbatim()),
                ("cache", &allotment.cache.to_string()),
            ];
            labelled.push((Labels::from(labels), allotment));
        }
    }
    let mut add = family_adder(metrics, labelled);
    let help = "Its ways of a cache on which it is limited.";
    add("cache_ways", help, |limit| limit.mask.count_ones().into());
    let help = "The cap on its memory traffic through a cache.";
    add("bandwidth_cap_bytes_per_second", help, |limit| {
        bytes_per_second(limit.cap_mbps.map(u32::from))
    });
}

/// A function that adds a family by name and help, with the value of each of the `labelled`.
fn family_adder<'a, T>(
    metrics: &'a mut Metrics,
    labelled: Vec<(Labels, &'a T)>,
) -> impl FnMut(&str, &'static str, fn(&T) -> Value) + 'a {
    move |name, help, value| {
        let family = metrics.family(&format!("application_{name}"), help);
        for (labels, item) in &labelled {
            family.add(labels.clone(), value(item));
        }
    }
}

/// To Prometheus, an empty label is an absent one.
fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn seconds(ms: u64) -> Value {
    (ms as f64 / 1e3).into()
}

fn bytes_per_second(mbps: Option<u32>) -> Value {
    mbps.map(|mbps| u64::from(mbps) * 1_000_000).into()
}
