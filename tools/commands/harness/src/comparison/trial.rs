// SPDX-License-Identifier: GPL-2.0

//! Runs one trial: a program or the service alone, or the mix under one variant.

use super::server::{Launcher, Server};
use super::{capture::Capture, load::LatencyLog, progress::Progress};
use super::{machine, Comparison, LaunchEnv};
use crate::cgroup::Cgroup;
use crate::launch::{self, Running};
use crate::mix::{self, Tally};
use crate::results::{LoadRun, Step, Trial, STOCK};
use crate::workload::{Program, Variant};
use anyhow::{anyhow, ensure, Result};
use corral::CpuSet;
use corral_io::escape::quoted;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How soon a signal or a timeout is noticed. Each poll takes a CPU from a program.
const POLL: Duration = Duration::from_millis(200);

/// In one mix, of all programs. It bounds the memory, and the size of the raw runs.
const MAX_RUNS: usize = 100_000;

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

impl Comparison {
    /// Runs `trial`, which gets the finished runs also if it is cut short.
    pub(super) fn measure(&self, trial: &mut Trial, progress: &Progress) -> Result<()> {
        let (step, workload) = (trial.step, &self.results.workload);
        let (variant, needed) = match step {
            Step::Mix(variant) => (variant, workload.runs),
            // As in a mix, only the first of the load's runs meets a service that has just started.
            Step::ServiceAlone => (STOCK, workload.runs),
            _ => (STOCK, 1),
        };
        let variant = &workload.variants[variant];
        let activation = machine::activate(variant)?;
        let launcher = step.service(workload).map(|service| Launcher {
            comparison: self,
            service,
            variant,
        });
        let mut server = launcher.map(|launcher| launcher.start()).transpose()?;
        let jobs = self.jobs(step)?;

        let mut tally = Tally::new(jobs.len(), needed);
        let start = |job: usize, attempt| jobs[job].start(&self.launch_env, variant, attempt);
        let watch = |tally: &Tally| {
            self.interruption.check()?;
            machine::ensure_active(variant)?;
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
        machine::ensure_active(variant)?;
        drop(server);
        activation.roll_back()
    }

    /// The members of `step`, and then the load generator. That restarts as the members do, so
    /// each side has the other for all of the runs that count.
    fn jobs(&self, step: Step) -> Result<Vec<Job<'_>>> {
        let (workload, mut jobs) = (&self.results.workload, Vec::new());
        for (member, cgroup) in step.members(workload).iter().zip(&self.machine.cgroups) {
            let program = &workload.programs[member.program];
            jobs.push(Job {
                copy: member.copy,
                ..self.job(program, cgroup, step)?
            });
        }
        if let Some(service) = step.service(workload) {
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
        let host = &self.results.host;
        let own = program.cpus_or(host.cpus);
        let cpus = match (step, own.intersection(&host.small_cpus)) {
            (Step::Small(_), own_small) if own_small.is_empty() => host.small_cpus,
            (Step::Small(_), own_small) => own_small,
            _ => own,
        };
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
}

impl Job<'_> {
    /// `attempt` counts from 0, so it is also the number of runs that the job has finished.
    fn start(&self, env: &LaunchEnv, variant: &Variant, attempt: usize) -> Result<Running<'_>> {
        // What the last run has left in the background would add to the load.
        if self.cgroup.is_populated()? {
            self.cgroup.kill()?;
        }
        let mut command = env.command(self.program, variant);
        if let Some(log) = &self.log {
            log.catch_up(attempt)?;
            command.stdout(log.stdout.reset()?);
        }
        command.env("CORRAL_COPY", self.copy.to_string());
        command.stderr(self.stderr.reset()?);
        *self.started() = Instant::now();
        let placement = env.placement(self.program, self.cpus);
        launch::start(&self.name, command, self.cgroup, placement)
    }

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
