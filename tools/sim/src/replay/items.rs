// SPDX-License-Identifier: GPL-2.0

//! An outcome as a sequence of small items, which can be compared and shown one by one.

use super::Outcome;
use crate::json;
use corral_policy::{
    Alarm, Allotment, ApplicationId, CacheId, CpuSet, Grant, SchedAttr, Sensors, ThreadId,
    ThreadLimits, Window,
};
use serde::Serialize;
use std::iter;

/// What an item is about.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Plan,
    Application(ApplicationId),
    Thread(ThreadId),
}

/// What an outcome says about one subject.
#[derive(PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Content<'a> {
    Error {
        #[serde(serialize_with = "json::escaped")]
        text: &'a str,
    },
    Grant(#[serde(with = "json::GrantDef")] &'a Grant),
    Placement {
        #[serde(serialize_with = "json::numbers")]
        cpus: &'a CpuSet,
    },
    Allotment {
        cache: u32,
        #[serde(flatten, with = "json::AllotmentDef")]
        allotment: Allotment,
    },
    Window(#[serde(with = "json::WindowDef")] Window),
    Sensors(#[serde(with = "json::SensorsDef")] Sensors),
    FollowUp,
    Gate,
    Admission {
        serial: u32,
    },
    Priority(#[serde(with = "json::SchedAttrDef")] SchedAttr),
    ThreadPriority(#[serde(with = "json::SchedAttrDef")] SchedAttr),
    ThreadLimits(#[serde(with = "json::ThreadLimitsDef")] ThreadLimits),
    DefaultAlarm {
        #[serde(with = "json::AlarmDef")]
        alarm: Alarm,
    },
    DecideAt {
        at_ns: u64,
    },
    Precedence {
        has_precedence: bool,
    },
    LendSiblings,
    Suspension,
}

#[derive(PartialEq)]
pub(super) struct Item<'a> {
    /// The rank of its kind of content.
    section: usize,
    pub(super) subject: Subject,
    pub(super) content: Content<'a>,
}

impl Item<'_> {
    /// The order of [`items`]. An outcome has one item for each key at most.
    fn key(&self) -> (usize, Subject, u32) {
        match self.content {
            Content::Allotment { cache, .. } => (self.section, self.subject, cache),
            _ => (self.section, self.subject, 0),
        }
    }
}

type Section<'a> = Box<dyn Iterator<Item = (Subject, Content<'a>)> + 'a>;

/// The section of something that a plan has once, or not at all.
fn single(content: Option<Content>) -> Section {
    Box::new(content.into_iter().map(|content| (Subject::Plan, content)))
}

/// The section of one of a plan's lists.
fn each<'a, K: Copy, V>(
    list: &'a [(K, V)],
    subject: fn(K) -> Subject,
    content: fn(&'a V) -> Content<'a>,
) -> Section<'a> {
    let entry = move |(id, value): &'a (K, V)| (subject(*id), content(value));
    Box::new(list.iter().map(entry))
}

fn sections(outcome: &Outcome) -> Vec<Section> {
    use Content::*;
    use Subject::{Application, Thread};

    let error = |text| vec![single(Some(Error { text }))];
    let plan = match outcome {
        Outcome::Planned(plan) => plan,
        Outcome::Failed(text) => return error(text),
        Outcome::OutOfMemory => return error("out of memory"),
    };
    let allotment =
        |(id, CacheId(cache), allotment)| (Application(id), Allotment { cache, allotment });
    let window = |(id, window)| (Application(id), Window(window));
    let precedence = |&has_precedence: &bool| Precedence { has_precedence };
    let suspension = |&id| (Thread(id), Suspension);
    let has_sensors = plan.sensors() != Default::default();
    vec![
        // The first section is that of errors.
        single(None),
        each(plan.grants(), Application, Grant),
        each(plan.placements(), Thread, |cpus| Placement { cpus }),
        Box::new(plan.allotments().map(allotment)),
        Box::new(plan.windows().map(window)),
        single(has_sensors.then_some(Sensors(plan.sensors()))),
        single(plan.wants_follow_up().then_some(FollowUp)),
        single(plan.gates_beacons().then_some(Gate)),
        each(plan.admissions(), Thread, |&serial| Admission { serial }),
        each(plan.priorities(), Application, |&attr| Priority(attr)),
        each(plan.thread_priorities(), Thread, |&own| ThreadPriority(own)),
        each(plan.thread_limits(), Thread, |&limits| ThreadLimits(limits)),
        single(plan.default_alarm().map(|alarm| DefaultAlarm { alarm })),
        single(plan.next_decision_ns().map(|at_ns| DecideAt { at_ns })),
        each(plan.precedences(), Thread, precedence),
        single(plan.lends_siblings().then_some(LendSiblings)),
        Box::new(plan.suspensions().iter().map(suspension)),
    ]
}

pub(super) fn items(outcome: &Outcome) -> impl Iterator<Item = Item> {
    let sections = sections(outcome).into_iter().enumerate();
    sections.flat_map(|(section, entries)| {
        entries.map(move |(subject, content)| Item {
            section,
            subject,
            content,
        })
    })
}

/// The items of two outcomes, paired where they have the same key.
pub(super) fn pairs<'a>(
    one: &'a Outcome,
    other: &'a Outcome,
) -> impl Iterator<Item = [Option<Item<'a>>; 2]> {
    let (mut ones, mut others) = (items(one).peekable(), items(other).peekable());
    iter::from_fn(move || {
        let next = ones.peek().into_iter().chain(others.peek());
        let key = next.map(Item::key).min()?;
        Some([&mut ones, &mut others].map(|items| items.next_if(|item| item.key() == key)))
    })
}
