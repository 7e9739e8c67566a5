// SPDX-License-Identifier: GPL-2.0

//! `corral-jobs`: a job server on a Unix socket, and its client. The manual is
//! `Documentation/runtimes/stealing.rst`.

mod client;
mod protocol;
mod serve;
mod session;
mod socket;

use clap::Parser;
use corral_io::escape::printable;
use corral_steal::server::JobId;
use std::{path::PathBuf, process::ExitCode};

/// Runs parallel jobs from shared objects, and moves cores between them.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Listens for jobs, until SIGINT or SIGTERM.
    Serve(serve::Options),
    /// Runs one job, and prints its output. Interrupting this cancels the job.
    Submit {
        /// Where the server listens.
        socket: PathBuf,
        #[command(flatten)]
        job: protocol::Submission,
    },
    /// Cancels jobs that wait or run.
    Cancel {
        /// Where the server listens.
        socket: PathBuf,
        /// Their ids, from `submit --announce` or `watch`.
        #[arg(required = true)]
        jobs: Vec<JobId>,
    },
    /// Changes what a server may use, and prints its limits.
    Limit {
        /// Where the server listens.
        socket: PathBuf,
        #[command(flatten)]
        limits: protocol::Limits,
    },
    /// Prints snapshots of a server, as one JSON object a line.
    Watch {
        /// Where the server listens.
        socket: PathBuf,
        /// The time between two snapshots.
        #[arg(long, default_value_t = 1000)]
        period_ms: u64,
        /// Stop after this many.
        #[arg(long)]
        count: Option<usize>,
    },
    /// What a server starts for each of its containers.
    #[command(hide = true)]
    Container,
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Serve(options) => serve::run(options),
        Command::Submit { socket, job } => client::submit(&socket, job),
        Command::Cancel { socket, jobs } => client::cancel(&socket, &jobs),
        Command::Container => serve::run_container(),
        Command::Limit { socket, limits } => client::limit(&socket, limits),
        Command::Watch {
            socket,
            period_ms,
            count,
        } => client::watch(&socket, period_ms, count),
    };
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    eprintln!("corral-jobs: {}", printable_lines(&format!("{error:#}")));
    ExitCode::FAILURE
}

/// Escapes all control characters but newlines and tabs, so that a job cannot drive a terminal.
fn printable_lines(text: &str) -> String {
    let line = |line: &str| Vec::from_iter(line.split('\t').map(printable)).join("\t");
    Vec::from_iter(text.split('\n').map(line)).join("\n")
}
