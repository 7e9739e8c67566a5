// SPDX-License-Identifier: GPL-2.0

//! The policies that others are compared with. They exist only in the simulator.

pub(crate) mod optimal;

pub(crate) use optimal::Optimal;

use corral_algorithms::lookahead;
use corral_policy::{prelude::*, Curve, Profile};
use fastrand::Rng;
use std::iter::zip;

/// Leaves everything to Linux.
#[derive(Default)]
pub(crate) struct Idle;

impl Policy for Idle {
    type Parameters = ();

    fn decide(&mut self, _: &View, _: &(), _: &mut Plan, _: &mut Budget) -> Result {
        Ok(())
    }
}

/// Gives each program on a cache as many ways as the others.
#[derive(Default)]
pub(crate) struct Equal;

impl Policy for Equal {
    type Parameters = ();

    const OWNS: Resources = Resources::MEMORY;

    fn decide(&mut self, view: &View, _: &(), plan: &mut Plan, _: &mut Budget) -> Result {
        split_each_cache(view, plan, |apps, ways| {
            let count = apps.len() as u32;
            List::collect((0..count).map(|index| even_share(ways, count, index)))
        })
    }
}

/// Utility-based cache partitioning (Qureshi and Patt, 2006): ways go where they save most misses.
#[derive(Default)]
pub(crate) struct Ucp;

impl Policy for Ucp {
    type Parameters = ();

    const OWNS: Resources = Resources::MEMORY;

    fn decide(&mut self, view: &View, _: &(), plan: &mut Plan, budget: &mut Budget) -> Result {
        split_each_cache(view, plan, |apps, ways| {
            let curves = apps.iter().map(|app| {
                let points = profile(app)?.points();
                Curve::new(points.map(|point| point.misses_per_kilocycle / point.ipc))
            });
            let per_kiloinstruction = curves.collect::<Result<Vec<_>>>()?;
            lookahead(&Vec::from_iter(&per_kiloinstruction), ways, budget)
        })
    }
}

/// Puts each program on a random core and leaves it there, as Linux in effect does.
#[derive(Default)]
pub(crate) struct Random {
    pub(crate) seed: u64,
}

impl Policy for Random {
    type Parameters = ();

    fn decide(&mut self, view: &View, _: &(), plan: &mut Plan, _: &mut Budget) -> Result {
        let mut cpus: Vec<_> = view.cpus.iter().collect();
        Rng::with_seed(self.seed).shuffle(&mut cpus);
        zip(&view.applications, cpus)
            .try_for_each(|(app, cpu)| plan.confine(app.id, CpuSet::from_iter([cpu])))
    }
}

fn profile(app: &Application) -> Result<&Profile> {
    app.profile.as_ref().ok_or(Error::Other("it needs curves"))
}

/// Gives the programs on each cache the numbers of ways that `split` says. Where there are more
/// programs than ways, each gets a single way, round robin.
fn split_each_cache(
    view: &View,
    plan: &mut Plan,
    mut split: impl FnMut(&[&Application], u32) -> Result<List<u32>>,
) -> Result {
    for cache in &view.caches {
        let is_here = |thread: &Thread| cache.cpus.contains(thread.cpu);
        let apps = view.applications.iter();
        let apps = Vec::from_iter(apps.filter(|app| app.threads.iter().any(is_here)));
        let counts = match apps.len() as u32 {
            0 => continue,
            count if count >= cache.ways => List::collect(apps.iter().map(|_| 1))?,
            _ => split(&apps, cache.ways)?,
        };
        let mut first = 0;
        for (app, &count) in zip(apps, &counts) {
            plan.allot(app.id, cache.id, WayMask::span(first % cache.ways, count))?;
            first += count;
        }
    }
    Ok(())
}
