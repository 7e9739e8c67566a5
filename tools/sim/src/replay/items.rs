// SPDX-License-Identifier: GPL-2.0

//! An outcome as a sequence of small items, which can be compared and shown one by one.

use super::Outcome;
use corral_io::escape::printable_name;
use corral_policy::{
    Alarm, Allotment, ApplicationId, CacheId, CpuSet, Grant, Lenders, Name, Plan, SchedAttr,
    SchedClass, Sensors, ThreadId, ThreadLimits, View, Window,
};
use std::{cmp::Ordering, collections::HashMap, iter};

#[derive(PartialEq)]
pub(super) enum Item<'a> {
    Error(&'a str),
    Grant(ApplicationId, &'a Grant),
    Placement(ThreadId, &'a CpuSet),
    Allotment(ApplicationId, CacheId, Allotment),
    Window(ApplicationId, Window),
    Sensors(Sensors),
    FollowUp,
    Gate,
    Admission(ThreadId, u32),
    Priority(ApplicationId, SchedAttr),
    ThreadPriority(ThreadId, SchedAttr),
    ThreadLimits(ThreadId, ThreadLimits),
    DefaultAlarm(Alarm),
    DecideAt(u64),
    Precedence(ThreadId, bool),
    LendSiblings,
}

impl Item<'_> {
    /// What it is about, in the order of [`items`].
    fn subject(&self) -> (u8, u64, u32) {
        match self {
            Self::Error(_) => (0, 0, 0),
            Self::Grant(id, _) => (1, id.0, 0),
            Self::Placement(id, _) => (2, id.0, 0),
            Self::Allotment(id, cache, _) => (3, id.0, cache.0),
            Self::Window(id, _) => (4, id.0, 0),
            Self::Sensors(_) => (5, 0, 0),
            Self::FollowUp => (6, 0, 0),
            Self::Gate => (7, 0, 0),
            Self::Admission(id, _) => (8, id.0, 0),
            Self::Priority(id, _) => (9, id.0, 0),
            Self::ThreadPriority(id, _) => (10, id.0, 0),
            Self::ThreadLimits(id, _) => (11, id.0, 0),
            Self::DefaultAlarm(_) => (12, 0, 0),
            Self::DecideAt(_) => (13, 0, 0),
            Self::Precedence(id, _) => (14, id.0, 0),
            Self::LendSiblings => (15, 0, 0),
        }
    }
}

pub(super) fn items(outcome: &Outcome) -> Box<dyn Iterator<Item = Item<'_>> + '_> {
    match outcome {
        Outcome::Planned(plan) => Box::new(items_of_plan(plan)),
        Outcome::Failed(error) => Box::new(iter::once(Item::Error(error))),
        Outcome::OutOfMemory => Box::new(iter::once(Item::Error("out of memory"))),
    }
}

fn items_of_plan(plan: &Plan) -> impl Iterator<Item = Item<'_>> {
    fn each<'a, K: Copy, V>(
        entries: &'a [(K, V)],
        item: fn(K, &'a V) -> Item<'a>,
    ) -> impl Iterator<Item = Item<'a>> {
        entries.iter().map(move |(id, value)| item(*id, value))
    }

    let allotments = plan.allotments();
    let sensors = Some(plan.sensors()).filter(|sensors| *sensors != Sensors::default());
    each(plan.grants(), Item::Grant)
        .chain(each(plan.placements(), Item::Placement))
        .chain(allotments.map(|(id, cache, allotment)| Item::Allotment(id, cache, allotment)))
        .chain(plan.windows().map(|(id, window)| Item::Window(id, window)))
        .chain(sensors.map(Item::Sensors))
        .chain(plan.wants_follow_up().then_some(Item::FollowUp))
        .chain(plan.gates_beacons().then_some(Item::Gate))
        .chain(each(plan.admissions(), |id, serial| {
            Item::Admission(id, *serial)
        }))
        .chain(each(plan.priorities(), |id, attr| {
            Item::Priority(id, *attr)
        }))
        .chain(each(plan.thread_priorities(), |id, attr| {
            Item::ThreadPriority(id, *attr)
        }))
        .chain(each(plan.thread_limits(), |id, limits| {
            Item::ThreadLimits(id, *limits)
        }))
        .chain(plan.default_alarm().map(Item::DefaultAlarm))
        .chain(plan.next_decision_ns().map(Item::DecideAt))
        .chain(each(plan.precedences(), |id, has| {
            Item::Precedence(id, *has)
        }))
        .chain(plan.lends_siblings().then_some(Item::LendSiblings))
}

/// What each of two outcomes says about each subject.
pub(super) fn pairs<'a>(
    one: &'a Outcome,
    other: &'a Outcome,
) -> impl Iterator<Item = (Option<Item<'a>>, Option<Item<'a>>)> {
    let (mut ones, mut others) = (items(one).peekable(), items(other).peekable());
    iter::from_fn(move || {
        let order = match (ones.peek(), others.peek()) {
            (Some(one), Some(other)) => one.subject().cmp(&other.subject()),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => return None,
        };
        Some((
            ones.next_if(|_| order.is_le()),
            others.next_if(|_| order.is_ge()),
        ))
    })
}

/// The names and process ids behind the ids of one view, by which people know their programs.
pub(super) struct Names<'a> {
    view: &'a View,
    /// The lowest pid of each application.
    applications: HashMap<u64, u32>,
    threads: HashMap<u64, u32>,
}

impl<'a> Names<'a> {
    /// A recording may have names of any length, and a report repeats them for each item.
    const MAX_NAME_BYTES: usize = 4096;

    pub(super) fn of(view: &'a View) -> Self {
        let lowest = view.applications.iter().filter_map(|app| {
            let pids = app.threads.iter().map(|thread| thread.pid);
            Some((app.id.0, pids.min()?))
        });
        let pids = view.threads().map(|thread| (thread.id.0, thread.pid));
        Self {
            view,
            applications: lowest.collect(),
            threads: pids.collect(),
        }
    }

    pub(super) fn application_pid(&self, id: ApplicationId) -> Option<u32> {
        self.applications.get(&id.0).copied()
    }

    pub(super) fn thread_pid(&self, id: ThreadId) -> Option<u32> {
        self.threads.get(&id.0).copied()
    }

    /// The application's name, escaped. Recordings before version 5 have none.
    pub(super) fn name(&self, id: ApplicationId) -> Option<String> {
        Self::escape(&self.view.application(id)?.name)
    }

    /// The same for its cgroup.
    pub(super) fn cgroup(&self, id: ApplicationId) -> Option<String> {
        Self::escape(&self.view.application(id)?.cgroup)
    }

    fn escape(name: &Name) -> Option<String> {
        name.bytes()
            .chunks(Self::MAX_NAME_BYTES)
            .next()
            .map(printable_name)
    }
}

pub(super) fn lenders_name(lenders: Lenders) -> &'static str {
    match lenders {
        Lenders::Managed => "managed",
        Lenders::All => "all",
    }
}

pub(super) fn class_name(class: SchedClass) -> &'static str {
    match class {
        SchedClass::Idle => "idle",
        SchedClass::Normal => "normal",
        SchedClass::RealTime => "real_time",
    }
}
