// SPDX-License-Identifier: GPL-2.0

//! `corralctl top`. Each part of the screen is a function from a snapshot to lines of text.

mod caches;
mod columns;
mod cores;
mod frame;
mod header;
mod keys;
mod live;
mod scene;
mod screen;
mod table;
mod tags;
#[cfg(test)]
mod tests;
mod text;
mod watch;

use crate::{
    failure::Failure,
    snapshot::{Extent, Snapshot},
};
use corral_io::print;
use live::Source;
use ratatui::crossterm::terminal;
use std::{
    env,
    io::{self, IsTerminal},
    path::PathBuf,
    time::Duration,
};
use watch::{Order, Watch};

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
    let seconds = text.parse().ok().filter(|it| (0.1..=3600.0).contains(it));
    (seconds.map(Duration::from_secs_f64)).ok_or("give a number of seconds from 0.1 to 3600")
}

pub(crate) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let saved = arguments.from.as_deref().map(Snapshot::load).transpose()?;
    let mut watch = Watch::new(arguments.sort, saved.is_some());
    let has_screen = io::stdout().is_terminal() && !env::var("TERM").is_ok_and(|it| it == "dumb");
    if has_screen && !arguments.once && !arguments.json {
        let source = saved.map_or(Source::Machine(arguments.interval), Source::saved);
        return Ok(live::run(watch, source)?);
    }
    let read = |extent| saved.map_or_else(|| Snapshot::require(extent), Ok);
    if arguments.json {
        return Ok(print(&read(Extent::Everything)?.to_json())?);
    }
    watch.update(Ok(Some(read(Extent::Quiet)?)));
    Ok(print(&frame::plain(&mut watch, columns().into()))?)
}

fn columns() -> u16 {
    let wished = env::var("COLUMNS").ok().and_then(|it| it.parse().ok());
    let window = || terminal::window_size().ok().map(|it| it.columns);
    let columns = wished.or_else(|| io::stdout().is_terminal().then(window)?);
    columns.filter(|&it| it > 0).unwrap_or(DEFAULT_COLUMNS)
}
