// SPDX-License-Identifier: GPL-2.0

//! The least unfair of all mappings, clusterings and splits of the ways. It sets no caps.
//!
//! Unfairness spans the groups, so no group has one best layout: another group may be slower
//! still, or faster. Each keeps the [`Front`] of the layouts that could be part of the best.

mod front;
mod group;

use super::profile;
use crate::Machine;
use anyhow::ensure;
use corral_policy::{prelude::*, Profile};
use front::{Front, Layout, MAX_PROGRAMS};
use std::{collections::HashMap, iter, rc::Rc};

/// Some ten seconds' work.
const MAX_LAYOUTS: f64 = 30e6;

/// A set of programs; program `n` is bit `n`.
type Set = u32;

#[derive(Default)]
pub(crate) struct Optimal {
    best: Option<Layout>,
}

impl Policy for Optimal {
    type Parameters = ();

    const OWNS: Resources = Resources::BOTH;

    fn decide(&mut self, view: &View, _: &(), plan: &mut Plan, _: &mut Budget) -> Result {
        let best = match self.best {
            Some(best) => best,
            None => *self.best.insert(search(view)?),
        };
        for (app, slot) in iter::zip(&view.applications, best.slots) {
            let cache = &view.caches[usize::from(slot.group)];
            plan.confine(app.id, cache.cpus)?;
            plan.allot(app.id, cache.id, slot.ways)?;
        }
        Ok(())
    }
}

/// Refuses a search that would take too long.
pub(crate) fn check_size(machine: &Machine, programs: usize) -> anyhow::Result<()> {
    ensure!(
        programs <= MAX_PROGRAMS,
        "optimal is exhaustive, and {programs} programs are too many; the limit is {MAX_PROGRAMS}"
    );
    let (programs, cores) = (programs as u32, machine.cores);
    let fewest = programs.saturating_sub((machine.groups - 1) * cores).max(1);
    let layouts = |size| binomial(programs, size) * group::layouts(size, machine.ways);
    let layouts: f64 = (fewest..=cores).map(layouts).sum();
    ensure!(
        layouts <= MAX_LAYOUTS,
        "optimal is exhaustive, and {layouts:.0} layouts are too many; the limit is \
         {MAX_LAYOUTS}, so use fewer programs or more --groups"
    );
    Ok(())
}

fn search(view: &View) -> Result<Layout> {
    let programs = view.applications.iter().map(profile);
    let cache = view.caches.first();
    let mut search = Search {
        programs: programs.collect::<Result<_>>()?,
        cache: *cache.ok_or(Error::Other("it needs a cache"))?,
        fronts: HashMap::new(),
    };
    let everyone = (1 << search.programs.len()) - 1;
    let front = search.front(everyone, view.caches.len() as u32);
    front.best().ok_or(Error::Other("no layout fits"))
}

struct Search<'a> {
    programs: Vec<&'a Profile>,
    /// All caches are like it.
    cache: Cache,
    fronts: HashMap<(Set, u32), Rc<Front>>,
}

impl Search<'_> {
    /// The layouts of `set`, which is not empty and fits, over at most `groups` groups.
    fn front(&mut self, set: Set, groups: u32) -> Rc<Front> {
        let groups = groups.min(set.count_ones());
        if let Some(front) = self.fronts.get(&(set, groups)) {
            return front.clone();
        }
        let front = Rc::new(match groups {
            1 => group::front(&self.programs, set, &self.cache),
            _ => self.divide(set, groups),
        });
        self.fronts.insert((set, groups), front.clone());
        front
    }

    fn divide(&mut self, set: Set, groups: u32) -> Front {
        let (mut front, cores) = (Front::default(), self.cache.cpus.count());
        for (first, rest) in divisions(set) {
            if first.count_ones() > cores || rest.count_ones() > (groups - 1) * cores {
                continue;
            }
            let alone = self.front(first, 1);
            match rest {
                0 => alone.layouts().for_each(|layout| front.offer(*layout)),
                _ => front.offer_pairs(&alone, &self.front(rest, groups - 1)),
            }
        }
        front
    }
}

/// Every part of `set` that holds its first program, with the rest. Since groups are alike, and
/// clusters too, this meets each division into several parts once.
fn divisions(set: Set) -> impl Iterator<Item = (Set, Set)> {
    let others = set & (set - 1);
    let rests = iter::successors(Some(others), move |&rest| {
        Some(rest.checked_sub(1)? & others)
    });
    rests.map(move |rest| (set & !rest, rest))
}

fn binomial(of: u32, chosen: u32) -> f64 {
    let factor = |index| f64::from(of.saturating_sub(index)) / f64::from(index + 1);
    (0..chosen).map(factor).product::<f64>().round()
}
