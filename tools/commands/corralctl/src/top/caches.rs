// SPDX-License-Identifier: GPL-2.0

//! The ways of each cache by cluster: the applications that have the same mask there.

use super::{
    state::{is_active, UiState},
    text::{self, counted, faint, flow, mebibytes, padded, widest, width_of, Lines, FAINT},
};
use crate::snapshot::{Application, Cache, Snapshot};
use corral_io::escape::printable;
use ratatui::{
    style::Style,
    text::{Line, Span},
};
use std::{collections::BTreeMap, num::NonZeroU32};

const MAX_TITLE_WIDTH: usize = 24;

struct Cluster<'a> {
    mask: u32,
    /// Each with its cap on bandwidth. Never empty.
    members: Vec<(&'a Application, Option<NonZeroU32>)>,
}

struct CacheMap<'a> {
    ui: &'a UiState,
    width: usize,
    caches: Vec<(&'a Cache, Vec<Cluster<'a>>)>,
}

/// For the heading.
pub(super) fn note(snapshot: &Snapshot) -> String {
    let feature = snapshot.features.get("cache_allocation");
    match (snapshot.caches.first(), feature) {
        (Some(cache), _) => {
            let ways = counted(cache.ways.into(), "way");
            let with_size = |bytes| format!("{ways} of {}", mebibytes(bytes));
            cache.way_bytes.map(with_size).unwrap_or(ways)
        }
        (None, Some(state)) if state.starts_with("unavailable") => printable(state),
        (None, _) => "no plugin divides them".into(),
    }
}

/// The same caches in ever fewer lines.
pub(super) fn layouts(ui: &UiState, width: usize) -> Vec<Lines> {
    let (caches, apps) = (&ui.snapshot.caches, &ui.snapshot.applications);
    let active = Vec::from_iter(apps.iter().filter(|app| is_active(app)));
    let caches = Vec::from_iter(caches.iter().map(|cache| (cache, clusters(cache, &active))));
    let map = CacheMap { ui, width, caches };
    vec![map.listed(), map.dense(2), map.dense(1)]
}

impl CacheMap<'_> {
    /// A line for each cluster, with its members.
    fn listed(&self) -> Lines {
        let margin = widest(&self.caches, |(cache, _)| label(cache).len()) + 2;
        let ways = widest(&self.caches, |(cache, _)| cache.ways as usize);
        let pitch = (self.width / 3 / ways).clamp(1, 3);
        let mut lines = Lines::new();
        for (cache, clusters) in &self.caches {
            let mut label = label(cache);
            let mut row = |mask: u32, style| {
                let ways = (0..cache.ways).map(|way| match (mask >> way) & 1 {
                    0 => faint(format!("{:^pitch$}", "·")),
                    _ => Span::styled("▆".repeat(pitch), style),
                });
                let label = Span::raw(padded(std::mem::take(&mut label), margin));
                Line::from_iter([label].into_iter().chain(ways))
            };
            if clusters.is_empty() {
                lines.push(row(0, FAINT) + faint("     undivided"));
            }
            for cluster in clusters {
                let mut line = row(cluster.mask, self.style(cluster));
                line.push_span(format!(" {:2}", cluster.mask.count_ones()));
                self.add_members(&mut line, cluster);
                lines.push(line);
            }
        }
        lines
    }

    /// Names the members if all fit, and otherwise gives as many letters as do.
    fn add_members(&self, line: &mut Line<'static>, cluster: &Cluster<'_>) {
        let ui = self.ui;
        let room = self.width.saturating_sub(line.width());
        let named = cluster.members.iter().take(room + 1).map(|&(member, cap)| {
            let (title, cap) = (ui.title(member, MAX_TITLE_WIDTH), text::cap(cap));
            Span::styled(format!("  {title}{cap}"), ui.style(member))
        });
        let named = Line::from_iter(named);
        if named.width() <= room {
            return line.spans.extend(named.spans);
        }
        let count = cluster.members.len();
        let total = (1 + 2 * count > room).then(|| format!("  {count} in all"));
        let total = total.unwrap_or_default();
        line.push_span(" ");
        let fitting = room.saturating_sub(1 + width_of(&total)) / 2;
        for &(member, _) in cluster.members.iter().take(fitting) {
            let letter = format!(" {}", ui.letter(member));
            line.push_span(Span::styled(letter, ui.style(member)));
        }
        line.push_span(faint(total));
    }

    /// A tile for each cache, in which a way takes `pitch` places and shows its narrowest cluster.
    fn dense(&self, pitch: usize) -> Lines {
        let margin = widest(&self.caches, |(cache, _)| cache.id.to_string().len()).max(2);
        let tile = |(cache, clusters): &(&Cache, Vec<Cluster<'_>>)| {
            let mut line = Line::from(faint(format!("{:margin$} ", cache.id)));
            let mut previous = None;
            for way in 0..cache.ways {
                let has_way = |cluster: &&Cluster<'_>| (cluster.mask >> way) & 1 != 0;
                let holders = clusters.iter().filter(has_way);
                let holder = holders.min_by_key(|cluster| cluster.mask.count_ones());
                line.push_span(match holder {
                    None => faint(padded("·".into(), pitch)),
                    Some(cluster) => self.way(cluster, previous, pitch),
                });
                previous = holder.map(|cluster| cluster.mask);
            }
            line
        };
        flow(self.caches.iter().map(tile).collect(), self.width)
    }

    /// A way of `cluster`: its symbol, or a line if the way before had its mask too.
    fn way(&self, cluster: &Cluster<'_>, previous: Option<u32>, pitch: usize) -> Span<'static> {
        let symbol = match cluster.members[..] {
            _ if previous == Some(cluster.mask) => '━',
            [(only, _)] => self.ui.letter(only),
            _ => char::from_digit(cluster.members.len() as u32, 10).unwrap_or('+'),
        };
        Span::styled(format!("{symbol:━<pitch$}"), self.style(cluster))
    }

    /// The style of the selected member, or else of the first.
    fn style(&self, cluster: &Cluster<'_>) -> Style {
        let mut members = cluster.members.iter().map(|&(member, _)| member);
        let selected = members.find(|app| Some(app.id) == self.ui.selected);
        self.ui.style(selected.unwrap_or(cluster.members[0].0))
    }
}

fn label(cache: &Cache) -> String {
    format!(" cache {}", cache.id)
}

/// In the order of their first ways. An application that runs on `cache` with no limit has all.
fn clusters<'a>(cache: &Cache, apps: &[&'a Application]) -> Vec<Cluster<'a>> {
    let all_ways = u32::MAX >> (u32::BITS - cache.ways);
    let mut by_mask = BTreeMap::<_, Vec<_>>::new();
    for &app in apps {
        let (mask, cap) = match app.allotments.iter().find(|limit| limit.cache == cache.id) {
            Some(limit) => (limit.mask & all_ways, limit.cap_mbps),
            None if app.running_cpus.intersection(&cache.cpus).is_empty() => continue,
            None => (all_ways, None),
        };
        let members = by_mask.entry((mask.trailing_zeros(), mask)).or_default();
        members.push((app, cap));
    }
    let cluster = |((_, mask), members)| Cluster { mask, members };
    by_mask.into_iter().map(cluster).collect()
}
