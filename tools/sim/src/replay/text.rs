// SPDX-License-Identifier: GPL-2.0

//! A replay's report for people.

use super::{
    command::{Detail, Report},
    items::{pairs, Item, Pids},
    Decision, Step, Tally,
};
use crate::untrusted::printable;
use corral_policy::{Grant, Length, Sensors, Window};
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
    let pids = Pids::of(decision.view);
    for (recorded, replayed) in pairs(recorded, replayed) {
        let lines = match recorded == replayed {
            true => [(' ', recorded.filter(|_| shows_all)), (' ', None)],
            false => [('-', recorded), ('+', replayed)],
        };
        for (mark, item) in lines {
            if let Some(item) = item {
                writeln!(out, "{mark:>12} {}", describe(&item, &pids))?;
            }
        }
    }
    Ok(())
}

fn describe(item: &Item<'_>, pids: &Pids) -> String {
    let named = |kind, id, pid: Option<&u32>| match pid {
        Some(pid) => format!("{kind} {id} (pid {pid})"),
        None => format!("{kind} {id}"),
    };
    let application = |id| named("application", id, pids.applications.get(&id));
    match item {
        Item::Error(error) => format!("error: {}", printable(error)),
        Item::Grant(id, it) => format!("{}: {}", application(id.0), grant(it)),
        Item::Placement(id, cpus) => {
            let thread = named("thread", id.0, pids.threads.get(&id.0));
            format!("{thread}: on CPUs {cpus}")
        }
        Item::Allotment(id, cache, it) => {
            let cap = it.cap_mbps.map(|cap| format!(", at most {cap} MB/s"));
            let (who, cap) = (application(id.0), cap.unwrap_or_default());
            format!("{who}: mask {} on cache {}{cap}", it.ways, cache.0)
        }
        Item::Window(id, it) => format!("{}: {}", application(id.0), window(it)),
        Item::Sensors(it) => sensors(it),
        Item::Gate => "beacons wait to be admitted".into(),
        Item::Admission(id, serial) => {
            let thread = named("thread", id.0, pids.threads.get(&id.0));
            format!("{thread}: beacon {serial} admitted")
        }
        Item::FollowUp => "decide again soon".into(),
    }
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
    text.extend((grant.held > 0).then(|| format!(", {} held in beacons", grant.held)));
    text.extend(grant.answer.map(|it| match it.period_ns {
        Some(ns) => format!(", demand {} granted at {} ms", it.serial, ns as f64 / 1e6),
        None => format!(", demand {} refused", it.serial),
    }));
    text.extend(grant.alarm.map(|it| {
        let ms = it.usage_ns as f64 / 1e6;
        format!(", alarm above {} runnable for {ms} ms", it.threads)
    }));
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
