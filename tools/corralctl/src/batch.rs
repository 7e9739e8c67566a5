// SPDX-License-Identifier: GPL-2.0

//! `corralctl batch`: runs a list of commands, with one on each core that is free.

mod list;
mod report;

use crate::{failure::warn, run, sysfs};
use anyhow::{Context, Result};
use corral::Page;
use list::{Job, List};
use report::Report;
use rustix::{
    event::{poll, PollFd, PollFlags},
    io::Errno,
    process::{kill_process_group, wait, Pid, Signal, WaitOptions},
};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use std::{
    collections::HashMap,
    io::Read,
    os::unix::{
        net::UnixStream,
        process::{CommandExt, ExitStatusExt},
    },
    path::PathBuf,
    process::{Command, ExitCode, ExitStatus, Stdio},
    sync::{
        atomic::{AtomicUsize, Ordering::Relaxed},
        Arc,
    },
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

/// Wakes the batch when a job ends, a signal comes, or the number of waiting jobs changes.
struct Events {
    signals: UnixStream,
    /// The last one that asked for an end, or 0.
    signal: Arc<AtomicUsize>,
    page: Option<Page>,
}

impl Events {
    fn new(page: Option<Page>) -> Result<Self> {
        let ((signals, writer), signal) = (UnixStream::pair()?, Arc::new(AtomicUsize::new(0)));
        signals.set_nonblocking(true)?;
        for number in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGCHLD] {
            if number != SIGCHLD {
                signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
            }
            signal_hook::low_level::pipe::register(number, writer.try_clone()?)?;
        }
        Ok(Self {
            signals,
            signal,
            page,
        })
    }

    fn wait(&self) -> Result<()> {
        let mut fds = vec![PollFd::new(&self.signals, PollFlags::IN)];
        fds.extend(
            self.page
                .iter()
                .map(|it| PollFd::new(it.device(), PollFlags::IN)),
        );
        match poll(&mut fds, None) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        // Either may have nothing to read.
        let _ = (&self.signals).read(&mut [0; 256]);
        let _ = self.page.as_ref().map(|it| it.wait(Some(Duration::ZERO)));
        Ok(())
    }

    fn held(&self) -> usize {
        self.page
            .as_ref()
            .map_or(0, |it| it.held_threads() as usize)
    }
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

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut list = List::open(&arguments.file)?;
    let events = Events::new(attach()?)?;
    let own_cpus = match &events.page {
        Some(page) => page.device().own_affinity(0)?.len(),
        None => thread::available_parallelism()?.get(),
    };
    let cores = arguments.jobs.map_or(own_cpus, usize::from);
    let most_waiting = arguments.waiting.map_or(3 * cores, usize::from);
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
        if let Some(signal) = Signal::from_named_raw(events.signal.swap(0, Relaxed) as i32) {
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
        while stopped_by.is_none() && running.len() < cores + events.held().min(most_waiting) {
            let Some(job) = list.next().context("cannot read the copy of the list")? else {
                break;
            };
            match start(&job) {
                Ok(pid) => _ = running.insert(pid, (job, Instant::now())),
                Err(error) => report.add(&job, Err(error), Duration::ZERO, events.held()),
            }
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
