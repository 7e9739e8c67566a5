// SPDX-License-Identifier: GPL-2.0

//! Loads the testbed and runs its load programs, alone and together.

use crate::inputs::{self, SplitMix64};
use crate::mix::{Cgroups, TIMEOUT};
use crate::{job::Job, programs::Program, system};
use anyhow::{ensure, Context, Result};
use clap::{builder::PossibleValue, ValueEnum};
use corral_harness::{launch::Running, mix::FULL_RUNS};
use corral_stats::mean;
use serde::Serialize;
use std::time::{Duration, Instant};
use std::{fs, ops::Range, thread};

const SYSFS: &str = "/sys/kernel/corral_testbed";
/// Each look at the programs takes a CPU from one of them.
const POLL: Duration = Duration::from_millis(250);

/// Loads the module with `parameters`, and gives it a `file` of this `kind`: profiles or traces.
pub fn load(parameters: &str, kind: &str, file: &str) -> Result<()> {
    system::modprobe(&format!("corral_testbed {parameters}"))?;
    system::run(&["corral-testbed", kind, file])
}

/// One of the testbed's files.
pub fn read(file: &str) -> Result<String> {
    let path = format!("{SYSFS}/{file}");
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    Ok(text.trim().into())
}

pub fn write(file: &str, value: &str) -> Result<()> {
    let path = format!("{SYSFS}/{file}");
    fs::write(&path, value).with_context(|| format!("cannot write {value} to {path}"))
}

/// The index of one of `COUNT` mixes, six at most. Their names count from 1.
#[derive(Clone, Copy, PartialEq)]
pub struct NumberedMix<const COUNT: usize>(pub usize);

impl<const COUNT: usize> ValueEnum for NumberedMix<COUNT> {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self(0), Self(1), Self(2), Self(3), Self(4), Self(5)][..COUNT]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(["1", "2", "3", "4", "5", "6"][self.0].into())
    }
}

impl<const COUNT: usize> NumberedMix<COUNT> {
    pub fn start_order(self, names: &[String], seed: u64, repeat: usize) -> Vec<String> {
        start_order(names, seed, self.0, repeat)
    }
}

/// Linux places programs as they come, so each repeat of a mix has its own order, for all variants.
pub fn start_order<T: Clone>(names: &[T], seed: u64, mix: usize, repeat: usize) -> Vec<T> {
    let mut names = names.to_vec();
    SplitMix64((seed << 32) | ((mix as u64) << 16) | repeat as u64).shuffle(&mut names);
    names
}

/// A program of the testbed, and the instructions of one run.
#[derive(Clone, Copy)]
pub struct Load<'a>(pub &'a str, pub u64);

impl Load<'_> {
    pub fn command(self, options: &str) -> String {
        let Self(name, instructions) = self;
        format!("corral-testbed run {name} -i {instructions} {options}")
    }

    fn program(self, options: &str) -> Program {
        Program::new("corral-testbed", self.command(options))
    }
}

/// What one program did in a mix.
#[derive(Serialize)]
pub struct LoadRuns {
    pub name: String,
    pub pid: u32,
    pub runs_s: Vec<f64>,
    /// Its CPU time and its time on a run queue, over the length of the mix.
    pub cpu_share: f64,
    pub waiting: f64,
}

/// Runs loads, each in a cgroup of its own.
pub struct LoadRunner {
    pub cgroups: Cgroups,
}

impl LoadRunner {
    /// Makes room for a program on each of the machine's `cpus`, and moves into a scratch folder.
    pub fn new(cpus: usize) -> Result<Self> {
        inputs::enter_scratch_folder()?;
        Cgroups::new(cpus).map(|cgroups| Self { cgroups })
    }

    /// Adds the rule that makes each program an application.
    pub fn attach(&self) -> Result<()> {
        system::write("attach", &self.cgroups.rule())
    }

    /// Confines each program to its counterpart in `places`, if it has one.
    fn start<'a>(
        &'a self,
        programs: &'a [Program],
        places: &[Range<usize>],
    ) -> Result<Vec<Running<'a>>> {
        let start = |(index, (program, cgroup))| {
            let mut job = Job::new(program, cgroup);
            job.cpus = places.get::<usize>(index).cloned();
            job.start(output_file(index))
        };
        let jobs = programs.iter().zip(&self.cgroups.each);
        jobs.enumerate().map(start).collect()
    }

    /// The seconds of one run of each load, with one of `places` to itself.
    pub fn alone(&self, loads: &[Load<'_>], places: &[Range<usize>]) -> Result<Vec<f64>> {
        let mut seconds = Vec::new();
        for loads in loads.chunks(places.len()) {
            let programs = Vec::from_iter(loads.iter().map(|load| load.program("--runs 1")));
            for (index, running) in self.start(&programs, places)?.into_iter().enumerate() {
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
    ) -> Result<(Vec<LoadRuns>, T)> {
        for load in loads {
            system::show(&load.command("--repeat &"));
        }
        let programs = Vec::from_iter(loads.iter().map(|load| load.program("--repeat")));
        let begin = Instant::now();
        let mut running = self.start(&programs, &[])?;
        for (index, program) in running.iter_mut().enumerate() {
            while finished_runs(index)?.len() < FULL_RUNS {
                let has_hung = begin.elapsed() >= TIMEOUT;
                ensure!(!has_hung, "the mix had not ended after {TIMEOUT:?}");
                program.ensure_alive()?;
                thread::sleep(POLL);
            }
        }

        let seen = at_the_end(begin.elapsed().as_secs_f64())?;
        let mut runs = Vec::new();
        for (index, program) in running.iter_mut().enumerate() {
            program.ensure_alive()?;
            let so_far = program.so_far()?;
            runs.push(LoadRuns {
                name: loads[index].0.into(),
                pid: program.pid(),
                runs_s: finished_runs(index)?,
                cpu_share: so_far.cpu / so_far.wall,
                waiting: so_far.waiting / so_far.wall,
            });
        }
        running.into_iter().try_for_each(Running::kill)?;
        Ok((runs, seen))
    }
}

fn output_file(index: usize) -> String {
    format!("runs{index}")
}

fn finished_runs(index: usize) -> Result<Vec<f64>> {
    let text = fs::read_to_string(output_file(index))?;
    let lines = text.split_inclusive('\n');
    let whole = lines.filter(|line| line.ends_with('\n'));
    whole.map(|line| Ok(line.trim().parse()?)).collect()
}
