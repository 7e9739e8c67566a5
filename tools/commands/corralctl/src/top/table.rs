// SPDX-License-Identifier: GPL-2.0

//! The table of applications, with as many columns as fit.

use super::{
    columns::{Column, COLUMNS},
    state::UiState,
    text::{self, cut, faint, padded, widest, width_of, Lines},
};
use crate::snapshot::Application;
use ratatui::{
    style::{Style, Stylize},
    text::{Line, Span},
};

/// The places before the name: a mark for the selection, the letter and a blank.
const MARGIN: usize = 3;
/// The most places for a column other than the name.
const MAX_WIDTH: usize = 17;
/// Enough for the widest column and its gap. `format!` pads several times more slowly.
const BLANKS: &str = "                   ";
/// A name is cut this short before a column is dropped.
const MIN_NAME_WIDTH: usize = 14;

/// A column with a value for each row.
struct FilledColumn {
    column: &'static Column,
    values: Vec<Option<String>>,
    width: usize,
}

impl FilledColumn {
    /// `text`, aligned in the column and after `gap` blanks.
    fn cell(&self, text: String, gap: usize) -> String {
        let text = cut(text, self.width);
        let blanks = self.width.saturating_sub(width_of(&text));
        let indent = if self.column.is_number { blanks } else { 0 };
        [&BLANKS[..gap + indent], &text, &BLANKS[..blanks - indent]].concat()
    }
}

/// The titles, and a line for each of `apps`.
pub(super) fn lines(ui: &UiState, apps: &[Application], width: usize) -> Lines {
    let longest = widest(apps, |app| width_of(&app.name.printable())).max("NAME".len());
    let room = width.saturating_sub(MARGIN);
    let shortest = longest.min(MIN_NAME_WIDTH).min(room / 5);
    let mut columns = fitting_columns(apps, room - shortest);
    let gap = 1 + usize::from(total_width(&columns, 2) + shortest <= room);
    let name_width = longest.min(room - total_width(&columns, gap));

    let mut titles = " ".repeat(MARGIN) + &padded("NAME".into(), name_width);
    for filled in &columns {
        titles += &filled.cell(filled.column.title.into(), gap);
    }
    let mut lines = vec![Line::from(titles.bold())];
    for (row, app) in apps.iter().enumerate() {
        let is_selected = ui.selected == Some(app.id);
        let (letter, colour) = ui.letter_and_colour(app.id).unwrap_or((' ', Style::new()));
        let name = padded(text::name(app, name_width), name_width);
        let mut spans = Vec::with_capacity(4 + columns.len());
        spans.push(Span::raw(if is_selected { ">" } else { " " }));
        spans.push(Span::styled(letter.to_string(), colour.bold()));
        spans.extend([Span::styled(" ", colour), Span::styled(name, colour)]);
        for filled in &mut columns {
            spans.push(match filled.values[row].take() {
                Some(value) => filled.cell(value, gap).into(),
                None => faint(filled.cell("-".into(), gap)),
            });
        }
        let line = Line::from(spans);
        lines.push(if is_selected { line.reversed() } else { line });
    }
    lines
}

fn total_width(columns: &[FilledColumn], gap: usize) -> usize {
    columns.iter().map(|filled| filled.width + gap).sum()
}

fn fitting_columns(apps: &[Application], room: usize) -> Vec<FilledColumn> {
    let mut columns = Vec::from_iter(COLUMNS.iter().filter_map(|column| {
        let values = Vec::from_iter(apps.iter().map(column.value));
        let widest = values.iter().flatten().map(|value| width_of(value)).max();
        let width = widest.unwrap_or(0).clamp(column.title.len(), MAX_WIDTH);
        (widest.is_some() || !column.is_optional).then_some(FilledColumn {
            column,
            values,
            width,
        })
    }));
    for rank in (0..COLUMNS.len() as u8).rev() {
        if total_width(&columns, 1) > room {
            columns.retain(|filled| filled.column.rank != rank);
        }
    }
    columns
}

/// A line with what the row of `app` may have no room for.
pub(super) fn details(app: &Application) -> Line<'static> {
    let mut facts = Vec::from_iter(app.pid.map(|pid| format!("pid {pid}")));
    let is_reserved = app.is_only_reserving();
    let verb = if is_reserved { "reserved" } else { "given" };
    for (verb, cpus) in [(verb, app.given_cpus()), ("runs on", app.running_cpus)] {
        facts.extend((!cpus.is_empty()).then(|| format!("{verb} {cpus}")));
    }
    for limit in &app.allotments {
        let cap = text::cap(limit.cap_mbps);
        facts.push(format!("cache {} mask {:x}{cap}", limit.cache, limit.mask));
    }
    let mut line = Line::from(format!(" {}", app.name.printable()).bold());
    for fact in facts {
        line.spans.extend([faint(" · "), fact.into()]);
    }
    line
}
