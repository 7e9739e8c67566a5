// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Translates between mappings and allocations, which a plan is made of, and the search's layouts.

use super::{
    cluster::Tenant,
    curves::Curves,
    layout::{Layout, Place, Position},
    Parameters,
};
use core::iter;
use corral_algorithms::{
    balance,
    cache_allocation::{self, CacheAllocation},
    denoise::denoised,
    learn::Program,
    placement::{DomainShare, Hold, Mapping, Reach, Worker},
    Partition,
};
use corral_policy::{Allotment, Cache, Facilities, Fixed, List, Result, View};

/// A move away from a thread's memory costs as much as this many other moves.
pub(super) const REMOTE_MOVE: u32 = 3;
/// What a move costs on top of that in a revision. Learnt curves drift by a few percent, which must
/// not send programs back and forth.
const REVISED_MOVE: u32 = 3 * REMOTE_MOVE;

/// What does not change about a cache during a search.
pub(super) struct CacheLimits<'a> {
    pub(super) domain: usize,
    pub(super) cache: &'a Cache,
    /// Its index in [`Problem::sockets`].
    pub(super) socket: usize,
    pub(super) cpus: u32,
    /// How many threads it may hold.
    pub(super) slots: u32,
    /// With more threads than this it has no caps.
    pub(super) max_threads_with_caps: u32,
}

/// The caches that share one memory.
pub(super) struct Socket {
    id: u32,
    pub(super) domains: List<usize>,
    pub(super) peak_mbps: Option<Fixed>,
}

/// The threads that one program has on a cache.
pub(super) struct Share<'a> {
    /// One of them, on the cache that the search finds them on.
    pub(super) worker: Worker<'a>,
    pub(super) threads: u32,
    /// Their part of the program's threads.
    pub(super) weight: Fixed,
    /// Whether the search may take them to another cache.
    pub(super) movable: bool,
    pub(super) curves: Curves,
}

/// The programs and caches that a search is about.
pub(super) struct Problem<'a> {
    pub(super) programs: &'a [Program<'a>],
    pub(super) limits: List<CacheLimits<'a>>,
    pub(super) sockets: List<Socket>,
    /// The caches that threads may enter and leave, in order.
    pub(super) stable: &'a [usize],
    reach: &'a Reach<'a>,
    /// Whether some program's curves were learnt, and not given.
    pub(super) is_learnt: bool,
    /// Whether the last search placed the same programs, by curves that were learnt.
    pub(super) is_revision: bool,
}

/// The search moves only whole applications, and only from the `stable` caches. Splitting them is
/// left to Divide&Content.
pub(super) fn is_movable(share: &DomainShare<'_>, stable: &[usize]) -> bool {
    let DomainShare { worker, threads } = share;
    *threads == worker.app_threads
        && worker.hold == Hold::Free
        && stable.binary_search(&worker.domain).is_ok()
}

impl<'a> Problem<'a> {
    pub(super) fn new(
        view: &'a View,
        programs: &'a [Program<'a>],
        mapping: &'a Mapping<'a>,
        stable: &'a [usize],
        has_same_programs: bool,
        parameters: &Parameters,
    ) -> Result<Self> {
        let has_caps =
            parameters.caps && view.facilities.contains(Facilities::BANDWIDTH_ALLOCATION);
        let (mut limits, mut sockets) = (List::new(), List::<Socket>::new());
        let caches = iter::zip(
            &view.caches,
            iter::zip(&mapping.slots, &mapping.reach.domains.cores),
        );
        for (domain, (cache, (&slots, &cores))) in caches.enumerate() {
            let known = sockets.iter().position(|socket| socket.id == cache.socket);
            let socket = known.unwrap_or(sockets.len());
            match sockets.get_mut(socket) {
                Some(socket) => socket.domains.push(domain)?,
                None => sockets.push(Socket {
                    id: cache.socket,
                    domains: List::collect([domain])?,
                    peak_mbps: balance::peak_mbps(cache, parameters.peak_mbps).map(Fixed::whole),
                })?,
            }
            limits.push(CacheLimits {
                domain,
                cache,
                socket,
                cpus: cache.cpus.count(),
                slots: stable.binary_search(&domain).map_or(0, |_| slots),
                max_threads_with_caps: if has_caps { cores } else { 0 },
            })?;
        }
        let is_learnt = programs
            .iter()
            .any(|program| program.busy.app.profile.is_none());
        Ok(Self {
            programs,
            limits,
            sockets,
            stable,
            reach: &mapping.reach,
            is_learnt,
            is_revision: is_learnt && has_same_programs,
        })
    }

    pub(super) fn peak_mbps(&self, limits: &CacheLimits<'_>) -> Option<Fixed> {
        self.sockets.get(limits.socket)?.peak_mbps
    }

    /// The shares of `mapping`, in order of cache.
    pub(super) fn shares(&self, mapping: &Mapping<'a>) -> Result<List<Share<'a>>> {
        let ways = self.limits.iter().map(|limits| limits.cache.ways).max();
        let mut shares = List::new();
        for share @ &DomainShare { worker, threads } in mapping.shares()?.iter().flatten() {
            let Some(program) = self.programs.get(worker.program) else {
                continue;
            };
            let denoised = denoised(program.profile)?;
            let profile = denoised.as_ref().unwrap_or(program.profile);
            shares.push(Share {
                worker,
                threads,
                weight: Fixed::ratio(threads.into(), worker.app_threads.into()),
                movable: is_movable(share, self.stable),
                curves: Curves::new(profile, threads, ways.unwrap_or(1))?,
            })?;
        }
        Ok(shares)
    }

    /// Whether the search may take a movable `share` to the cache with these `limits`.
    pub(super) fn may_enter(&self, share: &Share<'_>, limits: &CacheLimits<'_>) -> bool {
        limits.slots > 0 && self.reach.may_enter(&share.worker, limits.domain)
    }

    /// `positions` with the clusters of two caches exchanged, if that is allowed and leaves more
    /// shares where they were before this decision.
    pub(super) fn exchanged(
        &self,
        positions: &[Position<'a>],
        one: &CacheLimits<'_>,
        other: &CacheLimits<'_>,
    ) -> Result<Option<List<Position<'a>>>> {
        let (mut staying, mut returning) = (0usize, 0usize);
        for (from, to) in [(one, other), (other, one)] {
            let there = positions
                .iter()
                .filter(|position| position.place.domain == from.domain);
            let mut threads = 0u32;
            for Position { share, .. } in there {
                threads = threads.saturating_add(share.threads);
                if !(share.movable && threads <= to.slots && self.may_enter(share, to)) {
                    return Ok(None);
                }
                staying = staying.saturating_add((share.worker.origin == from.domain).into());
                returning = returning.saturating_add((share.worker.origin == to.domain).into());
            }
        }
        if returning <= staying {
            return Ok(None);
        }
        let mut exchanged = List::collect(positions.iter().copied())?;
        for Position { place, .. } in exchanged.iter_mut() {
            if place.domain == one.domain {
                place.domain = other.domain;
            } else if place.domain == other.domain {
                place.domain = one.domain;
            }
        }
        exchanged.sort_by_key(Position::key);
        Ok(Some(exchanged))
    }

    /// `share` on the cache with the index `domain`.
    pub(super) fn tenant(&self, share: &'a Share<'a>, domain: usize) -> Tenant<'a> {
        if domain == share.worker.origin {
            return Tenant::new(share, 0);
        }
        let is_remote = self.reach.is_remote(&share.worker, domain);
        let distance = if is_remote { REMOTE_MOVE } else { 1 };
        let each = distance.saturating_add(if self.is_revision { REVISED_MOVE } else { 0 });
        Tenant::new(share, share.threads.saturating_mul(each))
    }

    /// The layout of `shares` under `allocations`, whose masks must be equal or disjoint. A cache
    /// for which there are none, or none that may still be used, is left undivided.
    pub(super) fn layout(
        &'a self,
        shares: &'a [Share<'a>],
        allocations: &[CacheAllocation],
    ) -> Result<Layout<'a>> {
        let position = |share: &'a Share<'a>| {
            let domain = share.worker.domain;
            let whole = self.limits.get(domain)?.cache.all_ways().into();
            let held = cache_allocation::find(allocations, share.worker.app, domain);
            let Allotment { ways, cap_mbps } = held.map_or(whole, |held| held.allotment);
            let cluster = ways.0.trailing_zeros() as usize;
            Some(Position {
                share,
                place: Place { domain, cluster },
                ways: ways.count(),
                cap_mbps,
            })
        };
        let mut positions = List::collect(shares.iter().filter_map(position))?;
        positions.sort_by_key(Position::key);
        Layout::new(self, &positions)
    }

    /// Moves the workers to their `positions`, which were found from `mapping`. Returns their
    /// allocations.
    pub(super) fn adopt(
        &self,
        positions: &[Position<'_>],
        mapping: &mut Mapping<'_>,
    ) -> Result<List<CacheAllocation>> {
        let mut allocations = List::new();
        for tenants in positions.chunk_by(|one, other| one.place.domain == other.place.domain) {
            let first = tenants.first();
            let Some(limits) = first.and_then(|first| self.limits.get(first.place.domain)) else {
                continue;
            };
            let clusters = tenants.chunk_by(|one, other| one.place == other.place);
            let partition = Partition {
                ways: List::collect(clusters.filter_map(|members| Some(members.first()?.ways)))?,
                clusters: List::collect(tenants.iter().map(|tenant| tenant.place.cluster))?,
            };
            let programs = (tenants.iter())
                .filter_map(|tenant| self.programs.get(tenant.share.worker.program));
            let masks = partition.masks(programs.map(|program| program.profile), limits.cache)?;
            for (tenant, &ways) in iter::zip(tenants, &masks) {
                let (share, cap_mbps) = (tenant.share, tenant.cap_mbps);
                if share.movable {
                    (mapping.workers_of_mut(share.worker.program))
                        .for_each(|worker| worker.domain = limits.domain);
                }
                allocations.push(CacheAllocation {
                    app: share.worker.app,
                    domain: limits.domain,
                    allotment: Allotment { ways, cap_mbps },
                })?;
            }
        }
        allocations.sort_by_key(CacheAllocation::key);
        Ok(allocations)
    }
}
