// SPDX-License-Identifier: GPL-2.0 OR MIT

//! LFOC+'s clustering of one cache: streaming applications first, then sensitive, then light ones.

mod pair;
mod tiers;

use crate::{Class, Member, Partition};
use corral_policy::{if_affordable, Budget, Cache, List, Result};
use {pair::pair_clustering, tiers::two_tiers};

/// How many streaming applications one streaming partition is meant for.
const MAX_STREAMING: u32 = 5;
/// How many light applications fit in the place of a streaming one.
const LIGHT_PER_STREAMING: u32 = 2;

/// Divides `cache` between its `members` as LFOC+ does. Short of steps, it divides it less finely.
pub fn cluster(
    members: &[Member<'_>],
    cache: &Cache,
    streaming_ways: u32,
    budget: &mut Budget,
) -> Result<Partition> {
    let of_class = |class| {
        members
            .iter()
            .copied()
            .filter(move |member| member.class == class)
    };
    let sensitive = List::collect(of_class(Class::Sensitive))?;
    if sensitive.is_empty() || cache.classes < 2 {
        return Partition::shared(members.len(), cache.ways);
    }

    let streaming = of_class(Class::Streaming).count() as u32;
    let multithreaded = of_class(Class::Streaming).any(|member| member.threads > 1);
    let size = streaming_ways.max(if multithreaded { 2 } else { 1 });
    let reserved = reservation(streaming, size).min(cache.ways.saturating_sub(1));
    let classes = cache.classes.saturating_sub((reserved > 0).into());
    let ways = cache.ways.saturating_sub(reserved);
    let mut inner = cluster_sensitive(&sensitive, ways, classes, budget)?;

    let mut round_robin = (0..inner.ways.len()).cycle();
    let mut streaming_cluster = 0;
    if reserved > 0 {
        streaming_cluster = inner.ways.len();
        inner.ways.push(reserved)?;
    }
    let room = MAX_STREAMING
        .saturating_mul(reserved)
        .saturating_sub(streaming);
    let mut room = (0..room.saturating_mul(LIGHT_PER_STREAMING)).map(|_| streaming_cluster);
    let mut sensitive_clusters = inner.clusters.iter().copied();
    let clusters = members.iter().map(|member| match member.class {
        Class::Sensitive => sensitive_clusters.next(),
        Class::Streaming => Some(streaming_cluster),
        Class::Light => room.next().or_else(|| round_robin.next()),
    });
    Ok(Partition {
        clusters: List::collect(clusters.map(Option::unwrap_or_default))?,
        ways: inner.ways,
    })
}

/// The ways for that many `streaming` applications, with partitions of `size` ways.
fn reservation(streaming: u32, size: u32) -> u32 {
    match streaming {
        0 => 0,
        _ => (streaming.saturating_add(MAX_STREAMING - 1) / MAX_STREAMING)
            .saturating_mul(size)
            .min(size.max(2)),
    }
}

/// Divides `ways` into at most `classes` clusters.
fn cluster_sensitive(
    sensitive: &[Member<'_>],
    ways: u32,
    classes: u32,
    budget: &mut Budget,
) -> Result<Partition> {
    let fits = |partition: &Partition| partition.ways.len() <= classes as usize;
    if sensitive.len() <= ways as usize {
        if let Some(pairs) = if_affordable(pair_clustering(sensitive, ways, budget))?.filter(fits) {
            return Ok(pairs);
        }
    }
    match if_affordable(two_tiers(sensitive, ways, budget))?.filter(fits) {
        Some(tiers) => Ok(tiers),
        None => Partition::shared(sensitive.len(), ways),
    }
}

/// Whether `cache` has more threads than CPUs. Its programs then take turns, and partitions would
/// stand empty while their owners wait.
pub fn is_oversubscribed(threads: impl Iterator<Item = u32>, cache: &Cache) -> bool {
    threads.fold(0, u32::saturating_add) > cache.cpus.count()
}

/// LFOC+'s clusters, or none if the group is oversubscribed.
pub fn cluster_unless_oversubscribed(
    members: &[Member<'_>],
    cache: &Cache,
    streaming_ways: u32,
    budget: &mut Budget,
) -> Result<Partition> {
    if is_oversubscribed(members.iter().map(|member| member.threads), cache) {
        Partition::shared(members.len(), cache.ways)
    } else {
        cluster(members, cache, streaming_ways, budget)
    }
}
