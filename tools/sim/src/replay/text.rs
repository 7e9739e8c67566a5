// SPDX-License-Identifier: GPL-2.0

//! A replay's report for people.

use super::{
    items::{pairs, Content, Item},
    Decision, Kind, NamedOutcome, Step, Summary,
};
use crate::json::{class_name, lenders_name};
use corral_io::escape::printable;
use corral_policy::{Alarm, Grant, Length, SchedAttr, Sensors, ThreadLimits, Window};
use std::io::{Result, Write};

/// Puts the mark of an item in the column before its plugin's name.
const INDENT: &str = "           ";

/// With `shows_all`, a plan is shown whole, and not only where it differs.
pub(super) fn write_step(out: &mut impl Write, step: Step, shows_all: bool) -> Result<()> {
    let seconds = step.time_ns as f64 / 1e9;
    write!(out, "{seconds:9.3} s  {}: ", step.plugin)?;
    match step.kind {
        Kind::Start { missed: 0 } => writeln!(out, "start"),
        Kind::Start { missed } => {
            writeln!(out, "fresh start, after {missed} unrecorded decisions")
        }
        Kind::Gap { text } => writeln!(out, "gap: {text}"),
        Kind::Stop { text } => writeln!(out, "stop: {text}"),
        Kind::Note { text } => writeln!(out, "note: {text}"),
        Kind::Decision(decision) => write_decision(out, &decision, shows_all),
    }
}

pub(super) fn write_summary(out: &mut impl Write, summary: &Summary) -> Result<()> {
    for (plugin, totals) in &summary.plugins {
        let (Some(policy), decisions) = (totals.policy, totals.decisions) else {
            continue;
        };
        write!(out, "{plugin}, replayed into {policy}: ")?;
        match totals.different {
            0 => write!(out, "{decisions} of {decisions} decisions are as recorded"),
            different => write!(out, "{different} of {decisions} decisions differ"),
        }?;
        match totals.gaps {
            0 => writeln!(out),
            1 => writeln!(out, "; the recording has a gap"),
            gaps => writeln!(out, "; the recording has {gaps} gaps"),
        }?;
    }
    Ok(())
}

fn write_decision(out: &mut impl Write, decision: &Decision, shows_all: bool) -> Result<()> {
    let verdict = if decision.same { "" } else { " differs" };
    writeln!(out, "decision {}{verdict}", decision.number)?;
    let NamedOutcome(recorded, names) = decision.recorded;
    let mut write_item = |mark: char, item: Item| {
        let text = describe(item.content, decision.now_ns);
        match names.identify(item.subject) {
            Some(subject) => writeln!(out, "{INDENT}{mark} {subject}: {text}"),
            None => writeln!(out, "{INDENT}{mark} {text}"),
        }
    };
    for [recorded, replayed] in pairs(recorded, decision.replayed.0) {
        if recorded != replayed {
            recorded.map_or(Ok(()), |item| write_item('-', item))?;
            replayed.map_or(Ok(()), |item| write_item('+', item))?;
        } else if let (Some(item), true) = (recorded, shows_all) {
            write_item(' ', item)?;
        }
    }
    Ok(())
}

fn describe(content: Content, now_ns: u64) -> String {
    match content {
        Content::Error { text } => format!("error: {}", printable(text)),
        Content::Grant(given) => grant(given),
        Content::Placement { cpus } => format!("on CPUs {cpus}"),
        Content::Allotment { cache, allotment } => {
            let mask = format!("mask {} on cache {cache}", allotment.ways);
            list([Some(mask), allotment.cap_mbps.map(cap)], "")
        }
        Content::Window(chosen) => window(chosen),
        Content::Sensors(wanted) => sensors(wanted),
        Content::Gate => "beacons wait to be admitted".into(),
        Content::Admission { serial } => format!("beacon {serial} admitted"),
        Content::FollowUp => "decide again soon".into(),
        Content::Priority(attr) | Content::ThreadPriority(attr) => priority(attr),
        Content::ThreadLimits(limits) => thread_limits(limits),
        Content::DefaultAlarm { alarm: own } => format!("any other application: {}", alarm(own)),
        Content::Precedence { has_precedence } if has_precedence => "borrowers yield to it".into(),
        Content::Precedence { .. } => "no borrower yields to it".into(),
        Content::Suspension => "is suspended".into(),
        Content::LendSiblings => "a lender keeps only its own CPU of a core".into(),
        Content::DecideAt { at_ns } => {
            let delay_ns = i128::from(at_ns) - i128::from(now_ns);
            format!("decide again in {} ms", delay_ns as f64 / 1e6)
        }
    }
}

/// The `parts` that are present, or `otherwise` if none is.
fn list<const N: usize>(parts: [Option<String>; N], otherwise: &str) -> String {
    let parts = Vec::from_iter(parts.into_iter().flatten());
    if parts.is_empty() {
        return otherwise.into();
    }
    parts.join(", ")
}

fn ms(ns: u64) -> f64 {
    ns as f64 / 1e6
}

fn cap(mbps: u32) -> String {
    format!("at most {mbps} MB/s")
}

fn priority(attr: SchedAttr) -> String {
    let SchedAttr { class, nice, .. } = attr;
    let (slice_ns, min, max) = (attr.slice_ns, attr.util_min, attr.util_max);
    let parts = [
        class.map(|class| format!("class {}", class_name(class))),
        nice.map(|nice| format!("nice {nice}")),
        slice_ns.map(|ns| format!("slice {} ms", ms(ns.into()))),
        min.map(|min| format!("utilisation at least {min}")),
        max.map(|max| format!("utilisation at most {max}")),
    ];
    list(parts, "its own priority")
}

fn thread_limits(limits: ThreadLimits) -> String {
    let parts = [
        limits.ways.map(|ways| format!("mask {ways}")),
        limits.max_ways.map(|ways| format!("at most {ways} ways")),
        limits.cap_mbps.map(cap),
        limits.group.map(|group| format!("limit group {group}")),
    ];
    list(parts, "no limits")
}

fn alarm(Alarm { threads, usage_ns }: Alarm) -> String {
    format!("alarm above {threads} runnable for {} ms", ms(usage_ns))
}

fn grant(grant: &Grant) -> String {
    let cpus = match (grant.confined, grant.cpus.is_empty()) {
        (true, _) => format!("on CPUs {}", grant.cpus),
        (false, false) => format!("anywhere, with CPUs {} reserved", grant.cpus),
        (false, true) => "anywhere".into(),
    };
    let (lenders, spin_limit) = (grant.yields_to.map(lenders_name), grant.spin_limit);
    let is_asked = grant.wants_efficiency;
    let parts = [
        Some(cpus),
        grant.thread_target.map(|target| format!("target {target}")),
        is_asked.then(|| "asked for its efficiency".into()),
        lenders.map(|name| format!("yields to {name} lenders")),
        spin_limit.map(|limit| format!("spins with up to {limit} threads")),
        (grant.held > 0).then(|| format!("{} held in beacons", grant.held)),
        grant.answer.map(|answer| match answer.period_ns {
            Some(ns) => format!("demand {} granted at {} ms", answer.serial, ms(ns)),
            None => format!("demand {} refused", answer.serial),
        }),
        grant.alarm.map(alarm),
    ];
    list(parts, "")
}

fn window(window: Window) -> String {
    let length = match window.length {
        Length::RunTimeNs(ns) => format!("{} ms", ms(ns)),
        Length::Instructions(count) => format!("{count} instructions"),
    };
    let urgent = if window.urgent { "urgent " } else { "" };
    format!("{urgent}samples of {length}, tag {}", window.tag)
}

fn sensors(sensors: Sensors) -> String {
    let mut text = match sensors.only_events {
        None => "count all events".into(),
        Some([]) => "count nothing".into(),
        Some(events) => format!("count only {events:?}"),
    };
    text.extend(sensors.thread_classes.then_some(", classify threads"));
    text
}
