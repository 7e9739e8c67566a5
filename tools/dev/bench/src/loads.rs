// SPDX-License-Identifier: GPL-2.0

//! Runs the testbed's load programs, alone and together.

use crate::cgroup::Cgroup;
use crate::job::{Job, Program, Running};
use crate::mix::{FULL_RUNS, TIMEOUT};
use anyhow::{ensure, Context, Result};
use corral_stats::mean;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

const TESTBED: &str = "/sys/kernel/corral_testbed";
/// Each look at the programs takes a CPU from one of them.
const POLL: Duration = Duration::from_millis(250);

/// A program of the testbed, and the instructions of one run.
#[derive(Clone, Copy)]
pub struct Load<'a>(pub &'a str, pub u64);

impl Load<'_> {
    pub fn program(self, options: &str) -> Program {
        let Self(name, instructions) = self;
        let command = format!("corral-testbed run {name} -i {instructions} {options}");
        Program::new("corral-testbed", &command)
    }
}

/// What one program did in a mix.
pub struct Runs {
    pub pid: u32,
    pub seconds: Vec<f64>,
    /// Its CPU time and its time on a run queue, over the length of the mix.
    pub cpu_share: f64,
    pub waiting: f64,
}

impl Runs {
    pub fn mean_seconds(&self) -> f64 {
        mean(&self.seconds)
    }

    /// For the raw runs of the program `name`.
    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::json!({
            "name": name,
            "runs_s": self.seconds,
            "cpu_share": self.cpu_share,
            "waiting": self.waiting,
        })
    }
}

/// A cgroup for each program of a mix.
pub struct Loads {
    /// They are removed before their parent.
    cgroups: Vec<Cgroup>,
    parent: Cgroup,
}

impl Loads {
    /// Makes room for a program on each of the machine's `cpus`, and moves into a scratch folder.
    pub fn new(cpus: usize) -> Result<Self> {
        let found = thread::available_parallelism()?.get();
        ensure!(found == cpus, "this needs {cpus} CPUs, and has {found}");
        crate::inputs::enter_scratch_folder()?;
        let parent = Cgroup::new("mix")?;
        let cgroups = (0..cpus).map(|index| Cgroup::new(&format!("mix/{index}")));
        let cgroups = cgroups.collect::<Result<_>>()?;
        Ok(Self { cgroups, parent })
    }

    /// The rule that makes each program an application.
    pub fn rule(&self) -> String {
        format!("{}/*", self.parent.path())
    }

    fn jobs<'j>(&'j self, programs: &'j [Program]) -> Vec<Job<'j>> {
        let pairs = programs.iter().zip(&self.cgroups);
        pairs.map(|(it, cgroup)| Job::new(it, cgroup)).collect()
    }

    /// The seconds of one run of each load, with one of `places` to itself.
    pub fn alone(&self, loads: &[Load<'_>], places: &[Range<usize>]) -> Result<Vec<f64>> {
        let mut seconds = Vec::new();
        for loads in loads.chunks(places.len()) {
            let programs = Vec::from_iter(loads.iter().map(|it| it.program("--runs 1")));
            let mut jobs = self.jobs(&programs);
            for (job, cpus) in jobs.iter_mut().zip(places) {
                job.cpus = Some(cpus.clone());
            }
            for (index, running) in start(&jobs)?.into_iter().enumerate() {
                running.finish()?;
                seconds.push(mean(&finished_runs(index)?));
            }
        }
        Ok(seconds)
    }

    /// Repeats `loads` until each has had its full runs, and calls `at_the_end` with the seconds
    /// that took. Only then is any stopped, so every run that counts had its neighbours.
    pub fn together<T>(
        &self,
        loads: &[Load<'_>],
        at_the_end: impl FnOnce(f64) -> Result<T>,
    ) -> Result<(Vec<Runs>, T)> {
        let programs = Vec::from_iter(loads.iter().map(|it| it.program("--repeat")));
        let (jobs, begin) = (self.jobs(&programs), Instant::now());
        let mut running = start(&jobs)?;
        for (index, program) in running.iter_mut().enumerate() {
            while finished_runs(index)?.len() < FULL_RUNS {
                ensure!(
                    begin.elapsed() < TIMEOUT,
                    "the mix had not ended after {TIMEOUT:?}"
                );
                program.ensure_alive()?;
                thread::sleep(POLL);
            }
        }

        let seen = at_the_end(begin.elapsed().as_secs_f64())?;
        let mut runs = Vec::new();
        for (index, program) in running.iter_mut().enumerate() {
            program.ensure_alive()?;
            let so_far = program.so_far()?;
            runs.push(Runs {
                pid: program.pid(),
                seconds: finished_runs(index)?,
                cpu_share: so_far.cpu / so_far.wall,
                waiting: so_far.waiting / so_far.wall,
            });
        }
        running.into_iter().try_for_each(Running::kill)?;
        Ok((runs, seen))
    }
}

/// One of the testbed's files.
pub fn read(file: &str) -> Result<String> {
    let path = format!("{TESTBED}/{file}");
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    Ok(text.trim().into())
}

fn output(index: usize) -> PathBuf {
    format!("runs{index}").into()
}

fn finished_runs(index: usize) -> Result<Vec<f64>> {
    let text = fs::read_to_string(output(index))?;
    let lines = text.split_inclusive('\n').filter(|it| it.ends_with('\n'));
    lines.map(|line| Ok(line.trim().parse()?)).collect()
}

fn start<'j>(jobs: &'j [Job<'j>]) -> Result<Vec<Running<'j>>> {
    let numbered = jobs.iter().enumerate();
    numbered
        .map(|(index, job)| job.start(&output(index)))
        .collect()
}
