// SPDX-License-Identifier: GPL-2.0

//! A replay's report for programs. Within a version, keys are only ever added.
//!
//! It is written as the replay goes, because it can be far larger than the recording.

use super::{
    command::{Detail, Report},
    items::{class_name, items, lenders_name, Item, Names},
    Outcome, Step, Tally,
};
use corral_io::escape::printable;
use corral_policy::{Alarm, CpuSet, Length, SchedAttr};
use serde_json::{json, Value};
use std::{
    collections::BTreeMap,
    io::{Result, Write},
    mem,
};

const OPENING: &str = r#"{"version":1,"steps":["#;

pub(super) struct Json<W> {
    out: W,
    detail: Detail,
    has_steps: bool,
}

impl<W> Json<W> {
    pub(super) fn new(out: W, detail: Detail) -> Self {
        let has_steps = false;
        Self {
            out,
            detail,
            has_steps,
        }
    }
}

impl<W: Write> Report for Json<W> {
    fn step(&mut self, plugin: &str, time_ns: u64, step: &Step<'_>) -> Result<()> {
        if !self.detail.shows(step) {
            return Ok(());
        }
        let is_first = !mem::replace(&mut self.has_steps, true);
        let (out, before) = (&mut self.out, if is_first { OPENING } else { "," });
        let plugin = json!(plugin);
        write!(out, r#"{before}{{"plugin":{plugin},"time_ns":{time_ns},"#)?;
        let with_text =
            |kind, text| format!(r#""kind":"{kind}","text":{}"#, json!(printable(text)));
        match step {
            Step::Start(missed) => write!(out, r#""kind":"start","missed":{missed}"#)?,
            Step::Gap(reason) => write!(out, "{}", with_text("gap", reason))?,
            Step::Stop(reason) => write!(out, "{}", with_text("stop", reason))?,
            Step::Note(note) => write!(out, "{}", with_text("note", note))?,
            Step::Decision(it) => {
                let (same, names) = (it.recorded == it.replayed, Names::of(it.view));
                write!(out, r#""kind":"decision","number":{},"#, it.number)?;
                write!(out, r#""duration_ns":{},"same":{same}"#, it.duration_ns)?;
                write!(out, r#","now_ns":{}"#, it.view.now_ns)?;
                outcome(out, "recorded", it.recorded, &names)?;
                outcome(out, "replayed", it.replayed, &names)?;
            }
        }
        write!(out, "}}")
    }

    fn finish(&mut self, tallies: &BTreeMap<String, Tally>, flaw: Option<&str>) -> Result<()> {
        let plugins = tallies.iter().map(|(plugin, it)| {
            json!({
                "plugin": plugin,
                "policy": Some(it.policy).filter(|it| !it.is_empty()),
                "decisions": it.decisions,
                "different": it.different,
                "with_effect": it.with_effect,
                "gaps": it.gaps,
            })
        });
        let (plugins, flaw) = (Value::from_iter(plugins), json!(flaw));
        let before = if self.has_steps { "" } else { OPENING };
        writeln!(
            self.out,
            r#"{before}],"plugins":{plugins},"error":{flaw}}}"#
        )?;
        self.out.flush()
    }
}

fn outcome(out: &mut impl Write, key: &str, outcome: &Outcome, names: &Names) -> Result<()> {
    write!(out, r#","{key}":["#)?;
    for (index, it) in items(outcome).enumerate() {
        let comma = if index > 0 { "," } else { "" };
        write!(out, "{comma}{}", item(&it, names))?;
    }
    write!(out, "]")
}

fn item(item: &Item<'_>, names: &Names) -> Value {
    let numbers = |cpus: &CpuSet| Value::from_iter(cpus.iter().map(|it| it.number()));
    let mut value = match item {
        Item::Error(error) => json!({"kind": "error", "text": printable(error)}),
        Item::Grant(_, it) => json!({
            "kind": "grant",
            "cpus": numbers(&it.cpus),
            "confined": it.confined,
            "thread_target": it.thread_target,
            "held": it.held,
            "yields_to": it.yields_to.map(lenders_name),
            "spin_limit": it.spin_limit,
            "wants_efficiency": it.wants_efficiency,
            "answer": it.answer.map(|it| json!({"serial": it.serial, "period_ns": it.period_ns})),
            "alarm": it.alarm.map(alarm),
        }),
        Item::Placement(_, cpus) => json!({"kind": "placement", "cpus": numbers(cpus)}),
        Item::Allotment(_, cache, it) => json!({
            "kind": "allotment",
            "cache": cache.0,
            "mask": it.ways.to_string(),
            "cap_mbps": it.cap_mbps,
        }),
        Item::Window(_, it) => {
            let (unit, length) = match it.length {
                Length::RunTimeNs(ns) => ("run_time_ns", ns),
                Length::Instructions(count) => ("instructions", count),
            };
            json!({"kind": "window", unit: length, "tag": it.tag, "urgent": it.urgent})
        }
        Item::Sensors(it) => json!({
            "kind": "sensors",
            "only_events": (it.only_events)
                .map(|events| Value::from_iter(events.iter().map(|it| format!("{it:?}")))),
            "thread_classes": it.thread_classes,
        }),
        Item::Gate => json!({"kind": "gate"}),
        Item::Admission(_, serial) => json!({"kind": "admission", "serial": serial}),
        Item::FollowUp => json!({"kind": "follow_up"}),
        Item::Priority(_, attr) => priority("priority", attr),
        Item::ThreadPriority(_, attr) => priority("thread_priority", attr),
        Item::ThreadLimits(_, limits) => json!({
            "kind": "thread_limits",
            "mask": limits.ways.map(|ways| ways.to_string()),
            "max_ways": limits.max_ways,
            "cap_mbps": limits.cap_mbps,
            "group": limits.group,
        }),
        Item::DefaultAlarm(default) => json!({"kind": "default_alarm", "alarm": alarm(*default)}),
        Item::DecideAt(at_ns) => json!({"kind": "decide_at", "at_ns": at_ns}),
        Item::Precedence(_, has) => json!({"kind": "precedence", "has_precedence": has}),
        Item::LendSiblings => json!({"kind": "lend_siblings"}),
    };
    match *item {
        Item::Grant(id, _)
        | Item::Allotment(id, ..)
        | Item::Window(id, _)
        | Item::Priority(id, _) => {
            value["application"] = id.0.into();
            value["pid"] = json!(names.application_pid(id));
            value["name"] = json!(names.name(id));
            value["cgroup"] = json!(names.cgroup(id));
        }
        Item::Placement(id, _)
        | Item::Admission(id, _)
        | Item::Precedence(id, _)
        | Item::ThreadPriority(id, _)
        | Item::ThreadLimits(id, _) => {
            value["thread"] = id.0.into();
            value["pid"] = json!(names.thread_pid(id));
        }
        _ => {}
    }
    value
}

fn alarm(alarm: Alarm) -> Value {
    json!({"threads": alarm.threads, "usage_ns": alarm.usage_ns})
}

fn priority(kind: &str, attr: &SchedAttr) -> Value {
    json!({
        "kind": kind,
        "class": attr.class.map(class_name),
        "nice": attr.nice,
        "slice_ns": attr.slice_ns,
        "util_min": attr.util_min,
        "util_max": attr.util_max,
    })
}
