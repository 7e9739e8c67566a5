// SPDX-License-Identifier: GPL-2.0

//! `corral-jobs`: a job server on a Unix socket, and its client. See `Documentation/runtimes/stealing.rst`.

mod client;
mod protocol;
mod serve;
mod session;
mod socket;

use clap::Parser;
use std::process::ExitCode;

/// Runs parallel jobs from shared objects, and moves cores between them.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Listens for jobs, until SIGINT or SIGTERM.
    Serve(serve::Options),
    /// Runs one job, and prints its output.
    Submit(client::Submit),
    /// Changes what a server may use, and prints its limits.
    Limit(client::Limit),
    /// Prints snapshots of a server, as one JSON object a line.
    Watch(client::Watch),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Serve(options) => serve::run(options),
        Command::Submit(options) => options.run(),
        Command::Limit(options) => options.run(),
        Command::Watch(options) => options.run(),
    };
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    eprintln!("corral-jobs: {}", printable(&format!("{error:#}")));
    ExitCode::FAILURE
}

/// A job's text must not be able to drive a terminal.
fn printable(text: &str) -> String {
    let escaped = |it: char| match it.is_control() && !matches!(it, '\n' | '\t') {
        true => it.escape_default().to_string(),
        false => it.to_string(),
    };
    text.chars().map(escaped).collect()
}
