// SPDX-License-Identifier: GPL-2.0

//! Runs one trial: a program alone, or the mix under one variant.

use super::machine::{part, Machine};
use super::{progress::Progress, stderr::Stderr, Cast};
use crate::cgroup::Cgroup;
use crate::launch::{self, Run, Running};
use crate::mix::{self, Tally};
use crate::results::{Facts, Step, STOCK};
use crate::workload::{Member, Program, Variant, Workload};
use anyhow::{anyhow, ensure, Result};
use corral::CpuSet;
use corral_control::Interruption;
use corral_sim::untrusted::quoted;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How soon a signal or a timeout is noticed. Each look takes a CPU from a program.
const POLL: Duration = Duration::from_millis(200);

/// In one mix, of all programs. It bounds the memory, and the size of the raw runs.
const MOST_RUNS: usize = 100_000;

pub(super) struct Runner<'a> {
    pub(super) workload: &'a Workload,
    pub(super) facts: &'a Facts,
    pub(super) cast: &'a Cast,
    pub(super) machine: &'a Machine,
    pub(super) interruption: &'a Interruption,
}

/// One member of a trial.
struct Seat<'a> {
    program: &'a Program,
    copy: usize,
    /// Fit to print.
    name: String,
    cgroup: &'a Cgroup,
    cpus: Option<CpuSet>,
    stderr: Stderr,
    begin: Instant,
    /// When its current run started, from `begin`.
    started_ms: AtomicU64,
}

impl Runner<'_> {
    /// Returns the finished runs of each member, also if the trial is cut short.
    pub(super) fn run(&self, step: Step, progress: &mut Progress) -> (Vec<Vec<Run>>, Result<()>) {
        let (variant, needed) = match step {
            Step::Mix(variant) => (variant, self.workload.runs),
            _ => (STOCK, 1),
        };
        let mut tally = Tally::new(step.members(self.workload).len(), needed);
        let outcome = self.fill(&mut tally, step, &self.workload.variants[variant], progress);
        (tally.runs, outcome)
    }

    fn fill(
        &self,
        tally: &mut Tally,
        step: Step,
        variant: &Variant,
        progress: &mut Progress,
    ) -> Result<()> {
        let regime = self.machine.enter(variant)?;
        let members = step.members(self.workload).into_iter();
        let seats = members.zip(&self.machine.cgroups);
        let seats = seats.map(|(member, cgroup)| self.seat(member, cgroup, step));
        let seats = seats.collect::<Result<Vec<_>>>()?;

        let start = |seat: usize, _| self.start(&seats[seat], variant);
        let watch = |tally: &Tally| {
            self.interruption.check()?;
            regime.ensure_unchanged()?;
            seats.iter().try_for_each(Seat::watch)?;
            check_size(tally, &seats)?;
            progress.show(tally.progress());
            Ok(POLL)
        };
        let cgroups = Vec::from_iter(seats.iter().map(|it| it.cgroup));
        mix::run(&cgroups, tally, start, watch).map_err(|error| match tally.failed {
            Some(seat) => anyhow!("{error:#}{}", seats[seat].stderr.ending()),
            None => error,
        })?;
        regime.ensure_unchanged()?;
        regime.leave()
    }

    fn seat<'a>(&'a self, member: Member, cgroup: &'a Cgroup, step: Step) -> Result<Seat<'a>> {
        let program = &self.workload.programs[member.program];
        let (mut cpus, small) = (program.cpus.as_ref().map(|it| it.0), self.facts.small_cpus);
        if let Step::Small(_) = step {
            let own_small = cpus.map(|it| part(&it, &small, true));
            cpus = own_small.filter(|it| !it.is_empty()).or(Some(small));
        }
        Ok(Seat {
            program,
            copy: member.copy,
            name: quoted(&program.name),
            cgroup,
            cpus,
            stderr: Stderr::new()?,
            begin: Instant::now(),
            started_ms: AtomicU64::new(0),
        })
    }

    fn start<'a>(&self, seat: &'a Seat<'_>, variant: &Variant) -> Result<Running<'a>> {
        // What the last run has left in the background would add to the load.
        if seat.cgroup.is_populated()? {
            seat.cgroup.kill()?;
        }
        let cpus = seat.cpus.unwrap_or(self.facts.cpus);
        let mut command = self.cast.command(seat.program, variant);
        command.env("CORRAL_COPY", seat.copy.to_string());
        command.stderr(seat.stderr.afresh()?);
        seat.started_ms.store(seat.now_ms(), Relaxed);
        // Always set, because the program leaves our cpuset for its cgroup.
        let placement = self.cast.placement(seat.program, Some(cpus));
        launch::start(&seat.name, command, seat.cgroup, placement)
    }
}

impl Seat<'_> {
    fn now_ms(&self) -> u64 {
        self.begin.elapsed().as_millis() as u64
    }

    fn watch(&self) -> Result<()> {
        self.stderr.trim();
        let age = self.now_ms().saturating_sub(self.started_ms.load(Relaxed));
        ensure!(
            Duration::from_millis(age) <= self.program.timeout,
            "{} had not ended after {} s; raise its timeout_s if it needs longer{}",
            self.name,
            self.program.timeout.as_secs(),
            self.stderr.ending()
        );
        Ok(())
    }
}

fn check_size(tally: &Tally, seats: &[Seat<'_>]) -> Result<()> {
    let counts = || tally.runs.iter().map(Vec::len);
    let shortest = counts().zip(seats).max_by_key(|it| it.0);
    ensure!(
        counts().sum::<usize>() <= MOST_RUNS,
        "a mix has at most {MOST_RUNS} runs; give {} more work",
        shortest.map_or("", |it| &it.1.name)
    );
    Ok(())
}
