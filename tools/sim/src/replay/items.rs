// SPDX-License-Identifier: GPL-2.0

//! An outcome as a sequence of small items, which can be compared and shown one by one.

use super::Outcome;
use corral_policy::{
    Allotment, ApplicationId, CacheId, CpuSet, Grant, Plan, Sensors, ThreadId, View, Window,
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
    let grants = plan.grants().iter().map(|(id, it)| Item::Grant(*id, it));
    let placements = (plan.placements().iter()).map(|(id, it)| Item::Placement(*id, it));
    let allotments = (plan.allotments()).map(|(id, cache, it)| Item::Allotment(id, cache, it));
    let sensors = Some(plan.sensors()).filter(|it| *it != Sensors::default());
    (grants.chain(placements).chain(allotments))
        .chain(plan.windows().map(|(id, it)| Item::Window(id, it)))
        .chain(sensors.map(Item::Sensors))
        .chain(plan.wants_follow_up().then_some(Item::FollowUp))
        .chain(plan.gates_beacons().then_some(Item::Gate))
        .chain(
            plan.admissions()
                .iter()
                .map(|&(id, serial)| Item::Admission(id, serial)),
        )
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

/// The process ids behind the ids of one view, by which people know their programs.
pub(super) struct Pids {
    /// The lowest of each application.
    pub(super) applications: HashMap<u64, u32>,
    pub(super) threads: HashMap<u64, u32>,
}

impl Pids {
    pub(super) fn of(view: &View) -> Self {
        let lowest = view.applications.iter().filter_map(|application| {
            let pids = application.threads.iter().map(|it| it.pid);
            Some((application.id.0, pids.min()?))
        });
        Self {
            applications: lowest.collect(),
            threads: view.threads().map(|it| (it.id.0, it.pid)).collect(),
        }
    }
}
