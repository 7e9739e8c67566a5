// SPDX-License-Identifier: GPL-2.0

//! What each column of the table says about an application.

use super::{text::mebibytes, watch::Recent};
use crate::snapshot::{seconds, Application};
use corral_io::escape::printable;

pub(super) struct Row<'a> {
    pub(super) application: &'a Application,
    pub(super) recent: Option<&'a Recent>,
}

pub(super) struct Column {
    pub(super) title: &'static str,
    /// A narrow screen gives up the highest first.
    pub(super) rank: u8,
    pub(super) is_number: bool,
    /// It is left out while no application has a value for it.
    pub(super) is_optional: bool,
    pub(super) value: fn(&Row<'_>) -> Option<String>,
}

impl Column {
    const fn text(title: &'static str, rank: u8, value: fn(&Row<'_>) -> Option<String>) -> Self {
        Self {
            title,
            rank,
            is_number: false,
            is_optional: false,
            value,
        }
    }

    const fn number(title: &'static str, rank: u8, value: fn(&Row<'_>) -> Option<String>) -> Self {
        Self {
            is_number: true,
            ..Self::text(title, rank, value)
        }
    }

    const fn optional(self) -> Self {
        Self {
            is_optional: true,
            ..self
        }
    }
}

/// Those after the letter and the name.
pub(super) const COLUMNS: [Column; 18] = [
    Column::number("PID", 6, |row| Some(row.application.pid?.to_string())),
    Column::text("CLASS", 0, class),
    Column::text("ROLE", 3, |row| {
        (row.application.cpu_ms > 0).then(|| row.application.role.name().into())
    })
    .optional(),
    Column::number("FACTOR", 1, |row| {
        Some(format!("{:.2}", row.application.speedup_factor?))
    }),
    Column::number("EFF", 1, |row| {
        Some(format!("{:.0}%", row.application.efficiency? * 100.0))
    })
    .optional(),
    Column::number("THREADS", 8, |row| {
        Some(row.application.threads.to_string())
    }),
    Column::number("TARGET", 2, |row| {
        Some(row.application.thread_target?.to_string())
    }),
    Column::text("CPUS", 4, cpus),
    Column::number("CPU TIME", 9, |row| time(row.application.cpu_ms)).optional(),
    Column::number("WAITED", 7, |row| time(row.application.wait_ms)).optional(),
    Column::number("BORROWED", 4, |row| time(row.application.borrowed_ms)).optional(),
    Column::number("TAKEN BACK", 4, |row| time(row.application.taken_back_ms)).optional(),
    Column::number("WAYS", 7, ways).optional(),
    Column::number("CACHE", 11, |row| {
        row.application.occupancy_bytes.map(mebibytes)
    })
    .optional(),
    Column::number("MB/S", 10, |row| {
        Some(row.application.bandwidth_mbps?.to_string())
    })
    .optional(),
    Column::number("MOVES", 3, |row| Some(row.application.moves.to_string())),
    Column::text("LAST MOVE", 5, last_move),
    Column::text("RECENT", 9, sparkline).optional(),
];

/// Without a plugin's opinion, it is whether the application can change its number of threads.
fn class(Row { application, .. }: &Row<'_>) -> Option<String> {
    Some(match &application.class {
        Some(class) => printable(class),
        None if application.malleable => "malleable".into(),
        None => "rigid".into(),
    })
}

fn cpus(Row { application, .. }: &Row<'_>) -> Option<String> {
    Some(match application.given_cpus() {
        cpus if cpus.is_empty() => "any".into(),
        cpus if application.is_only_reserving() => format!("({cpus})"),
        cpus => cpus.to_string(),
    })
}

fn time(ms: u64) -> Option<String> {
    (ms > 0).then(|| seconds(ms))
}

/// One number for each cache on which it is limited.
fn ways(Row { application, .. }: &Row<'_>) -> Option<String> {
    let counts = application.allotments.iter().map(|it| it.mask.count_ones());
    let counts = Vec::from_iter(counts.map(|count| count.to_string()));
    (!counts.is_empty()).then(|| counts.join("+"))
}

fn last_move(row: &Row<'_>) -> Option<String> {
    let last = row.application.last_move?;
    let age = match last.age_ms / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    };
    Some(format!("{age:>3} {}→{}", last.from, last.to))
}

/// Each step up is twice as many moves.
fn sparkline(row: &Row<'_>) -> Option<String> {
    const BARS: [char; 7] = ['▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let bar = |moves: &u64| match moves.checked_ilog2() {
        Some(step) => BARS[(step as usize).min(BARS.len() - 1)],
        None => '·',
    };
    Some(row.recent?.iter().map(bar).collect())
}
