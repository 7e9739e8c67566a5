// SPDX-License-Identifier: GPL-2.0

//! Runs an exercise on one CPU, and tells how fast it went.

use super::{exercise::Exercise, Hardware};
use crate::{instrument::Instrument, sysfs};
use anyhow::{anyhow, Context, Result};
use corral::CpuSet;
use corral_algorithms::speedup::COUNTING;
use corral_control::Interruption;
use corral_policy::PerfEvent;
use rustix::thread::{sched_setaffinity, CpuSet as Affinity};
use std::{fs, thread};

const TESTBED: &str = "/sys/kernel/corral_testbed";

pub(super) struct Bench {
    pub(super) hardware: Hardware,
    interruption: Interruption,
    /// The CPUs that both Corral and this process may use: the big ones, then the others.
    cpus: [Vec<u32>; 2],
    /// What was counted for arithmetic, with the CPU it ran on.
    pub(super) recorded: Vec<(u32, Counts)>,
}

#[derive(Default)]
pub(super) struct Counts {
    pub(super) run_time_ns: f64,
    pub(super) instructions: f64,
    pub(super) cycles: f64,
}

impl Counts {
    pub(super) fn ipc(&self) -> f64 {
        self.instructions / self.cycles
    }

    /// Sums those of the recorder's `windows` in which both events were counted.
    fn of_windows(windows: &str) -> Self {
        const RUN_TIME: usize = 5;
        // Small cores count the first of the events of big ones.
        let column = |event| Some(RUN_TIME + 1 + COUNTING.big.iter().position(|it| *it == event)?);
        let columns = [
            Some(RUN_TIME),
            column(PerfEvent::Instructions),
            column(PerfEvent::Cycles),
        ];
        let mut sum = Self::default();
        for line in windows.lines() {
            let values = columns.map(|column| line.split(' ').nth(column?)?.parse::<f64>().ok());
            if let [Some(run_time_ns), Some(instructions), Some(cycles)] = values {
                sum.run_time_ns += run_time_ns;
                sum.instructions += instructions;
                sum.cycles += cycles;
            }
        }
        sum
    }
}

impl Bench {
    pub(super) fn new(hardware: Hardware, interruption: Interruption) -> Result<Self> {
        let device = sysfs::open_device()?.context("Corral is not loaded")?;
        let own = device.own_affinity(0)?;
        let (usable, big): (CpuSet, CpuSet) = (sysfs::read("cpus")?, sysfs::read("big_cpus")?);
        // The recorder takes slow cores for small ones only where there are no others.
        let slow: CpuSet = sysfs::read::<String>("slow_cpus")?
            .parse()
            .unwrap_or_default();
        let has = |set: &CpuSet, cpu: &u32| set.iter().any(|it| it == *cpu);
        let allowed = usable.iter().filter(|cpu| has(&own, cpu));
        let (big, mut small): (Vec<_>, Vec<_>) = allowed.partition(|cpu| has(&big, cpu));
        small.sort_by_key(|cpu| !has(&slow, cpu));
        Ok(Self {
            hardware,
            interruption,
            cpus: [big, small],
            recorded: Vec::new(),
        })
    }

    /// The last of each, since the first CPU gets the most interrupts.
    pub(super) fn big_and_small(&self) -> Option<[u32; 2]> {
        Some([*self.cpus[0].last()?, *self.cpus[1].last()?])
    }

    pub(super) fn any_two(&self) -> Option<[u32; 2]> {
        self.cpus.concat().last_chunk().copied()
    }

    pub(super) fn fastest(&self) -> Result<u32> {
        let cpu = self.cpus.iter().find_map(|it| it.last());
        cpu.copied()
            .context("this process may use none of the CPUs in `cpus`")
    }

    /// The steps per second of `exercise` on `cpu`, by the clock.
    pub(super) fn time(&self, exercise: Exercise, cpu: u32) -> Result<f64> {
        let run = || {
            let mut affinity = Affinity::new();
            affinity.set(cpu as usize);
            sched_setaffinity(None, &affinity)
                .with_context(|| format!("cannot move to CPU {cpu}"))?;
            if self.hardware.is_modelled() {
                describe_to_testbed(exercise).context("the testbed refused the loop")?;
            }
            exercise.run(&self.interruption)
        };
        thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, run)?;
            thread.join().map_err(|_| anyhow!("the loop panicked"))?
        })
    }

    /// Adds `cpu`, which is of `core_type`, to `recorded`.
    pub(super) fn record(
        &mut self,
        recorder: &Instrument,
        cpu: u32,
        core_type: &str,
    ) -> Result<()> {
        recorder.set("core_type", core_type)?;
        self.time(Exercise::Compute, cpu)?;
        recorder.await_decision()?;
        let counts = Counts::of_windows(&recorder.statistic::<String>("windows")?);
        self.recorded.push((cpu, counts));
        Ok(())
    }

    /// By the clock, unless the cache is a model, which shows only in the counters.
    pub(super) fn speed_with_ways(
        &self,
        profiler: &Instrument,
        exercise: Exercise,
        cpu: u32,
        ways: u32,
    ) -> Result<f64> {
        profiler.set("ways", ways)?;
        let speed = self.time(exercise, cpu)?;
        if !self.hardware.is_modelled() {
            return Ok(speed);
        }
        profiler.await_decision()?;
        Ok(profiler.statistic::<f64>("instructions")? / profiler.statistic::<f64>("cycles")?)
    }
}

/// The testbed does not see what a thread executes, so the thread says what kind of loop it is.
/// What the loop then gets still depends on the masks and the CPUs that it is really given.
fn describe_to_testbed(exercise: Exercise) -> std::io::Result<()> {
    let (file, name, description) = match exercise {
        Exercise::Compute => ("trace", "selftest_compute", "1000000000000 2"),
        Exercise::Chase { .. } => ("profile", "selftest_chase", "0.25,10,1000 1,1,100"),
    };
    fs::write(format!("{TESTBED}/{file}"), format!("{name} {description}"))?;
    fs::write(format!("{TESTBED}/bind"), name)
}
