// SPDX-License-Identifier: GPL-2.0

//! What each column of the table says about an application.

use super::text::mebibytes;
use crate::snapshot::{seconds, Application};
use corral_io::escape::printable;

/// An application's text in a column, if it has any.
type Value = fn(&Application) -> Option<String>;

pub(super) struct Column {
    pub(super) title: &'static str,
    /// A narrow screen drops the columns of the highest rank first.
    pub(super) rank: u8,
    pub(super) is_number: bool,
    /// The column is left out while no application has a value for it.
    pub(super) is_optional: bool,
    pub(super) value: Value,
}

const fn text(title: &'static str, rank: u8, value: Value) -> Column {
    Column {
        title,
        rank,
        is_number: false,
        is_optional: false,
        value,
    }
}

const fn number(title: &'static str, rank: u8, value: Value) -> Column {
    let mut column = text(title, rank, value);
    column.is_number = true;
    column
}

impl Column {
    const fn optional(mut self) -> Self {
        self.is_optional = true;
        self
    }
}

/// The columns after the letter and the name.
pub(super) const COLUMNS: [Column; 18] = [
    number("PID", 6, |app| Some(app.pid?.to_string())),
    text("CLASS", 0, class),
    text("ROLE", 3, role).optional(),
    number("FACTOR", 1, |app| {
        Some(format!("{:.2}", app.speedup_factor?))
    }),
    number("EFF", 1, |app| app.efficiency.map(percent)).optional(),
    number("THREADS", 8, |app| Some(app.threads.to_string())),
    number("TARGET", 2, |app| Some(app.thread_target?.to_string())),
    text("CPUS", 4, cpus),
    number("CPU TIME", 9, |app| time(app.cpu_ms)).optional(),
    number("WAITED", 7, |app| time(app.wait_ms)).optional(),
    number("BORROWED", 4, |app| time(app.borrowed_ms)).optional(),
    number("TAKEN BACK", 4, |app| time(app.taken_back_ms)).optional(),
    number("WAYS", 7, ways).optional(),
    number("CACHE", 11, |app| app.occupancy_bytes.map(mebibytes)).optional(),
    number("MB/S", 10, |app| Some(app.bandwidth_mbps?.to_string())).optional(),
    number("MOVES", 3, |app| Some(app.moves.to_string())),
    text("LAST MOVE", 5, last_move),
    text("RECENT", 9, sparkline).optional(),
];

fn role(app: &Application) -> Option<String> {
    (app.cpu_ms > 0).then(|| app.role.name().into())
}

fn percent(fraction: f64) -> String {
    format!("{:.0}%", fraction * 100.0)
}

/// Unless a plugin has a class for `app`, it is whether `app` can change its number of threads.
fn class(app: &Application) -> Option<String> {
    Some(match &app.class {
        Some(class) => printable(class),
        None if app.malleable => "malleable".into(),
        None => "rigid".into(),
    })
}

fn cpus(app: &Application) -> Option<String> {
    Some(match app.given_cpus() {
        cpus if cpus.is_empty() => "any".into(),
        cpus if app.is_only_reserving() => format!("({cpus})"),
        cpus => cpus.to_string(),
    })
}

fn time(ms: u64) -> Option<String> {
    (ms > 0).then(|| seconds(ms))
}

/// One number for each cache on which `app` is limited.
fn ways(app: &Application) -> Option<String> {
    let counts = app.allotments.iter().map(|limit| limit.mask.count_ones());
    let counts = Vec::from_iter(counts.map(|count| count.to_string()));
    (!counts.is_empty()).then(|| counts.join("+"))
}

fn last_move(app: &Application) -> Option<String> {
    let last = app.last_move?;
    let age = match last.age_ms / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    };
    Some(format!("{age:>3} {}→{}", last.from, last.to))
}

/// Each step up is twice as many moves.
fn sparkline(app: &Application) -> Option<String> {
    const BARS: [char; 7] = ['▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let bar = |moves: &u64| match moves.checked_ilog2() {
        Some(step) => BARS[(step as usize).min(BARS.len() - 1)],
        None => '·',
    };
    let has_moved = app.recent_moves.iter().any(|&moves| moves > 0);
    has_moved.then(|| app.recent_moves.iter().map(bar).collect())
}
