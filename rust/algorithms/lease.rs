// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a policy wants each application to have of each cache, before sampling has its say.

use crate::{
    learn::Program,
    placement::{Mapping, Share},
    Member, Partition,
};
use core::{cmp, iter};
use corral_policy::{Allotment, ApplicationId, Cache, List, Result, View, WayMask};

/// Lists of these are in order of [`Lease::key`].
#[derive(Clone, Copy)]
pub struct Lease {
    /// The application.
    pub app: ApplicationId,
    /// The index of the cache.
    pub site: usize,
    /// Its ways and bandwidth cap there.
    pub allotment: Allotment,
}

impl Lease {
    /// The application and the cache.
    pub fn key(&self) -> (ApplicationId, usize) {
        (self.app, self.site)
    }
}

/// What `app` has of the cache with the index `site`.
pub fn find(leases: &[Lease], app: ApplicationId, site: usize) -> Option<Lease> {
    let index = leases.binary_search_by_key(&(app, site), Lease::key).ok()?;
    leases.get(index).copied()
}

/// What each of `programs` gets of each cache that `mapping` has it on, if `divide` says how.
pub fn divide_caches(
    view: &View,
    programs: &[Program<'_>],
    mapping: &Mapping<'_>,
    mut divide: impl FnMut(&[Member<'_>], &Cache) -> Result<Partition>,
) -> Result<List<Lease>> {
    let mut leases = List::new();
    for (cache, shares) in iter::zip(&view.caches, &mapping.shares()?) {
        let member = |it: &Share<'_>| Some(programs.get(it.worker.program)?.member(it.threads));
        let members = List::collect(shares.iter().filter_map(member))?;
        let masks = divide(&members, cache)?.masks(members.iter().map(|it| it.profile), cache)?;
        for (Share { worker, .. }, &mask) in iter::zip(shares, &masks) {
            leases.push(Lease {
                app: worker.app,
                site: worker.site,
                allotment: mask.into(),
            })?;
        }
    }
    leases.sort_by_key(Lease::key);
    Ok(leases)
}

/// Those of `leases` that still apply to `mapping`. Whoever has none there becomes a guest.
pub fn renew(leases: &[Lease], caches: &[Cache], mapping: &Mapping<'_>) -> Result<List<Lease>> {
    let shares = mapping.shares()?;
    let keys = shares
        .iter()
        .flatten()
        .map(|it| (it.worker.app, it.worker.site));
    let mut renewed = List::collect(
        keys.clone()
            .filter_map(|(app, site)| find(leases, app, site)),
    )?;
    let guests = keys.filter(|&(app, site)| find(leases, app, site).is_none());
    add_guests(&mut renewed, caches, guests)?;
    Ok(renewed)
}

/// Provides for applications that the clusters were not made for. On each cache they get the ways
/// that somebody has left, or else join the widest cluster.
pub fn add_guests(
    leases: &mut List<Lease>,
    caches: &[Cache],
    guests: impl Iterator<Item = (ApplicationId, usize)>,
) -> Result {
    let mut masks = List::collect(caches.iter().map(|it| (it.all_ways(), WayMask::default())))?;
    for Lease {
        site, allotment, ..
    } in leases.iter()
    {
        if let Some((unused, widest)) = masks.get_mut(*site) {
            unused.0 &= !allotment.ways.0;
            *widest = cmp::max_by_key(allotment.ways, *widest, |it| it.count());
        }
    }
    for (app, site) in guests {
        if let Some((&(unused, widest), cache)) = masks.get(site).zip(caches.get(site)) {
            let is_usable = unused.is_contiguous() && cache.accepts(unused);
            let allotment = if is_usable { unused } else { widest }.into();
            leases.push(Lease {
                app,
                site,
                allotment,
            })?;
        }
    }
    leases.sort_by_key(Lease::key);
    Ok(())
}
