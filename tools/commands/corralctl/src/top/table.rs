// SPDX-License-Identifier: GPL-2.0

//! The table of applications, with as many columns as fit.

use super::{
    columns::{Column, Row, COLUMNS},
    scene::Scene,
    text::{self, cut, faint, padded, width_of, Lines},
};
use crate::snapshot::Application;
use ratatui::{
    style::{Style, Stylize},
    text::{Line, Span},
};

/// The places before the name: a mark for the selection, the letter and a blank.
const MARGIN: usize = 3;
const WIDEST_VALUE: usize = 17;
/// A name is cut this short before a column is given up.
const SHORTEST_NAME: usize = 14;

/// A column, and what it holds.
struct Filled {
    column: &'static Column,
    values: Vec<Option<String>>,
    width: usize,
}

impl Filled {
    fn cell(&self, text: &str, gap: usize) -> String {
        let text = cut(text, self.width);
        let blanks = self.width.saturating_sub(width_of(&text));
        let (before, after) = match self.column.is_number {
            true => (gap + blanks, 0),
            false => (gap, blanks),
        };
        format!("{:before$}{text}{:after$}", "", "")
    }
}

/// The titles, and a line for each of `rows`.
pub(super) fn lines(scene: &Scene<'_>, rows: &[Row<'_>]) -> Lines {
    let names = rows.iter().map(|it| it.application.name.to_string());
    let longest = names.fold("NAME".len(), |most, name| most.max(width_of(&name)));
    let room = scene.width.saturating_sub(MARGIN);
    let shortest = longest.min(SHORTEST_NAME).min(room / 5);
    let columns = fitting_columns(rows, room - shortest);
    let taken = |gap| columns.iter().map(|it| it.width + gap).sum::<usize>();
    let gap = 1 + usize::from(taken(2) + shortest <= room);
    let name_width = longest.min(room - taken(gap));

    let mut titles = " ".repeat(MARGIN) + &padded("NAME", name_width);
    titles.extend(columns.iter().map(|it| it.cell(it.column.title, gap)));
    let mut lines = vec![Line::from(titles.bold())];
    for (index, &Row { application, .. }) in rows.iter().enumerate() {
        let is_selected = scene.selected == Some(application.id);
        let tag = scene.tags.of(application.id);
        let colour = tag.map_or(Style::new(), |tag| Style::new().fg(tag.colour()));
        let name = padded(&text::name(application, name_width), name_width);
        let mut line = Line::from(vec![
            Span::raw(if is_selected { ">" } else { " " }),
            Span::styled(tag.map_or(' ', |it| it.letter()).to_string(), colour.bold()),
            Span::styled(format!(" {name}"), colour),
        ]);
        for filled in &columns {
            line.push_span(match &filled.values[index] {
                Some(value) => filled.cell(value, gap).into(),
                None => faint(filled.cell("-", gap)),
            });
        }
        lines.push(if is_selected { line.reversed() } else { line });
    }
    lines
}

fn fitting_columns(rows: &[Row<'_>], room: usize) -> Vec<Filled> {
    let mut columns = Vec::from_iter(COLUMNS.iter().map(|column| {
        let values = Vec::from_iter(rows.iter().map(column.value));
        let widest = values.iter().flatten().map(|it| width_of(it)).max();
        let width = widest.unwrap_or(0).clamp(column.title.len(), WIDEST_VALUE);
        Filled {
            column,
            values,
            width,
        }
    }));
    columns.retain(|it| !it.column.is_optional || it.values.iter().any(Option::is_some));
    for rank in (0..COLUMNS.len() as u8).rev() {
        if columns.iter().map(|it| it.width + 1).sum::<usize>() > room {
            columns.retain(|it| it.column.rank != rank);
        }
    }
    columns
}

/// What a row may have no room for.
pub(super) fn details(application: &Application) -> Line<'static> {
    let pid = application.pid.map(|pid| format!("pid {pid}"));
    let verb = if application.is_only_reserving() {
        "reserved"
    } else {
        "given"
    };
    let cpus = [
        (verb, application.given_cpus()),
        ("runs on", application.running_cpus),
    ];
    let cpus = cpus.iter().filter(|(_, cpus)| !cpus.is_empty());
    let allotments = application.allotments.iter().map(|it| {
        let cap = it.cap_mbps.map(|mbps| format!(" ≤{mbps} MB/s"));
        format!(
            "cache {} mask {:x}{}",
            it.cache,
            it.mask,
            cap.unwrap_or_default()
        )
    });
    let facts = (pid.into_iter())
        .chain(cpus.map(|(what, cpus)| format!("{what} {cpus}")))
        .chain(allotments);
    let mut line = Line::from(format!(" {}", application.name).bold());
    facts.for_each(|fact| line.spans.extend([faint(" · "), fact.into()]));
    line
}
