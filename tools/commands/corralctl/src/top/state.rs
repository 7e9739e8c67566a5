// SPDX-License-Identifier: GPL-2.0

//! What lasts from one frame to the next: the last snapshot and the user's choices.

use super::text;
use crate::{
    failure::LOAD_A_PLUGIN,
    snapshot::{Application, Snapshot},
};
use clap::ValueEnum;
use indexmap::IndexSet;
use ratatui::style::{Color, Style, Stylize};
use std::{cmp::Reverse, collections::HashMap, io, ops::Range};

const LETTERS: usize = 26;
/// Middle tones, which can be read on a dark and on a light background.
const COLOURS: [u8; 11] = [39, 214, 41, 170, 203, 44, 141, 142, 211, 69, 173];

#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum Order {
    /// Those that run or have been given something first, then by arrival
    #[default]
    Activity,
    /// By name
    Name,
    /// The highest speedup factor first
    Factor,
    /// The last to have moved first
    Moves,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Page {
    #[default]
    Overview,
    Cores,
    Caches,
    Help,
}

#[derive(Default)]
pub(super) struct UiState {
    /// With its applications in `order`. It is empty while there is a `problem`.
    pub(super) snapshot: Snapshot,
    /// Why there is nothing to show.
    pub(super) problem: Option<String>,
    pub(super) is_saved: bool,
    pub(super) order: Order,
    /// The id of the application that each letter stands for, so that nothing depends on colour.
    letters: [Option<u64>; LETTERS],
    pub(super) page: Page,
    /// The id of the selected application.
    pub(super) selected: Option<u64>,
    /// The first row of the table that is shown, and the first line of any other page.
    pub(super) first_row: usize,
    pub(super) first_line: usize,
    /// How many rows or lines the last frame had room for.
    pub(super) visible_rows: usize,
}

impl UiState {
    pub(super) fn new(order: Order, is_saved: bool) -> Self {
        Self {
            problem: Some("Reading…".into()),
            is_saved,
            order,
            ..Self::default()
        }
    }

    /// Takes the outcome of [`Snapshot::read`].
    pub(super) fn update(&mut self, reading: io::Result<Option<Snapshot>>) {
        self.problem = Some(match reading {
            Ok(Some(snapshot)) => return self.show(snapshot),
            Ok(None) => format!("Corral is not loaded.\nTo load it: {LOAD_A_PLUGIN}"),
            Err(error) => error.to_string(),
        });
        (self.snapshot, self.selected) = (Snapshot::default(), None);
    }

    pub(super) fn show(&mut self, mut snapshot: Snapshot) {
        if self.problem.take().is_none() {
            count_recent_moves(&self.snapshot.applications, &mut snapshot.applications);
        }
        self.snapshot = snapshot;
        self.sort();
        if self.selected_row().is_none() {
            self.selected = None;
        }
    }

    pub(super) fn selected_row(&self) -> Option<usize> {
        let (id, apps) = (self.selected?, &self.snapshot.applications);
        apps.iter().position(|app| app.id == id)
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
        let apps = &self.snapshot.applications;
        self.selected = apps.get(row).or(apps.last()).map(|app| app.id);
    }

    pub(super) fn toggle(&mut self, page: Page) {
        let is_shown = self.page == page;
        self.page = if is_shown { Page::Overview } else { page };
        self.first_line = 0;
    }

    pub(super) fn next_order(&mut self) {
        let orders = Order::value_variants();
        self.order = orders[(self.order as usize + 1) % orders.len()];
        self.first_row = 0;
        self.sort();
    }

    /// Cached keys spare the sort from moving the large applications about.
    fn sort(&mut self) {
        let apps = &mut self.snapshot.applications;
        let factor = |app: &Application| app.speedup_factor.map(|factor| (factor * 1e3) as u64);
        let age = |app: &Application| app.last_move.map_or(u64::MAX, |last| last.age_ms);
        apps.sort_by_cached_key(|app| (!is_active(app), app.id));
        match self.order {
            Order::Activity => {}
            Order::Name => apps.sort_by_cached_key(|app| app.name.clone()),
            Order::Factor => apps.sort_by_cached_key(|app| Reverse(factor(app))),
            Order::Moves => apps.sort_by_cached_key(age),
        }
    }

    /// The letters go to the selected application, to the `visible` rows, and then to active ones.
    /// An application that has a letter keeps it.
    pub(super) fn assign_letters(&mut self, visible: Range<usize>) {
        let all = &self.snapshot.applications;
        let visible = all.get(visible).unwrap_or_default();
        let active = visible.iter().chain(all).filter(|app| is_active(app));
        let mut wanted = IndexSet::<_>::from_iter(self.selected);
        for app in active.chain(visible) {
            if wanted.len() == LETTERS {
                break;
            }
            wanted.insert(app.id);
        }
        for holder in &mut self.letters {
            holder.take_if(|id| !wanted.shift_remove(id));
        }
        let free = self.letters.iter_mut().filter(|holder| holder.is_none());
        free.zip(wanted).for_each(|(holder, id)| *holder = Some(id));
    }

    /// The letter of the application `id`, and the colour that goes with it.
    pub(super) fn letter_and_colour(&self, id: u64) -> Option<(char, Style)> {
        let index = self.letters.iter().position(|&holder| holder == Some(id))?;
        let colour = Color::Indexed(COLOURS[index % COLOURS.len()]);
        Some((char::from(b'A' + index as u8), Style::new().fg(colour)))
    }

    pub(super) fn letter(&self, app: &Application) -> char {
        self.letter_and_colour(app.id)
            .map_or('#', |(letter, _)| letter)
    }

    /// The letter and the name of `app`.
    pub(super) fn title(&self, app: &Application, width: usize) -> String {
        match width {
            ..5 => self.letter(app).into(),
            _ => format!("{} {}", self.letter(app), text::name(app, width - 2)),
        }
    }

    /// The colour of `app`. While one application is selected, the others are dimmed.
    pub(super) fn style(&self, app: &Application) -> Style {
        let (_, colour) = self.letter_and_colour(app.id).unwrap_or_default();
        match self.selected {
            None => colour,
            Some(id) if id == app.id => colour.bold(),
            Some(_) => text::FAINT.dim(),
        }
    }
}

fn count_recent_moves(before: &[Application], now: &mut [Application]) {
    let moves = |app: &Application| (app.id, (app.moves, app.recent_moves));
    let before: HashMap<_, _> = before.iter().map(moves).collect();
    for app in now {
        let (moves, mut recent) = before.get(&app.id).copied().unwrap_or_default();
        recent[0] = app.moves.saturating_sub(moves);
        recent.rotate_left(1);
        app.recent_moves = recent;
    }
}

/// Whether `app` shows among the cores or the cache ways.
pub(super) fn is_active(app: &Application) -> bool {
    !app.running_cpus.is_empty() || !app.given_cpus().is_empty() || !app.allotments.is_empty()
}
