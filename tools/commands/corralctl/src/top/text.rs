// SPDX-License-Identifier: GPL-2.0

//! Fits text to columns, in which a character may take two places.

use crate::snapshot::Application;
use ratatui::{
    style::{Color, Style, Stylize},
    text::{Line, Span},
};
use std::{iter, num::NonZeroU32};

pub(super) type Lines = Vec<Line<'static>>;

pub(super) const FAINT: Style = Style::new().fg(Color::Indexed(244));

pub(super) fn faint(text: impl Into<String>) -> Span<'static> {
    Span::styled(text.into(), FAINT)
}

pub(super) fn width_of(text: &str) -> usize {
    if text.is_ascii() {
        return text.len();
    }
    Span::raw(text).width()
}

/// The greatest `width` of any of `items`, or 1 if there are none.
pub(super) fn widest<T>(items: &[T], width: impl Fn(&T) -> usize) -> usize {
    items.iter().map(width).max().unwrap_or(1)
}

/// `text`, without its end if it is wider than `width`.
pub(super) fn cut(text: String, width: usize) -> String {
    if width_of(&text) <= width {
        return text;
    }
    // The last place is for the `…`.
    let mut used = 0;
    let start = text.chars().take_while(|character| {
        used += width_of(character.encode_utf8(&mut [0; 4]));
        used < width
    });
    start.chain((width > 0).then_some('…')).collect()
}

/// The printable name of `app`. A cgroup loses its start, since its end says more.
pub(super) fn name(app: &Application, width: usize) -> String {
    let name = app.name.printable();
    if app.origin != "cgroup" || width_of(&name) <= width {
        return cut(name, width);
    }
    // A `…` and as many whole components as fit after it, or else a part of the last.
    let mut ends = name.match_indices('/').map(|(start, _)| &name[start..]);
    match ends.find(|end| width_of(end) < width) {
        Some(end) => ["…", end].concat(),
        None => cut(name.rsplit('/').next().unwrap_or_default().into(), width),
    }
}

/// `text` in exactly `width` places.
pub(super) fn padded(text: String, width: usize) -> String {
    let mut text = cut(text, width);
    text.extend(iter::repeat_n(' ', width.saturating_sub(width_of(&text))));
    text
}

/// `line`, without its end if it is wider than `width`.
pub(super) fn clipped(mut line: Line<'static>, width: usize) -> Line<'static> {
    let mut left = width;
    for span in &mut line.spans {
        let wanted = width_of(&span.content);
        if wanted > left {
            span.content = cut(span.content.to_string(), left).into();
        }
        left = left.saturating_sub(wanted);
    }
    line
}

/// `lines` without their styles and their trailing blanks.
pub(super) fn unstyled(lines: impl IntoIterator<Item = Line<'static>>) -> String {
    let mut text = String::new();
    for line in lines {
        text.extend(line.iter().map(|span| &*span.content));
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text.pop();
    text
}

/// A rule across the screen, with a `title` and a `note` if there is room for that.
pub(super) fn heading(title: &str, note: &str, width: usize) -> Line<'static> {
    let start = width_of(title) + 4;
    let mut end = format!(" {note} ──");
    if note.is_empty() || start + width_of(&end) >= width {
        end.clear();
    }
    let rule = "─".repeat(width.saturating_sub(start + width_of(&end)));
    let title = title.to_owned().bold();
    Line::from(vec![faint("── "), title, faint(format!(" {rule}{end}"))])
}

/// Sets `tiles` side by side, as many to a line as fit in `width`.
pub(super) fn flow(tiles: Lines, width: usize) -> Lines {
    const MAX_GAP: usize = 3;
    let widest = widest(&tiles, Line::width);
    let across = evenly(tiles.len(), (width + 1) / (widest + 1));
    let gap = width.saturating_sub(across * widest) / (across - 1).max(1);
    let pitch = widest + gap.min(MAX_GAP);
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

/// How many of `count` things to put in each row, so that the fewest rows of up to `max` are even.
pub(super) fn evenly(count: usize, max: usize) -> usize {
    let count = count.max(1);
    count.div_ceil(count.div_ceil(max.max(1)))
}

/// Such as "1 CPU" and "2 CPUs".
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

/// A cap on bandwidth after a blank, if there is one.
pub(super) fn cap(mbps: Option<NonZeroU32>) -> String {
    mbps.map_or(String::new(), |mbps| format!(" ≤{mbps} MB/s"))
}
