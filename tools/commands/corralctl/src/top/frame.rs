// SPDX-License-Identifier: GPL-2.0

//! Puts the parts of a frame together, and shares the lines between them.

use super::{
    caches, cores, header, keys,
    state::{Page, UiState},
    table,
    text::{clipped, faint, heading, unstyled, Lines},
};
use clap::ValueEnum;
use corral_io::escape::printable;
use ratatui::{style::Stylize, text::Line};
use std::{fmt::Display, ops::Range};

/// The headings of the three parts, and the titles of the table.
const FIXED_LINES: usize = 4;
/// The most lines that the cores and caches take together in a printed frame, if they can.
const PRINTED_MAPS: usize = 48;

/// A frame for a screen, of exactly `height` lines.
pub(super) fn lines(ui: &mut UiState, width: usize, height: usize) -> Lines {
    let mut lines = match ui.problem {
        None => header::lines(&ui.snapshot, ui.is_saved, width),
        Some(_) => vec![header::badge().into()],
    };
    let selected = ui.selected_row().map(|row| &ui.snapshot.applications[row]);
    let mut footer = Lines::from_iter(selected.map(table::details));
    footer.push(hints(width));
    let room = height.saturating_sub(lines.len() + footer.len());
    lines.extend(match (ui.page, &ui.problem) {
        (Page::Overview, None) => overview(ui, width, Some(room)),
        (Page::Help, _) | (_, None) => whole_page(ui, width, room),
        (_, Some(problem)) => indented([""].into_iter().chain(problem.lines()).map(printable)),
    });
    lines.resize(height.saturating_sub(footer.len()), Line::default());
    let lines = lines.into_iter().chain(footer).take(height);
    lines.map(|line| clipped(line, width)).collect()
}

/// A frame with every application in it, as text.
pub(super) fn plain(ui: &mut UiState, width: usize) -> String {
    let header = header::lines(&ui.snapshot, ui.is_saved, width);
    let lines = header.into_iter().chain(overview(ui, width, None));
    unstyled(lines.map(|line| clipped(line, width)))
}

fn indented(lines: impl Iterator<Item: Display>) -> Lines {
    lines.map(|line| format!(" {line}").into()).collect()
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

/// Without a `height`, nothing is left out.
fn overview(ui: &mut UiState, width: usize, height: Option<usize>) -> Lines {
    let count = ui.snapshot.applications.len();
    let room = height.map(|height| height.saturating_sub(FIXED_LINES));
    let for_maps = room.map(|room| room - count.max(1).min((room * 2).div_ceil(5)));
    // The letters depend on how many rows the maps leave, so the maps are first drawn for their
    // height alone, which does not depend on the letters.
    let maps_height = || maps(ui, width, for_maps).len() - 2;
    let rows = room.map_or(count, |room| room.saturating_sub(maps_height()));
    let mut first = ui.first_row.min(count.saturating_sub(rows));
    if let Some(row) = ui.selected_row() {
        first = first.max((row + 1).saturating_sub(rows)).min(row);
    }
    (ui.first_row, ui.visible_rows) = (first, rows);
    let visible = first..count.min(first + rows);
    ui.assign_letters(visible.clone());
    let mut lines = maps(ui, width, for_maps);
    lines.extend(applications(ui, width, visible));
    lines
}

/// The cores and the caches, in `room` lines and two headings.
fn maps(ui: &UiState, width: usize, room: Option<usize>) -> Lines {
    let (of_cores, of_caches) = (cores::layouts(ui, width), caches::layouts(ui, width));
    let shortest = |layouts: &[Lines]| layouts.iter().map(Vec::len).min().unwrap_or(0);
    let needed = shortest(&of_cores) + shortest(&of_caches);
    let room = room.unwrap_or(needed.max(PRINTED_MAPS));
    // The caches get their shortest layout, but no more than half if there is too little room.
    let for_caches = shortest(&of_caches).min(if needed <= room { room } else { room / 2 });
    let cores = fit(of_cores, room - for_caches, 'c');
    let ways = fit(of_caches, room - cores.len(), 'w');
    let mut lines = vec![heading("Cores", cores::LEGEND, width)];
    lines.extend(cores);
    lines.push(heading("Cache ways", &caches::note(&ui.snapshot), width));
    lines.extend(ways);
    lines
}

/// The first of `layouts` that fits in `room` lines, or else the start of the last.
fn fit(mut layouts: Vec<Lines>, room: usize, key: char) -> Lines {
    if let Some(index) = layouts.iter().position(|layout| layout.len() <= room) {
        return layouts.swap_remove(index);
    }
    let mut lines = layouts.pop().unwrap_or_default();
    lines.truncate(room);
    if let Some(last) = lines.last_mut() {
        *last = faint(format!(" … press {key} for all")).into();
    }
    lines
}

fn applications(ui: &UiState, width: usize, visible: Range<usize>) -> Lines {
    let all = &ui.snapshot.applications;
    if all.is_empty() {
        let [fact, advice] = ui.snapshot.why_no_applications();
        let (fact, advice) = (format!(" {fact}"), faint(format!(" {advice}")));
        let heading = heading("Applications", "", width);
        return vec![heading, fact.into(), advice.into()];
    }
    let order = ui.order.to_possible_value().unwrap_or_default();
    let mut note = format!("{} by {}", all.len(), order.get_name());
    if visible.len() < all.len() {
        note = format!("{}-{} of {note}", visible.start + 1, visible.end);
    }
    let mut lines = vec![heading("Applications", &note, width)];
    lines.extend(table::lines(ui, &all[visible], width));
    lines
}

/// The help, or the cores or caches in their longest layout, scrolled.
fn whole_page(ui: &mut UiState, width: usize, height: usize) -> Lines {
    ui.assign_letters(0..0);
    let (title, mut lines) = match ui.page {
        Page::Cores => ("Cores", cores::layouts(ui, width).swap_remove(0)),
        Page::Caches => ("Cache ways", caches::layouts(ui, width).swap_remove(0)),
        _ => ("Help", indented(keys::HELP.lines())),
    };
    ui.visible_rows = height.saturating_sub(1);
    let hidden = lines.len().saturating_sub(ui.visible_rows);
    ui.first_line = ui.first_line.min(hidden);
    let scroll = if hidden > 0 { "↑↓ scroll, " } else { "" };
    let note = &format!("{scroll}Esc goes back");
    lines.splice(..ui.first_line, [heading(title, note, width)]);
    lines
}
