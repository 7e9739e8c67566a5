// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The clusters of all caches, which the search changes in place.
//!
//! A change edits a few clusters, and [`Layout::predict`] looks only at those and their sockets.
//! It ends with [`Layout::keep`] or [`Layout::undo`].

use super::{
    cluster::{Cluster, Forecast, Tenant},
    memory::SocketForecast,
    problem::{CacheLimits, Problem, Share},
};
use core::{iter, mem};
use corral_policy::{ApplicationId, Error, Fixed, List, Result};

const NO_SUCH_CLUSTER: Error = Error::Other("the search lost a cluster");

/// Names a cluster.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) domain: usize,
    pub(super) cluster: usize,
}

/// What a layout gives to one share. Lists of these are in order of place.
#[derive(Clone, Copy)]
pub(super) struct Position<'a> {
    pub(super) share: &'a Share<'a>,
    pub(super) place: Place,
    /// The size of the cluster.
    pub(super) ways: u32,
    pub(super) cap_mbps: Option<u32>,
}

impl Position<'_> {
    pub(super) fn key(&self) -> (usize, usize, ApplicationId) {
        (self.place.domain, self.place.cluster, self.share.worker.app)
    }
}

pub(super) struct Layout<'a> {
    pub(super) problem: &'a Problem<'a>,
    /// The clusters of each cache. Between changes the last is empty, and no other is.
    caches: List<List<Cluster<'a>>>,
    /// For each socket.
    forecasts: List<SocketForecast>,
    /// The first `edited` are the clusters that this change has edited, as they were before it.
    /// The rest only keep their memory.
    saved: List<(Place, Cluster<'a>)>,
    edited: usize,
    /// The forecasts that this change has replaced, with their sockets.
    saved_forecasts: List<(usize, SocketForecast)>,
    /// The work done since the search last took this count.
    pub(super) steps: usize,
}

impl<'a> Layout<'a> {
    /// The layout with these `positions`. Ways that they leave unused are handed out, and a cache
    /// on which they break a rule is left undivided.
    pub(super) fn new(problem: &'a Problem<'a>, positions: &[Position<'a>]) -> Result<Self> {
        let mut layout = Self {
            problem,
            caches: List::collect(problem.limits.iter().map(|_| List::new()))?,
            forecasts: List::collect(problem.sockets.iter().map(|_| SocketForecast::NONE))?,
            saved: List::new(),
            edited: 0,
            saved_forecasts: List::new(),
            steps: 0,
        };
        for members in positions.chunk_by(|one, other| one.place == other.place) {
            let Some(&Position { place, ways, .. }) = members.first() else {
                continue;
            };
            let mut cluster = Cluster::new();
            cluster.ways = ways;
            for member in members {
                cluster.add(problem.tenant(member.share, place.domain))?;
            }
            cluster.predict();
            for (index, member) in members.iter().enumerate() {
                let capped = cluster.tenants().get(index).zip(member.cap_mbps);
                let slowdown = capped
                    .map(|(tenant, cap)| tenant.slowdown * tenant.demand_mbps / Fixed::whole(cap));
                cluster.set_throttle(index, slowdown);
            }
            cluster.predict();
            let clusters = layout.caches.get_mut(place.domain);
            clusters.ok_or(NO_SUCH_CLUSTER)?.push(cluster)?;
        }
        for limits in &problem.limits {
            layout.tidy(limits.domain)?;
            if !(layout.hand_out_ways(limits)? && layout.is_allowed(limits)) {
                layout.set_throttles(limits.domain, |_| None)?;
                layout.unite(limits)?;
            }
            layout.keep()?;
        }
        for socket in 0..problem.sockets.len() {
            layout.predict_socket(socket)?;
        }
        layout.keep()?;
        Ok(layout)
    }

    /// Gives each tenant of a cache the throttle that `new` returns for it.
    pub(super) fn set_throttles(
        &mut self,
        domain: usize,
        new: impl Fn(&Tenant<'_>) -> Option<Fixed>,
    ) -> Result {
        for cluster in 0..self.clusters(domain).len().saturating_sub(1) {
            let cluster = self.edit(Place { domain, cluster })?;
            for index in 0..cluster.tenants().len() {
                cluster.set_throttle(index, cluster.tenants().get(index).and_then(&new));
            }
        }
        Ok(())
    }

    /// Makes one cluster of a whole cache.
    fn unite(&mut self, limits: &CacheLimits<'_>) -> Result {
        let place = |cluster| Place {
            domain: limits.domain,
            cluster,
        };
        for cluster in 1..self.clusters(limits.domain).len() {
            self.merge(place(cluster), place(0))?;
        }
        self.edit(place(0))?.ways = limits.cache.ways;
        self.hand_out_ways(limits).map(|_| ())
    }

    /// Replaces `positions` by those of this layout.
    pub(super) fn write_to(&mut self, positions: &mut List<Position<'a>>) -> Result {
        positions.clear();
        for (&CacheLimits { domain, socket, .. }, clusters) in
            iter::zip(&self.problem.limits, &self.caches)
        {
            let socket = self.socket_forecast(socket);
            for (index, cluster) in clusters.iter().enumerate() {
                for tenant in cluster.tenants() {
                    positions.push(Position {
                        share: tenant.share,
                        place: Place {
                            domain,
                            cluster: index,
                        },
                        ways: cluster.ways,
                        cap_mbps: socket.cap_mbps(tenant).map(|cap| cap.round().max(1)),
                    })?;
                }
            }
        }
        self.spend(positions.len());
        Ok(())
    }

    pub(super) fn clusters(&self, domain: usize) -> &[Cluster<'a>] {
        self.caches.get(domain).map_or(&[], |clusters| clusters)
    }

    pub(super) fn cluster(&self, place: Place) -> Option<&Cluster<'a>> {
        self.clusters(place.domain).get(place.cluster)
    }

    pub(super) fn threads(&self, domain: usize) -> u32 {
        let each = self.clusters(domain).iter().map(|cluster| cluster.threads);
        each.fold(0, u32::wrapping_add)
    }

    pub(super) fn forecast(&self) -> Forecast {
        (self.forecasts.iter().map(|socket| socket.tenants)).fold(Forecast::NONE, Forecast::and)
    }

    pub(super) fn socket_forecast(&self, socket: usize) -> &SocketForecast {
        self.forecasts.get(socket).unwrap_or(&SocketForecast::NONE)
    }

    fn spend(&mut self, steps: usize) {
        self.steps = self.steps.wrapping_add(steps);
    }

    /// The cluster at `place`, for the current change to edit.
    pub(super) fn edit(&mut self, place: Place) -> Result<&mut Cluster<'a>> {
        let clusters = self.caches.get_mut(place.domain);
        let cluster = clusters.and_then(|clusters| clusters.get_mut(place.cluster));
        let cluster = cluster.ok_or(NO_SUCH_CLUSTER)?;
        if !(self.saved.iter().take(self.edited)).any(|saved| saved.0 == place) {
            if self.saved.len() == self.edited {
                self.saved.push((place, Cluster::new()))?;
            }
            let saved = self.saved.get_mut(self.edited).ok_or(NO_SUCH_CLUSTER)?;
            saved.0 = place;
            saved.1.copy_from(cluster)?;
            self.edited = self.edited.wrapping_add(1);
            self.steps = (self.steps).wrapping_add(cluster.tenants().len().wrapping_add(4));
        }
        cluster.is_stale = true;
        Ok(cluster)
    }

    /// Takes the tenant at `index` out of the cluster at `place`.
    pub(super) fn take(&mut self, place: Place, index: usize) -> Result<Tenant<'a>> {
        self.edit(place)?.take(index).ok_or(NO_SUCH_CLUSTER)
    }

    /// Moves the tenants and ways of one cluster to another of its cache.
    pub(super) fn merge(&mut self, from: Place, to: Place) -> Result {
        while let Some(tenant) = self.edit(from)?.take(0) {
            self.edit(to)?.add(tenant)?;
        }
        let ways = mem::take(&mut self.edit(from)?.ways);
        let to = self.edit(to)?;
        to.ways = to.ways.saturating_add(ways);
        Ok(())
    }

    /// Predicts the edited clusters of a cache, and gives each unused way to the cluster with the
    /// worst slowdown. Returns whether there were enough ways.
    fn hand_out_ways(&mut self, limits: &CacheLimits<'_>) -> Result<bool> {
        let domain = limits.domain;
        let clusters = self.caches.get_mut(domain).ok_or(NO_SUCH_CLUSTER)?;
        let mut used = 0u32;
        for cluster in clusters.iter_mut() {
            cluster.ways = if cluster.threads == 0 {
                0
            } else {
                cluster.ways.max(1)
            };
            used = used.wrapping_add(cluster.ways);
        }
        if used > limits.cache.ways {
            return Ok(false);
        }
        let stale = clusters.iter_mut().filter(|cluster| cluster.is_stale);
        let steps = stale.map(Cluster::predict).fold(0, usize::wrapping_add);
        self.spend(steps);

        for _ in used..limits.cache.ways {
            let each = self.clusters(domain).iter().enumerate();
            let neediest = each.max_by_key(|(_, cluster)| cluster.forecast.worst);
            let Some((cluster, _)) = neediest.filter(|(_, cluster)| cluster.threads > 0) else {
                break;
            };
            let cluster = self.edit(Place { domain, cluster })?;
            cluster.ways = cluster.ways.wrapping_add(1);
            let steps = cluster.predict();
            self.spend(steps.wrapping_add(3));
        }
        Ok(true)
    }

    /// Whether the clusters and caps of a cache keep the rules.
    fn is_allowed(&self, limits: &CacheLimits<'_>) -> bool {
        let (mut clusters, mut caps, mut threads) = (0u32, 0u32, 0u32);
        for cluster in self.clusters(limits.domain) {
            clusters = clusters.wrapping_add((cluster.threads > 0).into());
            caps = caps.wrapping_add(cluster.forecast.caps);
            threads = threads.wrapping_add(cluster.threads);
        }
        let classes = caps.wrapping_add(if clusters > 1 { clusters } else { 0 });
        classes <= limits.cache.classes
            && (classes == 0 || threads <= limits.cpus)
            && (caps == 0 || threads <= limits.max_threads_with_caps)
    }

    fn predict_socket(&mut self, index: usize) -> Result {
        let (socket, old) = (self.problem.sockets.get(index))
            .zip(self.forecasts.get_mut(index))
            .ok_or(NO_SUCH_CLUSTER)?;
        let caches = (socket.domains.iter()).filter_map(|&domain| self.caches.get(domain));
        let clusters = caches.flat_map(|clusters| clusters.iter());
        let new = SocketForecast::of(clusters, socket.peak_mbps, &mut self.steps);
        self.saved_forecasts.push((index, mem::replace(old, new)))
    }

    /// Completes a change to one cache, or to two. Returns the forecast if it keeps the rules.
    pub(super) fn predict(
        &mut self,
        one: &CacheLimits<'_>,
        other: &CacheLimits<'_>,
    ) -> Result<Option<Forecast>> {
        let second = (other.domain != one.domain).then_some(other);
        for limits in iter::once(one).chain(second) {
            if !(self.hand_out_ways(limits)? && self.is_allowed(limits)) {
                return Ok(None);
            }
        }
        self.predict_socket(one.socket)?;
        if other.socket != one.socket {
            self.predict_socket(other.socket)?;
        }
        self.spend(self.forecasts.len());
        Ok(Some(self.forecast()))
    }

    /// Ends a change, and keeps it.
    pub(super) fn keep(&mut self) -> Result {
        for index in 0..mem::take(&mut self.edited) {
            let (place, before) = self.saved.get(index).ok_or(NO_SUCH_CLUSTER)?;
            let is_used = |cluster: &Cluster<'_>| cluster.threads > 0;
            if self.cluster(*place).map(is_used) != Some(is_used(before)) {
                self.tidy(place.domain)?;
            }
        }
        self.saved_forecasts.clear();
        Ok(())
    }

    /// Leaves a cache with one empty cluster, at the end.
    fn tidy(&mut self, domain: usize) -> Result {
        let clusters = self.caches.get_mut(domain).ok_or(NO_SUCH_CLUSTER)?;
        clusters.retain(|cluster| cluster.threads > 0);
        self.steps = self.steps.wrapping_add(clusters.len().wrapping_add(8));
        clusters.push(Cluster::new())
    }

    /// Ends a change, and takes it back.
    pub(super) fn undo(&mut self) {
        for (place, before) in self.saved.iter_mut().take(mem::take(&mut self.edited)) {
            let clusters = self.caches.get_mut(place.domain);
            if let Some(cluster) = clusters.and_then(|clusters| clusters.get_mut(place.cluster)) {
                mem::swap(cluster, before);
            }
        }
        while let Some((socket, before)) = self.saved_forecasts.pop() {
            if let Some(forecast) = self.forecasts.get_mut(socket) {
                *forecast = before;
            }
        }
    }
}
