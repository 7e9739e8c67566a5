// SPDX-License-Identifier: GPL-2.0

//! The loop that keeps the screen up to date.
//!
//! Keys and snapshots are read by threads of their own, so that neither half an escape sequence
//! nor a slow reading keeps a signal or a `q` waiting.

use super::{keys, screen::Screen, state::UiState};
use crate::snapshot::{Purpose, Snapshot};
use anyhow::{Context, Result};
use corral_control::Interruption;
use ratatui::crossterm::event::{self, Event, KeyCode::Char, KeyModifiers};
use std::{
    io, iter,
    sync::mpsc::{self, SyncSender},
    thread,
    time::{Duration, Instant},
};

/// How long a signal may go unnoticed.
const TICK: Duration = Duration::from_millis(100);
/// A terminal that has hung up without a signal shows only by refusing a write.
const MAX_FRAME_INTERVAL: Duration = Duration::from_secs(2);
/// The most messages that wait, or that are taken in between two frames.
const BACKLOG: usize = 16;

enum Message {
    Reading(Box<io::Result<Option<Snapshot>>>),
    Input(io::Result<Event>),
}

/// Shows the `saved` snapshot, or else this machine at each `interval`.
pub(super) fn run(mut ui: UiState, saved: Option<Snapshot>, interval: Duration) -> Result<()> {
    let interruption = Interruption::catch()?;
    let mut screen = Screen::open().context("cannot use the terminal; try --once")?;
    let (sender, inbox) = mpsc::sync_channel(BACKLOG);
    if let Some(snapshot) = saved {
        ui.show(snapshot);
    } else {
        let sender = sender.clone();
        thread::Builder::new().spawn(move || keep_reading(interval, &sender))?;
    }
    let listen = move || while sender.send(Message::Input(event::read())).is_ok() {};
    thread::Builder::new().spawn(listen)?;

    let mut drawn_at = None::<Instant>;
    while !interruption.has_come() {
        if drawn_at.is_none_or(|time| time.elapsed() >= MAX_FRAME_INTERVAL) {
            let drawn = screen.draw(&mut ui);
            drawn.context("cannot write to the terminal")?;
            drawn_at = Some(Instant::now());
        }
        let Ok(first) = inbox.recv_timeout(TICK) else {
            continue;
        };
        drawn_at = None;
        for message in iter::once(first).chain(inbox.try_iter().take(BACKLOG)) {
            let event = match message {
                Message::Reading(reading) => {
                    ui.update(*reading);
                    continue;
                }
                Message::Input(event) => event.context("cannot read the terminal; try --once")?,
            };
            let Event::Key(key) = event else { continue };
            match (key.modifiers.contains(KeyModifiers::CONTROL), key.code) {
                (true, Char('c')) => return Ok(()),
                (true, Char('z')) => screen.suspend()?,
                (true, Char('l')) => screen.terminal.clear()?,
                (false, key) if keys::handle(key, &mut ui).is_break() => return Ok(()),
                _ => {}
            }
        }
    }
    Ok(())
}

fn keep_reading(interval: Duration, sender: &SyncSender<Message>) {
    loop {
        let start = Instant::now();
        let reading = Snapshot::read(Purpose::Top);
        let took = start.elapsed();
        if sender.send(Message::Reading(reading.into())).is_err() {
            return;
        }
        // However many applications there are, looking takes at most half of the time.
        thread::sleep(interval.saturating_sub(took).max(took));
    }
}
