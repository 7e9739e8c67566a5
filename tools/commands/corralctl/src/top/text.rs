// SPDX-License-Identifier: GPL-2.0

//! Fits text to columns, in which a character may take two places.

use crate::snapshot::Application;
use ratatui::{
    style::{Color, Style, Stylize},
    text::{Line, Span},
};

pub(super) type Lines = Vec<Line<'static>>;

pub(super) const FAINT: Style = Style::new().fg(Color::Indexed(244));

pub(super) fn faint(text: impl Into<String>) -> Span<'static> {
    Span::styled(text.into(), FAINT)
}

pub(super) fn width_of(text: &str) -> usize {
    Span::raw(text).width()
}

/// As many of `characters` as fit in `width`.
fn take(characters: impl Iterator<Item = char>, width: usize) -> Vec<char> {
    let mut used = 0;
    let fits = |character: &char| {
        used += width_of(character.encode_utf8(&mut [0; 4]));
        used <= width
    };
    characters.take_while(fits).collect()
}

/// `text`, without its end if it is wider than `width`.
pub(super) fn cut(text: &str, width: usize) -> String {
    match width {
        _ if width_of(text) <= width => text.into(),
        0 => String::new(),
        _ => take(text.chars(), width - 1).iter().chain(&['…']).collect(),
    }
}

/// The printable name of `application`. A cgroup loses its start, since its end says more.
pub(super) fn name(application: &Application, width: usize) -> String {
    let name = application.name.to_string();
    if application.origin != "cgroup" || width_of(&name) <= width {
        return cut(&name, width);
    }
    let last = name.rsplit('/').next().unwrap_or_default();
    if width_of(last) + 2 > width {
        return cut(last, width);
    }
    let end = take(name.chars().rev(), width - 1);
    let whole_parts = end.iter().rev().skip_while(|&&it| it != '/');
    ['…'].iter().chain(whole_parts).collect()
}

/// `text` in exactly `width` places.
pub(super) fn padded(text: &str, width: usize) -> String {
    let text = cut(text, width);
    let blanks = " ".repeat(width.saturating_sub(width_of(&text)));
    text + &blanks
}

/// `line`, without its end if it is wider than `width`.
pub(super) fn clipped(mut line: Line<'static>, width: usize) -> Line<'static> {
    let mut left = width;
    for span in &mut line.spans {
        let wanted = span.width();
        span.content = cut(&span.content, left).into();
        left = left.saturating_sub(wanted);
    }
    line
}

/// A rule across the screen, with a `title` and a `note` if there is room for that.
pub(super) fn heading(title: &str, note: &str, width: usize) -> Line<'static> {
    let note = Some(format!(" {note} ──")).filter(|_| !note.is_empty());
    let start = width_of(title) + 4;
    let note = note
        .filter(|it| start + width_of(it) < width)
        .unwrap_or_default();
    let rule = "─".repeat(width.saturating_sub(start + width_of(&note)));
    let title = title.to_owned().bold();
    Line::from(vec![faint("── "), title, faint(format!(" {rule}{note}"))])
}

/// Sets `tiles` side by side, as many to a line as fit in `width`.
pub(super) fn flow(tiles: Lines, width: usize) -> Lines {
    const WIDEST_GAP: usize = 3;
    let widest = tiles.iter().map(Line::width).max().unwrap_or(0);
    let across = ((width + 1) / (widest + 1)).max(1);
    let across = evenly(tiles.len(), across);
    let pitch =
        widest + (width.saturating_sub(across * widest) / (across - 1).max(1)).min(WIDEST_GAP);
    let row = |tiles: &[Line<'static>]| {
        let mut line = Line::default();
        for (index, tile) in tiles.iter().enumerate() {
            line.push_span(" ".repeat(index * pitch - line.width()));
            line.spans.extend(tile.spans.iter().cloned());
        }
        line
    };
    tiles.chunks(across).map(row).collect()
}

/// How many of `count` things to put in each row, so that the fewest rows of up to `most` are even.
pub(super) fn evenly(count: usize, most: usize) -> usize {
    let count = count.max(1);
    count.div_ceil(count.div_ceil(most.max(1)))
}

/// Such as "1 CPU" and "2 CPUs".
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
