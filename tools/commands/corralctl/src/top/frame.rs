// SPDX-License-Identifier: GPL-2.0

//! Puts the parts of a frame together, and shares the lines between them.

use super::{
    caches::Caches,
    columns::Row,
    cores::{self, Cores},
    header, keys,
    scene::Scene,
    table,
    text::{clipped, faint, heading, Lines},
    watch::{is_active, Page, Watch},
};
use crate::snapshot::Snapshot;
use clap::ValueEnum;
use corral_io::escape::printable;
use ratatui::{style::Stylize, text::Line};
use std::ops::Range;

/// The headings of the three parts, and the titles of the table.
const FIXED_LINES: usize = 4;
/// The most lines that the cores and caches take together in a printed frame, if they can.
const PRINTED_MAPS: usize = 48;

/// A frame for a screen, of exactly `height` lines.
pub(super) fn lines(watch: &mut Watch, width: usize, height: usize) -> Lines {
    let mut lines = match &watch.snapshot {
        Ok(snapshot) => header::lines(snapshot, watch.is_saved, width),
        Err(_) => vec![header::badge().into()],
    };
    let mut footer = Lines::new();
    if let Some(row) = watch.selected_row() {
        footer.push(table::details(&watch.applications()[row]));
    }
    footer.push(hints(width));
    let room = height.saturating_sub(lines.len() + footer.len());
    lines.extend(match (&watch.snapshot, watch.page) {
        (Err(why), Page::Overview | Page::Cores | Page::Caches) => {
            let lines = [""].into_iter().chain(why.lines());
            lines
                .map(|it| format!(" {}", printable(it)).into())
                .collect()
        }
        (_, Page::Overview) => overview(watch, width, Some(room)),
        _ => whole_page(watch, width, room),
    });
    lines.resize(height.saturating_sub(footer.len()), Line::default());
    let lines = lines.into_iter().chain(footer).take(height);
    lines.map(|line| clipped(line, width)).collect()
}

/// A frame with every application in it, as text.
pub(super) fn plain(watch: &mut Watch, width: usize) -> String {
    let header = (watch.snapshot.iter()).flat_map(|it| header::lines(it, watch.is_saved, width));
    let mut lines = Vec::from_iter(header);
    lines.extend(overview(watch, width, None));
    let lines = lines.into_iter().map(|it| clipped(it, width).to_string());
    Vec::from_iter(lines.map(|it| it.trim_end().to_owned())).join("\n")
}

fn hints(width: usize) -> Line<'static> {
    let mut line = Line::default();
    for (key, action) in keys::HINTS {
        let hint = Line::from(vec![format!(" {key}").bold(), faint(format!(" {action} "))]);
        if line.width() + hint.width() <= width {
            line.spans.extend(hint.spans);
        }
    }
    line
}

fn scene(watch: &Watch, width: usize) -> Option<Scene<'_>> {
    Some(Scene {
        snapshot: watch.snapshot.as_ref().ok()?,
        tags: &watch.tags,
        selected: watch.selected,
        width,
    })
}

/// The letters go to the selected application, to those in sight, and then to other active ones.
fn assign_tags(watch: &mut Watch, in_sight: Range<usize>) {
    let Ok(Snapshot { applications, .. }) = &watch.snapshot else {
        return;
    };
    let in_sight = applications.iter().take(in_sight.end).skip(in_sight.start);
    let active = in_sight
        .clone()
        .chain(applications)
        .filter(|it| is_active(it));
    let ids = active.chain(in_sight).map(|it| it.id);
    watch.tags.assign(watch.selected.into_iter().chain(ids));
}

/// Without a `height`, nothing is left out.
fn overview(watch: &mut Watch, width: usize, height: Option<usize>) -> Lines {
    let count = watch.applications().len();
    let room = height.map(|it| it.saturating_sub(FIXED_LINES));
    let for_maps = room.map(|room| room - count.max(1).min((room * 2).div_ceil(5)));
    // The letters depend on how many rows the maps leave, but the size of those not on the letters.
    let maps_height = maps(watch, width, for_maps).len().saturating_sub(2);
    let visible = room.map_or(count, |room| room.saturating_sub(maps_height));
    let mut first = watch.first_row.min(count.saturating_sub(visible));
    if let Some(row) = watch.selected_row() {
        first = first.max((row + 1).saturating_sub(visible)).min(row);
    }
    (watch.first_row, watch.visible_rows) = (first, visible);
    let in_sight = first..count.min(first + visible);
    assign_tags(watch, in_sight.clone());
    let mut lines = maps(watch, width, for_maps);
    lines.extend(applications(watch, width, in_sight));
    lines
}

/// The cores and the caches, in `room` lines and two headings.
fn maps(watch: &Watch, width: usize, room: Option<usize>) -> Lines {
    let Some(scene) = scene(watch, width) else {
        return Lines::new();
    };
    let caches = Caches::new(&scene);
    let (of_cores, of_caches) = (Cores::new(&scene).layouts(), caches.layouts());
    let shortest = |layouts: &[Lines]| layouts.iter().map(Vec::len).min().unwrap_or(0);
    let least = shortest(&of_cores) + shortest(&of_caches);
    let room = room.unwrap_or(least.max(PRINTED_MAPS));
    // The caches get what they need at the least, but where that is short no more than half.
    let for_caches = shortest(&of_caches).min(match least <= room {
        true => room,
        false => room / 2,
    });
    let cores = fit(of_cores, room - for_caches, 'c');
    let ways = fit(of_caches, room - cores.len(), 'w');
    let mut lines = vec![heading("Cores", cores::LEGEND, width)];
    lines.extend(cores);
    lines.push(heading("Cache ways", &caches.note(), width));
    lines.extend(ways);
    lines
}

/// The first of `layouts` that fits in `room` lines, or else the start of the last.
fn fit(layouts: Vec<Lines>, room: usize, key: char) -> Lines {
    let mut lines = Lines::new();
    for layout in layouts {
        lines = layout;
        if lines.len() <= room {
            return lines;
        }
    }
    lines.truncate(room);
    if let Some(last) = lines.last_mut() {
        *last = faint(format!(" … press {key} for all")).into();
    }
    lines
}

fn applications(watch: &Watch, width: usize, in_sight: Range<usize>) -> Lines {
    let Some(scene) = scene(watch, width) else {
        return Lines::new();
    };
    let all = watch.applications();
    if all.is_empty() {
        let [fact, advice] = scene
            .snapshot
            .why_no_applications()
            .map(|line| format!(" {line}"));
        return vec![
            heading("Applications", "", width),
            fact.into(),
            faint(advice).into(),
        ];
    }
    let order = watch.order.to_possible_value().unwrap_or_default();
    let note = match in_sight.len() == all.len() {
        true => format!("{} by {}", all.len(), order.get_name()),
        false => {
            let (first, last) = (in_sight.start + 1, in_sight.end);
            format!("{first}-{last} of {} by {}", all.len(), order.get_name())
        }
    };
    let rows = all[in_sight].iter().map(|application| Row {
        application,
        recent: watch.recent.get(&application.id),
    });
    let mut lines = vec![heading("Applications", &note, width)];
    lines.extend(table::lines(&scene, &Vec::from_iter(rows)));
    lines
}

/// The help, or the cores or caches at their roomiest, scrolled.
fn whole_page(watch: &mut Watch, width: usize, height: usize) -> Lines {
    let first = watch.first_row;
    assign_tags(watch, first..first);
    let (title, lines) = match (watch.page, scene(watch, width)) {
        (Page::Cores, Some(scene)) => ("Cores", Cores::new(&scene).layouts().swap_remove(0)),
        (Page::Caches, Some(scene)) => ("Cache ways", Caches::new(&scene).layouts().swap_remove(0)),
        _ => (
            "Help",
            keys::HELP
                .lines()
                .map(|it| format!(" {it}").into())
                .collect(),
        ),
    };
    watch.visible_rows = height.saturating_sub(1);
    let hidden = lines.len().saturating_sub(watch.visible_rows);
    watch.first_line = watch.first_line.min(hidden);
    let note = match hidden {
        0 => "Esc goes back",
        _ => "↑↓ scroll, Esc goes back",
    };
    let lines = lines.into_iter().skip(watch.first_line);
    [heading(title, note, width)]
        .into_iter()
        .chain(lines)
        .collect()
}
