// SPDX-License-Identifier: GPL-2.0

//! The status for people.

use crate::{
    failure::LOAD_A_PLUGIN,
    snapshot::{seconds, Application, Group, Rule, Snapshot},
};
use corral_io::escape::{printable, printable_name};
use std::{array, num::NonZeroU64};

pub(super) fn render(status: &Snapshot) -> String {
    let groups = table(
        ["GROUP", "CPUS", "CORES", "NODE", "SOCKET", "CACHE"],
        status.groups.iter().map(group),
    );
    let mut parts = vec![summary(status), groups];
    if let Some(rules) = status.rules.as_ref().filter(|rules| !rules.is_empty()) {
        parts.push(table(["RULE", "SUBJECT", ""], rules.iter().map(rule)));
    }
    parts.push(applications(status));
    if status.applications.iter().any(|app| app.cpu_ms > 0) {
        let titles = [
            "PID",
            "NAME",
            "ROLE",
            "CPU TIME",
            "WAITED",
            "BORROWED",
            "TAKEN BACK",
        ];
        parts.push(table(titles, status.applications.iter().map(times)));
    }
    parts.extend(status.lending_advice());
    let mut allotments = status.applications.iter().flat_map(allotments).peekable();
    if allotments.peek().is_some() {
        let titles = ["PID", "NAME", "CACHE", "WAYS", "MASK", "CAP MB/S"];
        parts.push(table(titles, allotments));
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
    format!("plugin: {plugin}\nstate:  {state}\nscope:  {scope}\ncpus:   {cpus}")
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

fn applications(status: &Snapshot) -> String {
    if status.applications.is_empty() {
        return status.why_no_applications().join(" ");
    }
    let titles = [
        "PID", "NAME", "THREADS", "RUNNABLE", "TARGET", "CPUS", "KIND",
    ];
    table(titles, status.applications.iter().map(application))
}

fn application(application: &Application) -> [String; 7] {
    let cpus = match &application.cpus {
        _ if !application.thread_cpus.is_empty() => {
            format!("{} by thread", application.given_cpus())
        }
        cpus if application.confined => cpus.to_string(),
        cpus if cpus.is_empty() => "any".into(),
        cpus if cpus.len() == 1 => format!("any; CPU {cpus} reserved"),
        cpus => format!("any; CPUs {cpus} reserved"),
    };
    let kind = match (application.malleable, application.has_runtime) {
        (true, _) => "malleable",
        (false, true) => "rigid: no loop that can adapt",
        (false, false) => "rigid: no OpenMP runtime seen",
    };
    [
        or_dash(application.pid),
        application.name.to_string(),
        application.threads.to_string(),
        or_dash(application.runnable),
        or_dash(application.thread_target),
        cpus,
        kind.into(),
    ]
}

fn times(application: &Application) -> [String; 7] {
    [
        or_dash(application.pid),
        application.name.to_string(),
        application.role.name().into(),
        seconds(application.cpu_ms),
        seconds(application.wait_ms),
        or_dash(NonZeroU64::new(application.borrowed_ms).map(|ms| seconds(ms.get()))),
        or_dash(NonZeroU64::new(application.taken_back_ms).map(|ms| seconds(ms.get()))),
    ]
}

fn allotments(application: &Application) -> impl Iterator<Item = [String; 6]> + '_ {
    application.allotments.iter().map(|allotment| {
        [
            or_dash(application.pid),
            application.name.to_string(),
            allotment.cache.to_string(),
            allotment.mask.count_ones().to_string(),
            format!("{:x}", allotment.mask),
            or_dash(allotment.cap_mbps),
        ]
    })
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

fn table<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [titles.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = array::from_fn(|column| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.max().unwrap_or(0)
    });
    let lines = rows.iter().map(|row| {
        let cells: [String; N] = array::from_fn(|i| format!("{:1$}", row[i], widths[i]));
        cells.join("  ").trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}
