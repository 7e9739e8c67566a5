// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Has the applications that yield their cores to lenders give way in cache and bandwidth too.
//!
//! On a cache where no lender needs either, they are programs like any other.

use crate::Parameters;
use corral_algorithms::{
    balance,
    busy::Busy,
    cache_allocation::{self, CacheAllocation},
    domains::Domains,
    learn::Program,
    Class,
};
use corral_policy::{
    find, Application, ApplicationId, Cache, Facilities, Fixed, List, Result, View,
};

/// The borrowers on a socket keep at least one part in this many of its peak bandwidth.
const MIN_LEFT_DIVISOR: u32 = 10;
/// Lenders that use less than one part in this many hardly notice that memory is saturated.
const MIN_LENDERS_DIVISOR: u32 = 20;
/// A borrower that uses less than one part in this many gets no cap, and takes no share.
const MIN_TRAFFIC_DIVISOR: u32 = 100;

/// The cap of an application on the cache with an index, in MB/s.
type Caps = List<((ApplicationId, usize), u32)>;

/// Who is on one cache.
#[derive(Default)]
struct Residents<'a> {
    has_sensitive_lender: bool,
    /// The traffic of the lenders, if they had the cache to themselves.
    lenders_mbps: Fixed,
    borrowers: List<&'a Application>,
}

/// The residents of each cache, by its index.
pub(super) struct Borrowers<'a>(List<Residents<'a>>);

impl<'a> Borrowers<'a> {
    /// `programs` are those of the `busy` applications whose curves are known.
    pub(super) fn new(
        domains: &Domains,
        busy: &[Busy<'a>],
        programs: &[Program<'_>],
    ) -> Result<Self> {
        let mut caches = List::collect(domains.cpus.iter().map(|_| Residents::default()))?;
        for busy in busy.iter().filter(|busy| busy.app.yields) {
            for domain in busy.threads.iter().filter_map(|thread| domains.of(thread)) {
                let is_new = |cache: &&mut Residents<'_>| {
                    (cache.borrowers.last()).is_none_or(|last| last.id != busy.app.id)
                };
                if let Some(cache) = caches.get_mut(domain).filter(is_new) {
                    cache.borrowers.push(busy.app)?;
                }
            }
        }
        for lender in programs.iter().filter(|program| !program.busy.app.yields) {
            let threads = lender.busy.threads.iter();
            for domain in threads.filter_map(|thread| domains.of(thread)) {
                if let Some(cache) = caches.get_mut(domain) {
                    cache.has_sensitive_lender |= lender.class == Class::Sensitive;
                    cache.lenders_mbps += lender.profile.bandwidth_mbps.at(lender.profile.ways());
                }
            }
        }
        Ok(Self(caches))
    }

    /// Whether `busy` is left out of the clusters of the cache with the index `domain`.
    pub(super) fn gives_way(&self, busy: &Busy<'_>, domain: usize) -> bool {
        busy.app.yields && (self.0.get(domain)).is_some_and(|cache| cache.has_sensitive_lender)
    }

    /// Changes the `allocations` of the borrowers, or adds them, wherever a lender needs that.
    pub(super) fn limit(
        &self,
        view: &View,
        parameters: &Parameters,
        allocations: &mut List<CacheAllocation>,
    ) -> Result {
        let (mut caps, mut confined) = (List::new(), List::new());
        for (domain, (cache, residents)) in view.caches.iter().zip(&self.0).enumerate() {
            if residents.has_sensitive_lender {
                // They share the end of the cache that the least sensitive cluster has.
                let count =
                    balance::streaming_ways(cache, parameters.streaming_ways).min(cache.ways);
                let allotment = cache.span(cache.ways.saturating_sub(count), count).into();
                for &&Application { id: app, .. } in &residents.borrowers {
                    confined.push(CacheAllocation {
                        app,
                        domain,
                        allotment,
                    })?;
                }
            }
        }
        if view.facilities.contains(Facilities::BANDWIDTH_ALLOCATION) {
            let mut caches = List::collect(view.caches.iter().zip(&self.0).enumerate())?;
            caches.sort_by_key(|(domain, (cache, _))| (cache.socket, *domain));
            for socket in
                caches.chunk_by(|(_, (one, _)), (_, (other, _))| one.socket == other.socket)
            {
                add_caps(socket, parameters, &mut caps)?;
            }
        }
        confined
            .iter()
            .try_for_each(|&allocation| allocations.push(allocation))?;
        allocations.sort_by_key(CacheAllocation::key);

        // A borrower that has not been learnt yet needs ways to go with its cap.
        let is_new =
            |&(app, domain): &_| cache_allocation::find(allocations, app, domain).is_none();
        let newcomers = List::collect(caps.iter().map(|&(key, _)| key).filter(is_new))?;
        cache_allocation::add_newcomers(allocations, &view.caches, newcomers.iter().copied())?;
        caps.sort_by_key(|&(key, _)| key);
        for allocation in allocations.iter_mut() {
            allocation.allotment.cap_mbps = find(&caps, allocation.key()).copied();
        }
        Ok(())
    }
}

/// Divides the bandwidth that the lenders of a socket leave evenly between its borrowers that have
/// some traffic, unless the lenders need next to nothing. `socket` has each cache with its index.
fn add_caps(
    socket: &[(usize, (&Cache, &Residents<'_>))],
    parameters: &Parameters,
    caps: &mut Caps,
) -> Result {
    let peak_mbps = (socket.first())
        .and_then(|(_, (cache, _))| balance::peak_mbps(cache, parameters.peak_mbps));
    let lenders_mbps = socket
        .iter()
        .map(|(_, (_, residents))| residents.lenders_mbps);
    let lenders_mbps = lenders_mbps.sum::<Fixed>().ceil();
    let Some(peak_mbps) = peak_mbps.filter(|peak| lenders_mbps > peak / MIN_LENDERS_DIVISOR) else {
        return Ok(());
    };
    let has_traffic = |app: &&&Application| {
        (app.bandwidth_mbps).is_none_or(|mbps| mbps > peak_mbps / MIN_TRAFFIC_DIVISOR)
    };
    let mut capped = socket.iter().flat_map(|&(domain, (_, residents))| {
        let borrowers = residents.borrowers.iter().filter(has_traffic);
        borrowers.map(move |app| (app.id, domain))
    });
    let left_mbps = peak_mbps
        .saturating_sub(lenders_mbps)
        .max(peak_mbps / MIN_LEFT_DIVISOR);
    let share_mbps = left_mbps.checked_div(capped.clone().count() as u32);
    capped.try_for_each(|key| caps.push((key, share_mbps.unwrap_or(0).max(1))))
}
