// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the documentation of [`View`] and [`Plan`] promises, and a file may not keep.

use super::{
    decode::{require, Damage},
    Outcome, Owned, Record,
};
use crate::{Application, Cpu, Plan, View, WayMask};

impl Owned {
    pub(super) fn check(&self) -> Result<(), Damage> {
        match self {
            Record::Start { plugin, view, .. } => check_name(plugin).and(check_view(view)),
            Record::Setting { name, .. }
            | Record::File { name, .. }
            | Record::Gap { plugin: name, .. } => check_name(name),
            Record::Question { view, .. } => check_view(view),
            Record::Answer {
                outcome: Outcome::Planned(plan),
                ..
            } => check_plan(plan),
            Record::Answer { .. } | Record::Stop { .. } | Record::End => Ok(()),
        }
    }
}

fn ascends<T, K: Ord>(items: &[T], key: impl Fn(&T) -> K) -> bool {
    items.is_sorted_by(|one, next| key(one) < key(next))
}

fn check_name(name: &str) -> Result<(), Damage> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    require(
        (1..=64).contains(&name.len()) && name.bytes().all(is_plain),
        "has a name that is not 1 to 64 letters, digits and underscores",
    )
}

fn check_view(view: &View) -> Result<(), Damage> {
    require(
        ascends(&view.applications, |app| app.id)
            && ascends(&view.groups, |group| group.id)
            && ascends(&view.caches, |cache| cache.id)
            && ascends(&view.nodes, |node| node.id)
            && ascends(&view.cgroups, |cgroup| cgroup.id)
            && (view.cgroups.iter()).all(|cgroup| cgroup.parent < Some(cgroup.id)),
        "has a view whose ids are out of order",
    )?;
    require(
        view.groups.len().max(view.caches.len()) <= Cpu::LIMIT as usize
            && view.groups.iter().all(|group| !group.cpus.is_empty())
            && view.caches.iter().all(|cache| !cache.cpus.is_empty()),
        "has a group or a cache without CPUs of its own",
    )?;
    require(
        (view.caches.iter()).all(|cache| (1..=WayMask::LIMIT).contains(&cache.ways)),
        "has a cache without 1 to 32 ways",
    )?;
    let awake = view.awake.as_deref().unwrap_or_default();
    let has_threads = |app: &Application| app.sleepers as usize <= app.threads.len();
    require(
        ascends(awake, |index| *index)
            && awake
                .iter()
                .all(|&index| (index as usize) < view.applications.len())
            && view.applications.iter().all(has_threads),
        "has sleepers or awake applications that are not in its view",
    )?;
    let hints = view.applications.iter().flat_map(|app| &app.hints);
    require(
        (hints.filter_map(|hints| hints.deadline))
            .all(|demand| demand.period_ns > 0 && demand.span_ns <= demand.work_ns),
        "has an impossible deadline",
    )
}

fn check_plan(plan: &Plan) -> Result<(), Damage> {
    require(
        ascends(&plan.grants, |entry| entry.0)
            && ascends(&plan.threads, |entry| entry.0)
            && ascends(&plan.admissions, |entry| entry.0)
            && ascends(&plan.priorities, |(id, _)| *id)
            && ascends(&plan.thread_priorities, |(id, _)| *id)
            && ascends(&plan.thread_limits, |(id, _)| *id)
            && ascends(&plan.allotments, |entry| entry.0)
            && ascends(&plan.windows, |entry| entry.0),
        "has a plan whose ids are out of order",
    )
}
