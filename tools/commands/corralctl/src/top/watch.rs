// SPDX-License-Identifier: GPL-2.0

//! What lasts from one frame to the next: the last snapshot, some history, and the user's choices.

use super::tags::Tags;
use crate::{
    failure::LOAD_A_PLUGIN,
    snapshot::{Application, Snapshot},
};
use std::{cmp::Reverse, collections::HashMap, io};

/// An application's moves in each of the last updates, oldest first.
pub(super) type Recent = [u64; 8];

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Order {
    /// Those that run or have been given something first, then by arrival
    Activity,
    /// By name
    Name,
    /// The highest speedup factor first
    Factor,
    /// The last to have moved first
    Moves,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Page {
    Overview,
    Cores,
    Caches,
    Help,
}

pub(super) struct Watch {
    /// With its applications in `order`; or why there is none.
    pub(super) snapshot: Result<Snapshot, String>,
    pub(super) is_saved: bool,
    pub(super) order: Order,
    /// Only for those that have moved lately.
    pub(super) recent: HashMap<u64, Recent>,
    pub(super) tags: Tags,
    pub(super) page: Page,
    /// The id of an application.
    pub(super) selected: Option<u64>,
    /// The first row of the table that is shown, and the first line of any other page.
    pub(super) first_row: usize,
    pub(super) first_line: usize,
    /// How many of those the last frame had room for.
    pub(super) visible_rows: usize,
}

impl Watch {
    pub(super) fn new(order: Order, is_saved: bool) -> Self {
        Self {
            snapshot: Err("Reading…".into()),
            is_saved,
            order,
            recent: HashMap::new(),
            tags: Tags::default(),
            page: Page::Overview,
            selected: None,
            first_row: 0,
            first_line: 0,
            visible_rows: 0,
        }
    }

    pub(super) fn update(&mut self, reading: io::Result<Option<Snapshot>>) {
        let snapshot = reading.map_err(|error| error.to_string()).and_then(|it| {
            it.ok_or_else(|| format!("Corral is not loaded.\nTo load it: {LOAD_A_PLUGIN}"))
        });
        self.recent = match (&self.snapshot, &snapshot) {
            (Ok(before), Ok(now)) => self.add_moves(before, now),
            _ => HashMap::new(),
        };
        self.snapshot = snapshot;
        self.sort();
        if self.selected_row().is_none() {
            self.selected = None;
        }
    }

    fn add_moves(&self, before: &Snapshot, now: &Snapshot) -> HashMap<u64, Recent> {
        let before: HashMap<_, _> =
            (before.applications.iter().map(|it| (it.id, it.moves))).collect();
        let shifted = now.applications.iter().map(|it| {
            let [_, a, b, c, d, e, f, g] = self.recent.get(&it.id).copied().unwrap_or_default();
            let new = it.moves.saturating_sub(*before.get(&it.id).unwrap_or(&0));
            (it.id, [a, b, c, d, e, f, g, new])
        });
        shifted
            .filter(|(_, moves)| *moves != Recent::default())
            .collect()
    }

    pub(super) fn applications(&self) -> &[Application] {
        self.snapshot.as_ref().map_or(&[], |it| &it.applications)
    }

    pub(super) fn selected_row(&self) -> Option<usize> {
        let id = self.selected?;
        self.applications().iter().position(|it| it.id == id)
    }

    /// Moves the selection, or scrolls a page that has none.
    pub(super) fn step(&mut self, rows: isize) {
        if self.page != Page::Overview {
            self.first_line = self.first_line.saturating_add_signed(rows);
            return;
        }
        let row = match self.selected_row() {
            None if rows.unsigned_abs() == 1 => self.first_row,
            row => row.unwrap_or(self.first_row).saturating_add_signed(rows),
        };
        let applications = self.applications();
        self.selected = applications
            .get(row)
            .or(applications.last())
            .map(|it| it.id);
    }

    pub(super) fn toggle(&mut self, page: Page) {
        self.first_line = 0;
        self.page = match self.page == page {
            true => Page::Overview,
            false => page,
        };
    }

    pub(super) fn next_order(&mut self) {
        self.order = match self.order {
            Order::Activity => Order::Name,
            Order::Name => Order::Factor,
            Order::Factor => Order::Moves,
            Order::Moves => Order::Activity,
        };
        self.first_row = 0;
        self.sort();
    }

    fn sort(&mut self) {
        let Ok(Snapshot { applications, .. }) = &mut self.snapshot else {
            return;
        };
        applications.sort_by_cached_key(|it| (!is_active(it), it.id));
        match self.order {
            Order::Activity => {}
            Order::Name => applications.sort_by(|one, other| one.name.cmp(&other.name)),
            Order::Factor => applications
                .sort_by_key(|it| Reverse(it.speedup_factor.map(|it| (it * 1000.0) as u64))),
            Order::Moves => {
                applications.sort_by_key(|it| it.last_move.map_or(u64::MAX, |it| it.age_ms))
            }
        }
    }
}

/// Whether it shows among the cores or the cache ways.
pub(super) fn is_active(application: &Application) -> bool {
    !application.running_cpus.is_empty()
        || !application.given_cpus().is_empty()
        || !application.allotments.is_empty()
}
