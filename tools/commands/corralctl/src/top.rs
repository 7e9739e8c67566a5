// SPDX-License-Identifier: GPL-2.0

//! `corralctl top`. Each part of the screen is a function from a snapshot to lines of text.

mod caches;
mod columns;
mod cores;
mod frame;
mod header;
mod keys;
mod live;
mod screen;
mod state;
mod table;
#[cfg(test)]
mod tests;
mod text;

use crate::format::ascii_json;
use crate::snapshot::{Purpose, Snapshot};
use corral_io::print;
use ratatui::crossterm::terminal;
use state::{Order, UiState};
use std::{
    env,
    io::{self, IsTerminal},
    path::PathBuf,
    time::Duration,
};

/// The width of a frame that goes to a file or a pipe.
const DEFAULT_COLUMNS: u16 = 120;

#[derive(clap::Args)]
#[command(after_help = "\
It only looks, and changes nothing. Root sees every application, and other users their own.
Press ? for the keys and symbols, and q to quit. NO_COLOR turns the colours off.

Examples:
  corralctl top                       watch this machine
  corralctl top --json >state.json    save a snapshot, say for a bug report
  corralctl top --from state.json     look at it, on any machine")]
pub(crate) struct Arguments {
    /// Print one frame as plain text, as it does without a terminal
    #[arg(long)]
    once: bool,
    /// Print one snapshot as a JSON object
    #[arg(long)]
    json: bool,
    /// Show a snapshot that --json has saved, instead of this machine
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// The time between two updates, from 0.1 to 3600
    #[arg(short = 'd', long, value_name = "SECONDS", default_value = "1", value_parser = interval)]
    interval: Duration,
    /// The order of the applications
    #[arg(long, value_enum, value_name = "ORDER", default_value = "activity")]
    sort: Order,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(seconds @ 0.1..=3600.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("give a number of seconds from 0.1 to 3600"),
    }
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let saved = arguments.from.as_deref().map(Snapshot::load).transpose()?;
    let mut ui = UiState::new(arguments.sort, saved.is_some());
    let has_screen = io::stdout().is_terminal() && env::var("TERM").as_deref() != Ok("dumb");
    if has_screen && !arguments.once && !arguments.json {
        return live::run(ui, saved, arguments.interval);
    }
    let read = |purpose| saved.map_or_else(|| Snapshot::require(purpose), Ok);
    if arguments.json {
        return print(ascii_json(&read(Purpose::Json)?));
    }
    ui.show(read(Purpose::Top)?);
    print(frame::plain(&mut ui, columns().into()))
}

fn columns() -> u16 {
    let requested = env::var("COLUMNS").ok().and_then(|text| text.parse().ok());
    let window = || terminal::window_size().ok().map(|size| size.columns);
    match requested.or_else(|| io::stdout().is_terminal().then(window)?) {
        None | Some(0) => DEFAULT_COLUMNS,
        Some(columns) => columns,
    }
}
