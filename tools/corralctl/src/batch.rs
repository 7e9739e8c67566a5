// SPDX-License-Identifier: GPL-2.0

//! `corralctl batch`: runs a list of commands, with one on each core that is free.

mod events;
mod list;
mod report;
mod room;

use crate::{failure::warn, run, sysfs};
use anyhow::{Context, Result};
use corral::Page;
use events::Events;
use list::{Job, List};
use report::Report;
use room::Room;
use rustix::{
    io::Errno,
    process::{kill_process_group, wait, Pid, Signal, WaitOptions},
};
use std::{
    collections::HashMap,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::PathBuf,
    process::{Command, ExitCode, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A shell command on each line, or - for standard input
    file: PathBuf,

    /// How many jobs run at once [default: one for each CPU you may use]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    jobs: Option<u16>,

    /// How many more may wait in a beacon, with their memory [default: three times --jobs]
    #[arg(long, value_name = "N")]
    waiting: Option<u16>,

    /// Also write each job's status to this new file, as a line of JSON
    #[arg(long, value_name = "FILE")]
    status: Option<PathBuf>,

    /// Print only the failures and the totals
    #[arg(long, short)]
    quiet: bool,
}

/// The jobs inherit the attachment, so all are one application.
fn attach() -> Result<Option<Page>> {
    let is_active = sysfs::plugins().is_ok_and(|plugins| plugins.iter().any(|it| it == "beacon"));
    if !is_active {
        warn("the plugin beacon is not active, so no job waits for its turn; to load it: sudo corralctl use beacon");
    }
    let Some(device) = sysfs::open_device()? else {
        return Ok(None);
    };
    run::attach(&device)?;
    Ok(Some(Page::map(device, 0)?))
}

fn start(job: &Job) -> std::io::Result<Pid> {
    let mut shell = Command::new("/bin/sh");
    // A group of its own lets a signal reach all that it has started.
    shell
        .args(["-c", "--"])
        .arg(&job.command)
        .stdin(Stdio::null())
        .process_group(0);
    shell.spawn().map(|child| Pid::from_child(&child))
}

fn is_shortage(error: &std::io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::AGAIN | Errno::NOMEM)
    )
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut list = List::open(&arguments.file)?;
    let page = attach()?;
    let own_cpus = match &page {
        Some(page) => page.device().own_affinity(0)?.len(),
        None => thread::available_parallelism()?.get(),
    };
    let mut events = Events::new(page)?;
    let cores = arguments.jobs.map_or(own_cpus, usize::from);
    let mut room = Room::new(cores, arguments.waiting.map_or(3 * cores, usize::from));
    let mut report = Report::new(list.jobs, arguments.status.as_deref(), arguments.quiet)?;
    let (mut running, mut stopped_by) = (HashMap::<Pid, (Job, Instant)>::new(), None);
    loop {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if let Some((job, began)) = running.remove(&pid) {
                report.add(
                    &job,
                    Ok(ExitStatus::from_raw(status.as_raw())),
                    began.elapsed(),
                    events.held(),
                );
            }
        }
        if let Some(signal) = events.take_signal() {
            let passed = if stopped_by.replace(signal).is_some() {
                Signal::KILL
            } else {
                signal
            };
            // A group that has just gone needs none.
            running
                .keys()
                .for_each(|&pid| _ = kill_process_group(pid, passed));
        }
        let has_more = |list: &List| stopped_by.is_none() && !list.is_exhausted();
        while has_more(&list) && room.takes_another(running.len(), events.held()) {
            events.promise_cores(cores);
            let Some(job) = list.next().context("cannot read the copy of the list")? else {
                break;
            };
            match start(&job) {
                Ok(pid) => _ = running.insert(pid, (job, Instant::now())),
                // It is tried again at the next event, since a job that ends gives some back.
                Err(error) if is_shortage(&error) && !running.is_empty() => {
                    list.put_back(job);
                    events.withdraw_promise();
                    break;
                }
                Err(error) => report.add(&job, Err(error), Duration::ZERO, events.held()),
            }
        }
        if !has_more(&list) || room.is_draining() {
            events.withdraw_promise();
        }
        if running.is_empty() {
            let has_succeeded = report.finish()?;
            return Ok(stopped_by
                .map_or(u8::from(!has_succeeded), |it| 128 + it.as_raw() as u8)
                .into());
        }
        events.wait()?;
    }
}
