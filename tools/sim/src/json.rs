// SPDX-License-Identifier: GPL-2.0

//! The JSON forms of other crates' types, for serde's `with` and `serialize_with`.

use corral_io::escape::printable;
use corral_policy::{
    Alarm, Allotment, Answer, CpuSet, Grant, Lenders, Length, PerfEvent, SchedAttr, SchedClass,
    Sensors, ThreadLimits, WayMask, Window,
};
use serde::{Serialize, Serializer};
use std::fmt::Display;

#[derive(Serialize)]
#[serde(remote = "Allotment")]
pub(crate) struct AllotmentDef {
    #[serde(rename = "mask", serialize_with = "text")]
    ways: WayMask,
    cap_mbps: Option<u32>,
}

#[derive(Serialize)]
#[serde(remote = "Grant")]
pub(crate) struct GrantDef {
    #[serde(serialize_with = "numbers")]
    cpus: CpuSet,
    confined: bool,
    thread_target: Option<u32>,
    held: u32,
    #[serde(serialize_with = "lenders")]
    yields_to: Option<Lenders>,
    spin_limit: Option<u32>,
    wants_efficiency: bool,
    #[serde(serialize_with = "answer")]
    answer: Option<Answer>,
    #[serde(serialize_with = "alarm")]
    alarm: Option<Alarm>,
}

#[derive(Serialize)]
#[serde(remote = "Alarm")]
pub(crate) struct AlarmDef {
    threads: u32,
    usage_ns: u64,
}

#[derive(Serialize)]
#[serde(remote = "Window")]
pub(crate) struct WindowDef {
    #[serde(flatten, with = "LengthDef")]
    length: Length,
    tag: u32,
    urgent: bool,
}

#[derive(Serialize)]
#[serde(remote = "Length", rename_all = "snake_case")]
enum LengthDef {
    RunTimeNs(u64),
    Instructions(u64),
}

#[derive(Serialize)]
#[serde(remote = "Sensors")]
pub(crate) struct SensorsDef {
    #[serde(serialize_with = "events")]
    only_events: Option<&'static [PerfEvent]>,
    thread_classes: bool,
}

#[derive(Serialize)]
#[serde(remote = "SchedAttr")]
pub(crate) struct SchedAttrDef {
    #[serde(serialize_with = "class")]
    class: Option<SchedClass>,
    nice: Option<i8>,
    slice_ns: Option<u32>,
    util_min: Option<u32>,
    util_max: Option<u32>,
}

#[derive(Serialize)]
#[serde(remote = "ThreadLimits")]
pub(crate) struct ThreadLimitsDef {
    #[serde(rename = "mask", serialize_with = "mask")]
    ways: Option<WayMask>,
    max_ways: Option<u32>,
    cap_mbps: Option<u32>,
    group: Option<u32>,
}

type Written<S> = Result<<S as Serializer>::Ok, <S as Serializer>::Error>;

pub(crate) fn text<S: Serializer>(value: &impl Display, out: S) -> Written<S> {
    out.collect_str(value)
}

pub(crate) fn escaped<S: Serializer>(text: &str, out: S) -> Written<S> {
    out.serialize_str(&printable(text))
}

pub(crate) fn object<S: Serializer>(pairs: &[(&str, u64)], out: S) -> Written<S> {
    out.collect_map(pairs.iter().copied())
}

pub(crate) fn numbers<S: Serializer>(cpus: &CpuSet, out: S) -> Written<S> {
    out.collect_seq(cpus.iter().map(|cpu| cpu.number()))
}

fn mask<S: Serializer>(ways: &Option<WayMask>, out: S) -> Written<S> {
    ways.map(|ways| ways.to_string()).serialize(out)
}

fn events<S: Serializer>(events: &Option<&[PerfEvent]>, out: S) -> Written<S> {
    let names = |all: &[_]| Vec::from_iter(all.iter().map(|event| format!("{event:?}")));
    events.map(names).serialize(out)
}

fn alarm<S: Serializer>(alarm: &Option<Alarm>, out: S) -> Written<S> {
    match alarm {
        Some(alarm) => AlarmDef::serialize(alarm, out),
        None => out.serialize_none(),
    }
}

fn answer<S: Serializer>(answer: &Option<Answer>, out: S) -> Written<S> {
    #[derive(Serialize)]
    struct Fields {
        serial: u32,
        period_ns: Option<u64>,
    }
    let fields = |Answer { serial, period_ns }| Fields { serial, period_ns };
    answer.map(fields).serialize(out)
}

fn lenders<S: Serializer>(lenders: &Option<Lenders>, out: S) -> Written<S> {
    lenders.map(lenders_name).serialize(out)
}

fn class<S: Serializer>(class: &Option<SchedClass>, out: S) -> Written<S> {
    class.map(class_name).serialize(out)
}

pub(crate) fn lenders_name(lenders: Lenders) -> &'static str {
    match lenders {
        Lenders::Managed => "managed",
        Lenders::All => "all",
    }
}

pub(crate) fn class_name(class: SchedClass) -> &'static str {
    match class {
        SchedClass::Idle => "idle",
        SchedClass::Normal => "normal",
        SchedClass::RealTime => "real_time",
    }
}
