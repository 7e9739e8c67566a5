// SPDX-License-Identifier: GPL-2.0

//! Each job's status and the progress, on standard error and in a file.

use super::{Arguments, Job};
use anyhow::{Context, Result};
use corral_harness::account::Account;
use corral_io::escape::printable;
use serde::Serialize;
use std::{
    fs::File,
    io::{self, Write},
    os::unix::{fs::fchown, process::ExitStatusExt},
    process::ExitStatus,
    time::{Duration, Instant},
};

const MAX_COMMAND_CHARS: usize = 100;

/// A line of the file that `--status` names.
#[derive(Serialize)]
struct JobStatus<'a> {
    version: u32,
    line: u64,
    command: &'a str,
    status: Option<i32>,
    signal: Option<i32>,
    error: Option<String>,
    seconds: f64,
}

pub(super) struct Report {
    jobs: u64,
    ended: u64,
    failed: u64,
    began: Instant,
    is_quiet: bool,
    /// A full disk does not stop the jobs. It is reported at the end.
    file: io::Result<Option<File>>,
}

/// Uses one write, so that the jobs' output cannot split the line. A closed stream is no error.
fn log(text: &str) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

impl Report {
    /// Creates the file of statuses, for `user` if the jobs run as another.
    pub(super) fn new(jobs: u64, arguments: &Arguments, user: Option<&Account>) -> Result<Self> {
        let create = |path| File::create_new(path).context(format!("cannot create {path:?}"));
        let file = arguments.status.as_ref().map(create).transpose()?;
        if let (Some(file), Some(Account { credentials, .. })) = (&file, user) {
            // Some file systems have no owners, and the statuses matter more.
            let _ = fchown(file, Some(credentials.uid), Some(credentials.gid));
        }
        Ok(Self {
            jobs,
            ended: 0,
            failed: 0,
            began: Instant::now(),
            is_quiet: arguments.quiet,
            file: Ok(file),
        })
    }

    pub(super) fn add(
        &mut self,
        job: &Job,
        outcome: io::Result<ExitStatus>,
        took: Duration,
        waiting: usize,
    ) {
        let status = outcome.as_ref().ok();
        let has_failed = !status.is_some_and(ExitStatus::success);
        self.ended += 1;
        self.failed += u64::from(has_failed);
        let (command, seconds) = (job.command.to_string_lossy(), took.as_secs_f64());
        if has_failed || !self.is_quiet {
            let result = match &outcome {
                Ok(status) if status.success() => "ok".into(),
                Ok(status) => format!("failed ({status})"),
                Err(error) => format!("not started ({error})"),
            };
            let shown = printable(&String::from_iter(command.chars().take(MAX_COMMAND_CHARS)));
            let waiting = match waiting {
                0 => String::new(),
                count => format!(", {count} waiting"),
            };
            let (ended, jobs, line) = (self.ended, self.jobs, job.line);
            log(&format!(
                "[{ended}/{jobs}{waiting}] line {line} {result} in {seconds:.2} s: {shown}"
            ));
        }
        if let Ok(Some(file)) = &mut self.file {
            let record = JobStatus {
                version: 1,
                line: job.line,
                command: &command,
                status: status.and_then(ExitStatus::code),
                signal: status.and_then(ExitStatus::signal),
                error: outcome.as_ref().err().map(ToString::to_string),
                seconds,
            };
            let line = serde_json::to_string(&record).map_err(io::Error::from);
            if let Err(error) = line.and_then(|line| file.write_all((line + "\n").as_bytes())) {
                self.file = Err(error);
            }
        }
    }

    /// Prints the totals, and returns whether every job has succeeded.
    pub(super) fn finish(self) -> Result<bool> {
        let (succeeded, left) = (self.ended - self.failed, self.jobs - self.ended);
        let seconds = self.began.elapsed().as_secs_f64();
        let counts = format!("{succeeded} ok, {} failed, {left} not run", self.failed);
        log(&format!("{counts}, in {seconds:.1} s"));
        self.file.context("cannot write the statuses")?;
        Ok(succeeded == self.jobs)
    }
}
