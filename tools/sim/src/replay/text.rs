// SPDX-License-Identifier: GPL-2.0

//! A replay's report for people.

use super::{
    command::{Detail, Report},
    items::{class_name, lenders_name, pairs, Item, Names},
    Decision, Step, Tally,
};
use corral_io::escape::printable;
use corral_policy::{
    Alarm, ApplicationId, Grant, Length, SchedAttr, Sensors, ThreadId, ThreadLimits, Window,
};
use std::{
    collections::BTreeMap,
    io::{Result, Write},
};

pub(super) struct Text<W>(pub(super) W, pub(super) Detail);

impl<W: Write> Report for Text<W> {
    fn step(&mut self, plugin: &str, time_ns: u64, step: &Step<'_>) -> Result<()> {
        let Self(out, detail) = self;
        if !detail.shows(step) {
            return Ok(());
        }
        write!(out, "{:9.3} s  {plugin}: ", time_ns as f64 / 1e9)?;
        match step {
            Step::Start(0) => writeln!(out, "start"),
            Step::Start(missed) => {
                writeln!(out, "fresh start, after {missed} unrecorded decisions")
            }
            Step::Gap(reason) => writeln!(out, "gap: {}", printable(reason)),
            Step::Stop(reason) => writeln!(out, "stop: {}", printable(reason)),
            Step::Note(note) => writeln!(out, "note: {}", printable(note)),
            Step::Decision(it) => decision(out, it, *detail == Detail::Plans),
        }
    }

    fn finish(&mut self, tallies: &BTreeMap<String, Tally>, _: Option<&str>) -> Result<()> {
        for (plugin, tally) in tallies.iter().filter(|it| !it.1.policy.is_empty()) {
            let (out, decisions) = (&mut self.0, tally.decisions);
            write!(out, "{plugin}, replayed into {}: ", tally.policy)?;
            match tally.different {
                0 => write!(out, "{decisions} of {decisions} decisions are as recorded"),
                different => write!(out, "{different} of {decisions} decisions differ"),
            }?;
            match tally.gaps {
                0 => writeln!(out),
                1 => writeln!(out, "; the recording has a gap"),
                gaps => writeln!(out, "; the recording has {gaps} gaps"),
            }?;
        }
        self.0.flush()
    }
}

fn decision(out: &mut impl Write, decision: &Decision<'_>, shows_all: bool) -> Result<()> {
    let Decision {
        number,
        recorded,
        replayed,
        ..
    } = decision;
    let verdict = if recorded == replayed { "" } else { " differs" };
    writeln!(out, "decision {number}{verdict}")?;
    let names = Names::of(decision.view);
    for (recorded, replayed) in pairs(recorded, replayed) {
        let lines = match recorded == replayed {
            true => [(' ', recorded.filter(|_| shows_all)), (' ', None)],
            false => [('-', recorded), ('+', replayed)],
        };
        for (mark, item) in lines {
            if let Some(item) = item {
                writeln!(
                    out,
                    "{mark:>12} {}",
                    describe(&item, &names, decision.view.now_ns)
                )?;
            }
        }
    }
    Ok(())
}

fn describe(item: &Item<'_>, names: &Names, now_ns: u64) -> String {
    let named = |kind, id, name: Option<String>, pid: Option<u32>| {
        let known = Vec::from_iter(name.into_iter().chain(pid.map(|pid| format!("pid {pid}"))));
        if known.is_empty() {
            return format!("{kind} {id}");
        }
        format!("{kind} {id} ({})", known.join(", "))
    };
    let application = |id: ApplicationId| {
        named(
            "application",
            id.0,
            names.name(id),
            names.application_pid(id),
        )
    };
    let thread = |id: ThreadId| named("thread", id.0, None, names.thread_pid(id));
    match *item {
        Item::Error(error) => format!("error: {}", printable(error)),
        Item::Grant(id, given) => format!("{}: {}", application(id), grant(given)),
        Item::Placement(id, cpus) => format!("{}: on CPUs {cpus}", thread(id)),
        Item::Allotment(id, cache, allotment) => {
            let cap = allotment
                .cap_mbps
                .map(|cap| format!(", at most {cap} MB/s"));
            let (who, cap) = (application(id), cap.unwrap_or_default());
            format!("{who}: mask {} on cache {}{cap}", allotment.ways, cache.0)
        }
        Item::Window(id, chosen) => format!("{}: {}", application(id), window(&chosen)),
        Item::Sensors(wanted) => sensors(&wanted),
        Item::Gate => "beacons wait to be admitted".into(),
        Item::Admission(id, serial) => format!("{}: beacon {serial} admitted", thread(id)),
        Item::FollowUp => "decide again soon".into(),
        Item::Priority(id, attr) => format!("{}: {}", application(id), priority(attr)),
        Item::ThreadPriority(id, attr) => format!("{}: {}", thread(id), priority(attr)),
        Item::ThreadLimits(id, limits) => format!("{}: {}", thread(id), thread_limits(limits)),
        Item::DefaultAlarm(default) => format!("any other application: {}", alarm(default)),
        Item::Precedence(id, true) => format!("{}: borrowers yield to it", thread(id)),
        Item::Precedence(id, false) => format!("{}: no borrower yields to it", thread(id)),
        Item::LendSiblings => "a lender keeps only its own CPU of a core".into(),
        Item::DecideAt(at_ns) => {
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

fn priority(attr: SchedAttr) -> String {
    let parts = [
        attr.class
            .map(|class| format!("class {}", class_name(class))),
        attr.nice.map(|nice| format!("nice {nice}")),
        attr.slice_ns
            .map(|ns| format!("slice {} ms", f64::from(ns) / 1e6)),
        attr.util_min
            .map(|min| format!("utilisation at least {min}")),
        attr.util_max
            .map(|max| format!("utilisation at most {max}")),
    ];
    list(parts, "its own priority")
}

fn thread_limits(limits: ThreadLimits) -> String {
    let parts = [
        limits.ways.map(|ways| format!("mask {ways}")),
        limits.max_ways.map(|ways| format!("at most {ways} ways")),
        limits.cap_mbps.map(|cap| format!("at most {cap} MB/s")),
        limits.group.map(|group| format!("limit group {group}")),
    ];
    list(parts, "no limits")
}

fn alarm(alarm: Alarm) -> String {
    let ms = alarm.usage_ns as f64 / 1e6;
    format!("alarm above {} runnable for {ms} ms", alarm.threads)
}

fn grant(grant: &Grant) -> String {
    let mut text = match (grant.confined, grant.cpus.is_empty()) {
        (true, _) => format!("on CPUs {}", grant.cpus),
        (false, false) => format!("anywhere, with CPUs {} reserved", grant.cpus),
        (false, true) => "anywhere".into(),
    };
    text.extend(grant.thread_target.map(|it| format!(", target {it}")));
    text.extend(
        grant
            .wants_efficiency
            .then_some(", asked for its efficiency"),
    );
    let lenders = grant.yields_to.map(lenders_name);
    text.extend(lenders.map(|name| format!(", yields to {name} lenders")));
    text.extend(
        grant
            .spin_limit
            .map(|limit| format!(", spins with up to {limit} threads")),
    );
    text.extend((grant.held > 0).then(|| format!(", {} held in beacons", grant.held)));
    text.extend(grant.answer.map(|it| match it.period_ns {
        Some(ns) => format!(", demand {} granted at {} ms", it.serial, ns as f64 / 1e6),
        None => format!(", demand {} refused", it.serial),
    }));
    text.extend(grant.alarm.map(|own| format!(", {}", alarm(own))));
    text
}

fn window(window: &Window) -> String {
    let length = match window.length {
        Length::RunTimeNs(ns) => format!("{} ms", ns as f64 / 1e6),
        Length::Instructions(count) => format!("{count} instructions"),
    };
    let urgent = if window.urgent { "urgent " } else { "" };
    format!("{urgent}samples of {length}, tag {}", window.tag)
}

fn sensors(sensors: &Sensors) -> String {
    let mut text = match sensors.only_events {
        None => "count all events".into(),
        Some([]) => "count nothing".into(),
        Some(events) => format!("count only {events:?}"),
    };
    text.extend(sensors.thread_classes.then_some(", classify threads"));
    text
}
