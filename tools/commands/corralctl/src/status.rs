// SPDX-License-Identifier: GPL-2.0

//! `corralctl status`.

#[cfg(test)]
mod tests;

use crate::{
    failure::LOAD_A_PLUGIN,
    format::ascii_json,
    snapshot::{seconds, Application, Group, Purpose, Rule, Snapshot},
};
use corral_io::{
    escape::{printable, printable_name},
    print,
};
use std::iter;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    if arguments.json {
        print(ascii_json(&Snapshot::require(Purpose::Json)?))
    } else {
        print(render(&Snapshot::require(Purpose::Status)?))
    }
}

fn render(status: &Snapshot) -> String {
    let apps = &status.applications;
    let titles = "GROUP,CPUS,CORES,NODE,SOCKET,CACHE";
    let groups = table(titles, status.groups.iter().map(group));
    let mut parts = vec![summary(status), groups];
    if let Some(rules) = status.rules.as_ref().filter(|rules| !rules.is_empty()) {
        parts.push(table("RULE,SUBJECT,", rules.iter().map(rule)));
    }
    if apps.is_empty() {
        parts.push(status.why_no_applications().join(" "));
    } else {
        let titles = "PID,NAME,THREADS,RUNNABLE,TARGET,CPUS,KIND";
        parts.push(table(titles, apps.iter().map(placement)));
    }
    if apps.iter().any(|app| app.cpu_ms > 0) {
        let titles = "PID,NAME,ROLE,CPU TIME,WAITED,BORROWED,TAKEN BACK";
        parts.push(table(titles, apps.iter().map(times)));
    }
    parts.extend(status.lending_advice());
    if apps.iter().any(|app| !app.allotments.is_empty()) {
        let titles = "PID,NAME,CACHE,WAYS,MASK,CAP MB/S";
        parts.push(table(titles, apps.iter().flat_map(allotments)));
    }
    parts.join("\n\n")
}

fn summary(status: &Snapshot) -> String {
    let plugin = match status.plugins.as_slice() {
        [] => format!("none (to start one: {LOAD_A_PLUGIN})"),
        plugins => plugins.join(" "),
    };
    let state = match status.state.as_str() {
        "failed" => format!("failed ({})", printable_name(status.last_exit.as_bytes())),
        state => state.into(),
    };
    let Snapshot { scope, cpus, .. } = status;
    let source = &status.peak_mbps_source;
    let peak = match status.peak_mbps {
        Some(mbps) => format!("\npeak:   {mbps} MB/s for each socket ({source})"),
        // It matters only where Corral divides the caches.
        None if status.caches.is_empty() || source.is_empty() => String::new(),
        None => format!("\npeak:   {source}"),
    };
    format!("plugin: {plugin}\nstate:  {state}\nscope:  {scope}\ncpus:   {cpus}{peak}")
}

fn group(group: &Group) -> [String; 6] {
    [
        group.id.to_string(),
        group.cpus.to_string(),
        group.core_type.clone(),
        or_dash(group.node),
        or_dash(group.socket),
        or_dash(group.cache),
    ]
}

fn rule(rule: &Rule) -> [String; 3] {
    let remark = if rule.absent { "(no such cgroup)" } else { "" };
    [rule.kind.clone(), printable(&rule.subject), remark.into()]
}

fn placement(app: &Application) -> [String; 7] {
    let cpus = match &app.cpus {
        _ if !app.thread_cpus.is_empty() => {
            format!("{} by thread", app.given_cpus())
        }
        cpus if app.confined => cpus.to_string(),
        cpus if cpus.is_empty() => "any".into(),
        cpus if cpus.len() == 1 => format!("any; CPU {cpus} reserved"),
        cpus => format!("any; CPUs {cpus} reserved"),
    };
    let kind = match (app.malleable, app.has_runtime) {
        (true, _) => "malleable",
        (false, true) => "rigid: no loop that can adapt",
        (false, false) => "rigid: no OpenMP runtime seen",
    };
    [
        or_dash(app.pid),
        app.name.printable(),
        app.threads.to_string(),
        or_dash(app.runnable),
        or_dash(app.thread_target),
        cpus,
        kind.into(),
    ]
}

fn times(app: &Application) -> [String; 7] {
    [
        or_dash(app.pid),
        app.name.printable(),
        app.role.name().into(),
        seconds(app.cpu_ms),
        seconds(app.wait_ms),
        or_dash((app.borrowed_ms > 0).then(|| seconds(app.borrowed_ms))),
        or_dash((app.taken_back_ms > 0).then(|| seconds(app.taken_back_ms))),
    ]
}

fn allotments(app: &Application) -> impl Iterator<Item = [String; 6]> + '_ {
    app.allotments.iter().map(|allotment| {
        [
            or_dash(app.pid),
            app.name.printable(),
            allotment.cache.to_string(),
            allotment.mask.count_ones().to_string(),
            format!("{:x}", allotment.mask),
            or_dash(allotment.cap_mbps),
        ]
    })
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// Commas separate the `titles`.
fn table<const N: usize>(titles: &str, rows: impl Iterator<Item = [String; N]>) -> String {
    let titles = Vec::from_iter(titles.split(',').map(String::from));
    corral_io::table(iter::once(titles).chain(rows.map(Vec::from)))
}
