// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a policy wants each application to have of each cache, unless a sweep overrides that.

use crate::{
    learn::Program,
    placement::{DomainShare, Mapping},
    Member, Partition,
};
use core::{cmp, iter};
use corral_policy::{Allotment, ApplicationId, Cache, List, Result, View, WayMask};

/// What one application gets of one cache. Lists of these are in order of [`CacheAllocation::key`].
#[derive(Clone, Copy)]
pub struct CacheAllocation {
    /// The application.
    pub app: ApplicationId,
    /// The index of the cache.
    pub domain: usize,
    /// Its ways and bandwidth cap there.
    pub allotment: Allotment,
}

impl CacheAllocation {
    /// The application and the cache.
    pub fn key(&self) -> (ApplicationId, usize) {
        (self.app, self.domain)
    }
}

/// What `app` has of the cache with the index `domain`.
pub fn find(
    allocations: &[CacheAllocation],
    app: ApplicationId,
    domain: usize,
) -> Option<CacheAllocation> {
    let index = allocations
        .binary_search_by_key(&(app, domain), CacheAllocation::key)
        .ok()?;
    allocations.get(index).copied()
}

/// What each of `programs` gets of each cache that `mapping` has it on, if `divide` says how.
pub fn divide_caches(
    view: &View,
    programs: &[Program<'_>],
    mapping: &Mapping<'_>,
    mut divide: impl FnMut(&[Member<'_>], &Cache) -> Result<Partition>,
) -> Result<List<CacheAllocation>> {
    let mut allocations = List::new();
    for (cache, shares) in iter::zip(&view.caches, &mapping.shares()?) {
        let member = |share: &DomainShare<'_>| {
            Some(programs.get(share.worker.program)?.member(share.threads))
        };
        let members = List::collect(shares.iter().filter_map(member))?;
        let masks =
            divide(&members, cache)?.masks(members.iter().map(|member| member.profile), cache)?;
        for (DomainShare { worker, .. }, &mask) in iter::zip(shares, &masks) {
            allocations.push(CacheAllocation {
                app: worker.app,
                domain: worker.domain,
                allotment: mask.into(),
            })?;
        }
    }
    allocations.sort_by_key(CacheAllocation::key);
    Ok(allocations)
}

/// Those of `allocations` that still apply to `mapping`. An application without one is a newcomer.
pub fn renew(
    allocations: &[CacheAllocation],
    caches: &[Cache],
    mapping: &Mapping<'_>,
) -> Result<List<CacheAllocation>> {
    let shares = mapping.shares()?;
    let keys = shares
        .iter()
        .flatten()
        .map(|share| (share.worker.app, share.worker.domain));
    let mut renewed = List::collect(
        keys.clone()
            .filter_map(|(app, domain)| find(allocations, app, domain)),
    )?;
    let newcomers = keys.filter(|&(app, domain)| find(allocations, app, domain).is_none());
    add_newcomers(&mut renewed, caches, newcomers)?;
    Ok(renewed)
}

/// Provides for applications that the clusters were not made for. On each cache they get the ways
/// that no cluster uses, or else join the widest cluster.
pub fn add_newcomers(
    allocations: &mut List<CacheAllocation>,
    caches: &[Cache],
    newcomers: impl Iterator<Item = (ApplicationId, usize)>,
) -> Result {
    let mut masks = List::collect(
        caches
            .iter()
            .map(|cache| (cache.all_ways(), WayMask::default())),
    )?;
    for CacheAllocation {
        domain, allotment, ..
    } in allocations.iter()
    {
        if let Some((unused, widest)) = masks.get_mut(*domain) {
            unused.0 &= !allotment.ways.0;
            *widest = cmp::max_by_key(allotment.ways, *widest, |ways| ways.count());
        }
    }
    for (app, domain) in newcomers {
        if let Some((&(unused, widest), cache)) = masks.get(domain).zip(caches.get(domain)) {
            let is_usable = unused.is_contiguous() && cache.accepts(unused);
            let allotment = if is_usable { unused } else { widest }.into();
            allocations.push(CacheAllocation {
                app,
                domain,
                allotment,
            })?;
        }
    }
    allocations.sort_by_key(CacheAllocation::key);
    Ok(())
}
