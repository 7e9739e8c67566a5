// SPDX-License-Identifier: GPL-2.0

//! `corralctl batch`: runs a list of commands, with one on each core that is free.

mod admission;
mod events;
mod list;
mod report;

use crate::{failure::warn, run, sysfs};
use admission::Admission;
use anyhow::{Context, Result};
use corral::Page;
use corral_harness::account::Account;
use events::Events;
use list::{Job, JobList};
use report::Report;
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
    /// A shell command on each line, which a backslash continues, or - for standard input
    file: PathBuf,

    /// How many jobs run at once [default: one for each CPU you may use, within your CPU quota]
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

/// Attaches this process if `beacon` is active. The jobs inherit that, so all are one application.
/// A batch that cannot use the plugin still runs.
fn attach() -> Option<Page> {
    let plugins = sysfs::plugins().unwrap_or_default();
    if !plugins.iter().any(|plugin| plugin == "beacon") {
        warn("the plugin beacon is not active, so no job waits for its turn; to load it: sudo corralctl use beacon");
        // A rule may put the batch under another plugin that holds threads, and says so in the page.
        return Page::map(sysfs::open_device().ok()??, 0).ok();
    }
    let map = || -> Result<Page> {
        let device = sysfs::open_device()?.context("Corral is not loaded")?;
        // A rule for its cgroup may cover the batch all the same, so the page is still of use.
        if let Err(error) = device.attach().map_err(run::explain_refusal) {
            warn(format!(
                "jobs wait for their turn only if a rule covers them: {error}"
            ));
        }
        Ok(Page::map(device, 0)?)
    };
    let page = map().inspect_err(|error| warn(format!("no job waits for its turn: {error:#}")));
    page.ok()
}

fn start(job: &Job, user: Option<&Account>) -> std::io::Result<Pid> {
    let mut shell = Command::new("/bin/sh");
    // A process group of its own lets a signal reach everything that the job has started.
    shell
        .args(["-c", "--"])
        .arg(&job.command)
        .stdin(Stdio::null())
        .process_group(0);
    if let Some(user) = user {
        user.apply_to(&mut shell);
    }
    shell.spawn().map(|child| Pid::from_child(&child))
}

fn is_out_of_resources(error: &std::io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    matches!(errno, Some(Errno::AGAIN | Errno::NOMEM))
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut list = JobList::open(&arguments.file)?;
    let user = Account::of_sudo_user()?;
    // The CPUs of the affinity, bounded by `cpu.max` of the cgroup and of all above it.
    let own_cpus = thread::available_parallelism()?.get();
    let mut events = Events::new(attach())?;
    let cores = arguments.jobs.map_or(own_cpus, usize::from);
    let mut admission = Admission {
        cores,
        max_waiting: arguments.waiting.map_or(3 * cores, usize::from),
        unstarted: list.jobs,
    };
    let mut report = Report::new(list.jobs, arguments, user.as_ref())?;
    let mut read_job = || list.next().context("cannot read the copy of the list");
    let mut next = read_job()?;
    let (mut running, mut stopped_by) = (HashMap::<Pid, (Job, Instant)>::new(), None);
    loop {
        let mut has_free_core = false;
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if let Some((job, began)) = running.remove(&pid) {
                let status = ExitStatus::from_raw(status.as_raw());
                report.add(&job, Ok(status), began.elapsed(), events.waiting_jobs());
                has_free_core = true;
            }
        }
        if let Some(signal) = events.take_signal() {
            next = None;
            let is_repeated = stopped_by.replace(signal).is_some();
            let passed = if is_repeated { Signal::KILL } else { signal };
            // This fails only for a group that has just exited.
            for &pid in running.keys() {
                let _ = kill_process_group(pid, passed);
            }
        }
        while let Some(job) = next.take() {
            if !admission.may_start(running.len(), events.waiting_jobs()) {
                next = Some(job);
                break;
            }
            if admission.has_room(running.len() + 2) {
                events.reserve_cores(cores);
            }
            has_free_core = false;
            match start(&job, user.as_ref()) {
                Ok(pid) => _ = running.insert(pid, (job, Instant::now())),
                // The job is tried again at the next event, since one that ends frees resources.
                Err(error) if is_out_of_resources(&error) && !running.is_empty() => {
                    next = Some(job);
                    events.cancel_reservation();
                    break;
                }
                Err(error) => report.add(&job, Err(error), Duration::ZERO, events.waiting_jobs()),
            }
            admission.unstarted -= 1;
            next = read_job()?;
        }
        if next.is_none() || !admission.has_room(running.len()) {
            events.cancel_reservation();
        }
        if has_free_core && events.waiting_jobs() > 0 {
            events.notify();
        }
        if running.is_empty() {
            let status = u8::from(!report.finish()?);
            let status = stopped_by.map_or(status, |signal| 128 + signal.as_raw() as u8);
            return Ok(status.into());
        }
        events.wait()?;
    }
}
