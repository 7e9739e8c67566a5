// SPDX-License-Identifier: GPL-2.0

//! The ways of each cache by cluster: the applications that have the same mask there.

use super::{
    scene::Scene,
    text::{counted, faint, flow, mebibytes, padded, width_of, Lines, FAINT},
};
use crate::snapshot::{Application, Cache};
use corral_io::escape::printable;
use ratatui::{
    style::Style,
    text::{Line, Span},
};
use std::{collections::BTreeMap, num::NonZeroU32};

const WIDEST_NAME: usize = 24;

struct Cluster<'a> {
    mask: u32,
    /// Each with its cap on bandwidth. Never empty.
    members: Vec<(&'a Application, Option<NonZeroU32>)>,
}

pub(super) struct Caches<'a> {
    scene: &'a Scene<'a>,
    caches: Vec<(&'a Cache, Vec<Cluster<'a>>)>,
}

impl<'a> Caches<'a> {
    pub(super) fn new(scene: &'a Scene<'a>) -> Self {
        let (caches, applications) = (&scene.snapshot.caches, &scene.snapshot.applications);
        let caches = caches.iter().map(|it| (it, clusters(it, applications)));
        let caches = caches.collect();
        Self { scene, caches }
    }

    /// For the heading.
    pub(super) fn note(&self) -> String {
        let feature = self.scene.snapshot.features.get("cache_allocation");
        match (self.caches.first(), feature) {
            (Some((cache, _)), _) => {
                let size = cache.way_bytes.map(|it| format!(" of {}", mebibytes(it)));
                counted(cache.ways.into(), "way") + &size.unwrap_or_default()
            }
            (None, Some(state)) if state.starts_with("unavailable") => printable(state),
            (None, _) => "no plugin divides them".into(),
        }
    }

    /// The same caches in ever fewer lines.
    pub(super) fn layouts(&self) -> Vec<Lines> {
        vec![self.listed(), self.dense(2), self.dense(1)]
    }

    fn widest(&self, measure: impl Fn(&Cache) -> usize) -> usize {
        let measures = self.caches.iter().map(|(cache, _)| measure(cache));
        measures.max().unwrap_or(1)
    }

    /// A line for each cluster, with its members.
    fn listed(&self) -> Lines {
        let margin = self.widest(|it| label(it).len()) + 2;
        let pitch = (self.scene.width / 3 / self.widest(|it| it.ways as usize)).clamp(1, 3);
        let mut lines = Lines::new();
        for (cache, clusters) in &self.caches {
            let mut label = label(cache);
            let mut row = |mask: u32, style| {
                let ways = (0..cache.ways).map(|way| match (mask >> way) & 1 {
                    0 => faint(format!("{:^pitch$}", "·")),
                    _ => Span::styled("▆".repeat(pitch), style),
                });
                let label = Span::raw(padded(&std::mem::take(&mut label), margin));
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

    /// Names them if all fit, and otherwise gives as many letters as do.
    fn add_members(&self, line: &mut Line<'static>, cluster: &Cluster<'_>) {
        let scene = self.scene;
        let room = scene.width.saturating_sub(line.width());
        let named = cluster.members.iter().take(room + 1).map(|&(member, cap)| {
            let cap = cap.map(|mbps| format!(" ≤{mbps} MB/s")).unwrap_or_default();
            let text = format!("  {}{cap}", scene.title(member, WIDEST_NAME));
            Span::styled(text, scene.style(member))
        });
        let named = Line::from_iter(named);
        if named.width() <= room {
            return line.spans.extend(named.spans);
        }
        let count = cluster.members.len();
        let total = Some(format!("  {count} in all")).filter(|_| 1 + 2 * count > room);
        let total = total.unwrap_or_default();
        line.push_span(" ");
        let fitting = room.saturating_sub(1 + width_of(&total)) / 2;
        for &(member, _) in cluster.members.iter().take(fitting) {
            let letter = format!(" {}", scene.letter(member));
            line.push_span(Span::styled(letter, scene.style(member)));
        }
        line.push_span(faint(total));
    }

    /// A tile for each cache, in which a way takes `pitch` places and shows its narrowest cluster.
    fn dense(&self, pitch: usize) -> Lines {
        let margin = self.widest(|it| it.id.to_string().len()).max(2);
        let tile = |(cache, clusters): &(&Cache, Vec<Cluster<'_>>)| {
            let mut line = Line::from(faint(format!("{:margin$} ", cache.id)));
            let mut previous = None;
            for way in 0..cache.ways {
                let holders = clusters.iter().filter(|it| (it.mask >> way) & 1 != 0);
                let holder = holders.min_by_key(|it| it.mask.count_ones());
                line.push_span(match holder {
                    None => faint(padded("·", pitch)),
                    Some(it) if previous == Some(it.mask) => {
                        Span::styled("━".repeat(pitch), self.style(it))
                    }
                    Some(it) => {
                        Span::styled(format!("{:━<pitch$}", self.symbol(it)), self.style(it))
                    }
                });
                previous = holder.map(|it| it.mask);
            }
            line
        };
        flow(self.caches.iter().map(tile).collect(), self.scene.width)
    }

    fn symbol(&self, cluster: &Cluster<'_>) -> char {
        match cluster.members[..] {
            [(only, _)] => self.scene.letter(only),
            _ => char::from_digit(cluster.members.len() as u32, 10).unwrap_or('+'),
        }
    }

    /// That of the selected member, or else of the first.
    fn style(&self, cluster: &Cluster<'_>) -> Style {
        let mut members = cluster.members.iter().map(|&(member, _)| member);
        let selected = members.find(|it| Some(it.id) == self.scene.selected);
        self.scene.style(selected.unwrap_or(cluster.members[0].0))
    }
}

fn label(cache: &Cache) -> String {
    format!(" cache {}", cache.id)
}

/// In the order of their first ways. Those that run on `cache` with no limit have all its ways.
fn clusters<'a>(cache: &Cache, applications: &'a [Application]) -> Vec<Cluster<'a>> {
    let all_ways = u32::MAX >> (u32::BITS - cache.ways);
    let mut by_mask = BTreeMap::<_, Vec<_>>::new();
    for application in applications {
        let allotment = application
            .allotments
            .iter()
            .find(|it| it.cache == cache.id);
        let (mask, cap) = match allotment {
            Some(allotment) => (allotment.mask & all_ways, allotment.cap_mbps),
            None if application
                .running_cpus
                .intersection(&cache.cpus)
                .is_empty() =>
            {
                continue
            }
            None => (all_ways, None),
        };
        let members = by_mask.entry((mask.trailing_zeros(), mask)).or_default();
        members.push((application, cap));
    }
    let clusters = by_mask.into_iter();
    (clusters.map(|((_, mask), members)| Cluster { mask, members })).collect()
}
