// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Translates between mappings and allocations, which a plan is made of, and the search's layouts.

use super::{
    arrangement::{Arrangement, CacheLimits, ProgramShare},
    search::Layout,
};
use core::iter;
use corral_algorithms::{
    cache_allocation::{self, CacheAllocation},
    learn::Program,
    placement::{DomainShare, Hold, Mapping},
    Partition,
};
use corral_policy::{Allotment, Fixed, List, Result};

/// The programs and caches that a search is about.
pub(super) struct Problem<'a> {
    pub(super) programs: &'a [Program<'a>],
    pub(super) limits: &'a [CacheLimits<'a>],
    /// The caches that threads may enter and leave, in order.
    pub(super) stable: &'a [usize],
}

impl<'a> Problem<'a> {
    /// The layout of `mapping` under `allocations`. A cache for which there are none, or none that may
    /// still be used, is left undivided.
    pub(super) fn layout(
        &self,
        mapping: &Mapping<'_>,
        allocations: &[CacheAllocation],
    ) -> Result<Layout<'a>> {
        let mut layout = Layout(List::new());
        for (limits, shares) in iter::zip(self.limits, &mapping.shares()?) {
            let mut arrangement = self.arrange(limits, shares, allocations)?;
            if !arrangement.predict() {
                arrangement = self.arrange(limits, shares, &[])?;
                arrangement.predict();
            }
            layout.0.push(arrangement)?;
        }
        Ok(layout)
    }

    fn arrange(
        &self,
        limits: &'a CacheLimits<'a>,
        shares: &[DomainShare<'_>],
        allocations: &[CacheAllocation],
    ) -> Result<Arrangement<'a>> {
        let mut arrangement = Arrangement::new(limits);
        for share @ &DomainShare { worker, threads } in shares {
            let Some(program) = self.programs.get(worker.program) else {
                continue;
            };
            let entry = ProgramShare {
                program: worker.program,
                profile: program.profile,
                weight: Fixed::ratio(threads.into(), worker.app_threads.into()),
                origin: worker.origin,
                movable: self.is_movable(share),
                cluster: 0,
            };
            let held = cache_allocation::find(allocations, worker.app, limits.domain)
                .map(|allocation| allocation.allotment);
            arrangement.admit(
                entry,
                threads,
                held.unwrap_or(limits.cache.all_ways().into()),
            )?;
        }
        arrangement.give_unused_ways(
            arrangement
                .tenants
                .first()
                .map_or(0, |tenant| tenant.profile.cluster),
        );
        Ok(arrangement)
    }

    /// The search moves only whole applications. Splitting them is left to Divide&Content.
    pub(super) fn is_movable(&self, DomainShare { worker, threads }: &DomainShare<'_>) -> bool {
        *threads == worker.app_threads
            && worker.hold == Hold::Free
            && self.stable.binary_search(&worker.domain).is_ok()
    }

    /// Moves the workers to where `layout`, which was found from `mapping`, has them. Returns its
    /// allocations.
    pub(super) fn adopt(
        &self,
        layout: &Layout<'_>,
        mapping: &mut Mapping<'_>,
    ) -> Result<List<CacheAllocation>> {
        let mut allocations = List::new();
        for Arrangement {
            limits,
            tenants,
            ways,
            ..
        } in &layout.0
        {
            let partition = Partition {
                ways: List::collect(ways.iter().map(|&ways| ways.into()))?,
                clusters: List::collect(tenants.iter().map(|tenant| tenant.profile.cluster))?,
            };
            let masks = partition.masks(
                tenants.iter().map(|tenant| tenant.profile.profile),
                limits.cache,
            )?;
            for (tenant, &ways) in iter::zip(tenants, &masks) {
                let ProgramShare {
                    program, movable, ..
                } = tenant.profile;
                if movable {
                    mapping
                        .workers_of_mut(program)
                        .for_each(|worker| worker.domain = limits.domain);
                }
                if let Some(program) = self.programs.get(program) {
                    allocations.push(CacheAllocation {
                        app: program.busy.app.id,
                        domain: limits.domain,
                        allotment: Allotment {
                            ways,
                            ..tenant.allotment
                        },
                    })?;
                }
            }
        }
        allocations.sort_by_key(CacheAllocation::key);
        Ok(allocations)
    }
}
