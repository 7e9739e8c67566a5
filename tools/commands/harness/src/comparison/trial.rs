// SPDX-License-Identifier: GPL-2.0

//! Runs one trial: a program or the service alone, or the mix under one variant.

use super::machine::Machine;
use super::server::{Launcher, Server};
use super::{capture::Capture, load::LatencyLog, progress::Progress, LaunchEnv};
use crate::cgroup::Cgroup;
use crate::launch::{self, Running};
use crate::mix::{self, Tally};
use crate::results::{HostInfo, LoadRun, Step, Trial, STOCK};
use crate::workload::{Program, Variant, Workload};
use anyhow::{anyhow, ensure, Result};
use corral::CpuSet;
use corral_control::Interruption;
use corral_io::escape::quoted;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How soon a signal or a timeout is noticed. Each poll takes a CPU from a program.
const POLL: Duration = Duration::from_millis(200);

/// In one mix, of all programs. It bounds the memory, and the size of the raw runs.
const MAX_RUNS: usize = 100_000;

pub(super) struct Runner<'a> {
    pub(super) workload: &'a Workload,
    pub(super) host: &'a HostInfo,
    pub(super) launch_env: &'a LaunchEnv,
    pub(super) machine: &'a Machine,
    pub(super) interruption: &'a Interruption,
}

/// What runs again and again in a trial: a member, or the load generator.
struct Job<'a> {
    program: &'a Program,
    copy: usize,
    /// Fit to print.
    name: String,
    cgroup: &'a Cgroup,
    cpus: CpuSet,
    stderr: Capture,
    /// Only the load generator has one.
    log: Option<LatencyLog<'a>>,
    /// When its current run started.
    started: Mutex<Instant>,
}

impl Runner<'_> {
    /// The trial has the finished runs, also if it is cut short.
    pub(super) fn run(
        &self,
        repeat: usize,
        step: Step,
        progress: &Progress,
    ) -> (Trial, Result<()>) {
        let mut trial = Trial {
            repeat,
            step,
            is_complete: false,
            runs: vec![Vec::new(); step.members(self.workload).len()],
            load: Vec::new(),
        };
        let outcome = self.measure(&mut trial, progress);
        trial.is_complete = outcome.is_ok();
        (trial, outcome)
    }

    fn measure(&self, trial: &mut Trial, progress: &Progress) -> Result<()> {
        let step = trial.step;
        let (variant, needed) = match step {
            Step::Mix(variant) => (variant, self.workload.runs),
            // As in a mix, only the first of the load's runs meets a service that has just started.
            Step::ServiceAlone => (STOCK, self.workload.runs),
            _ => (STOCK, 1),
        };
        let variant = &self.workload.variants[variant];
        let plugins = self.machine.activate(variant)?;
        let launcher = step.service(self.workload).map(|service| Launcher {
            runner: self,
            service,
            variant,
        });
        let mut server = launcher.map(|launcher| launcher.start()).transpose()?;
        let jobs = self.jobs(step)?;

        let mut tally = Tally::new(jobs.len(), needed);
        let start = |job: usize, attempt| self.start(&jobs[job], attempt, variant);
        let watch = |tally: &Tally| {
            self.interruption.check()?;
            plugins.ensure_unchanged()?;
            server.iter_mut().try_for_each(Server::watch)?;
            jobs.iter().try_for_each(Job::watch)?;
            check_size(tally, &jobs)?;
            progress.show(tally.progress());
            Ok(POLL)
        };
        let cgroups = Vec::from_iter(jobs.iter().map(|job| job.cgroup));
        let mut outcome = mix::run(&cgroups, &mut tally, start, watch);
        if let Some(job) = tally.failed {
            // The end of the service is the cause of whatever failed with it.
            let survived = server.iter_mut().try_for_each(Server::ensure_survives);
            outcome = survived.and(outcome.map_err(|error| jobs[job].stderr.explain(error)));
        }
        let outcome = outcome.and_then(|()| server.iter_mut().try_for_each(Server::watch));
        outcome.and(record(trial, jobs, tally))?;
        plugins.ensure_unchanged()?;
        drop(server);
        plugins.deactivate()
    }

    /// The members of `step`, and then the load generator. That restarts as the members do, so
    /// each side has the other for all of the runs that count.
    fn jobs(&self, step: Step) -> Result<Vec<Job<'_>>> {
        let mut jobs = Vec::new();
        let members = step.members(self.workload).into_iter();
        for (member, cgroup) in members.zip(&self.machine.cgroups) {
            let program = &self.workload.programs[member.program];
            jobs.push(Job {
                copy: member.copy,
                ..self.job(program, cgroup, step)?
            });
        }
        if let Some(service) = step.service(self.workload) {
            let log = LatencyLog::new(service)?;
            jobs.push(Job {
                name: log.name.clone(),
                log: Some(log),
                ..self.job(&service.load, &self.machine.load_cgroup, step)?
            });
        }
        Ok(jobs)
    }

    fn job<'a>(&self, program: &'a Program, cgroup: &'a Cgroup, step: Step) -> Result<Job<'a>> {
        let (mut cpus, small) = (program.cpus_or(self.host.cpus), self.host.small_cpus);
        if let Step::Small(_) = step {
            let own_small = cpus.intersection(&small);
            cpus = if own_small.is_empty() {
                small
            } else {
                own_small
            };
        }
        Ok(Job {
            program,
            copy: 1,
            name: quoted(&program.name),
            cgroup,
            cpus,
            stderr: Capture::stderr()?,
            log: None,
            started: Mutex::new(Instant::now()),
        })
    }

    /// `attempt` counts from 0, so it is also the number of runs that the job has finished.
    fn start<'a>(
        &self,
        job: &'a Job<'_>,
        attempt: usize,
        variant: &Variant,
    ) -> Result<Running<'a>> {
        // What the last run has left in the background would add to the load.
        if job.cgroup.is_populated()? {
            job.cgroup.kill()?;
        }
        let mut command = self.launch_env.command(job.program, variant);
        if let Some(log) = &job.log {
            log.catch_up(attempt)?;
            command.stdout(log.stdout.reset()?);
        }
        command.env("CORRAL_COPY", job.copy.to_string());
        command.stderr(job.stderr.reset()?);
        *job.started() = Instant::now();
        // Always set, because the program leaves our cpuset for its cgroup.
        let placement = self.launch_env.placement(job.program, Some(job.cpus));
        launch::start(&job.name, command, job.cgroup, placement)
    }
}

impl Job<'_> {
    fn started(&self) -> MutexGuard<'_, Instant> {
        self.started.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn watch(&self) -> Result<()> {
        self.stderr.trim();
        self.log.iter().try_for_each(LatencyLog::check_size)?;
        if self.started().elapsed() > self.program.timeout {
            return Err(self.stderr.explain(anyhow!(
                "{} had not ended after {} s; raise its timeout_s if it needs longer",
                self.name,
                self.program.timeout.as_secs()
            )));
        }
        Ok(())
    }
}

/// Moves the finished runs into `trial`. Fails if the load's last run has printed no latencies.
fn record(trial: &mut Trial, jobs: Vec<Job<'_>>, tally: Tally) -> Result<()> {
    let mut outcome = Ok(());
    for (index, (job, runs)) in jobs.into_iter().zip(tally.runs).enumerate() {
        let Some(log) = job.log else {
            trial.runs[index] = runs;
            continue;
        };
        let read = log.catch_up(runs.len());
        outcome = read.map_err(|error| job.stderr.explain(error));
        let runs = runs.into_iter().zip(log.into_runs());
        trial.load = Vec::from_iter(runs.map(|(run, latencies)| LoadRun { run, latencies }));
    }
    outcome
}

fn check_size(tally: &Tally, jobs: &[Job<'_>]) -> Result<()> {
    let counts = || tally.runs.iter().map(Vec::len);
    let shortest = counts().zip(jobs).max_by_key(|&(count, _)| count);
    ensure!(
        counts().sum::<usize>() <= MAX_RUNS,
        "a mix has at most {MAX_RUNS} runs; give {} more work",
        shortest.map_or("", |(_, job)| &job.name)
    );
    Ok(())
}
