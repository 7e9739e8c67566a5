// SPDX-License-Identifier: GPL-2.0

//! Runs a microbenchmark on one CPU, and tells how fast it went.

use super::{microbenchmark::Microbenchmark, Hardware};
use crate::sysfs;
use anyhow::{anyhow, Context, Result};
use corral::CpuSet;
use corral_algorithms::speedup::COUNTING;
use corral_control::Interruption;
use corral_policy::PerfEvent::{Cycles, Instructions};
use rustix::thread::{sched_setaffinity, CpuSet as Affinity};
use std::{fs, thread};

const TESTBED: &str = "/sys/kernel/corral_testbed";

pub(super) struct Runner {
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
    pub(super) fn of_windows(windows: &str) -> Self {
        const RUN_TIME: usize = 5;
        // Small cores count the first of the events of big ones.
        let index = |event| COUNTING.big.iter().position(|big| *big == event);
        let column = |event| Some(RUN_TIME + 1 + index(event)?);
        let columns = [Some(RUN_TIME), column(Instructions), column(Cycles)];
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

impl Runner {
    pub(super) fn new(hardware: Hardware, interruption: Interruption) -> Result<Self> {
        let device = sysfs::open_device()?.context("Corral is not loaded")?;
        let own = device.own_affinity(0)?;
        let (usable, big): (CpuSet, CpuSet) = (sysfs::read("cpus")?, sysfs::read("big_cpus")?);
        // The recorder takes slow cores for small ones only where there are no others.
        let slow = sysfs::read::<String>("slow_cpus")?;
        let slow: CpuSet = slow.parse().unwrap_or_default();
        let allowed = usable.intersection(&own);
        let (big, mut small): (Vec<_>, Vec<_>) = allowed.iter().partition(|&cpu| big.contains(cpu));
        small.sort_by_key(|&cpu| !slow.contains(cpu));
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
        let cpu = self.cpus.iter().find_map(|cpus| cpus.last().copied());
        cpu.context("this process may use none of the CPUs in `cpus`")
    }

    /// The steps per second of `benchmark` on `cpu`, by the clock.
    pub(super) fn time(&self, benchmark: Microbenchmark, cpu: u32) -> Result<f64> {
        let run = || {
            let mut affinity = Affinity::new();
            affinity.set(cpu as usize);
            sched_setaffinity(None, &affinity)
                .with_context(|| format!("cannot move to CPU {cpu}"))?;
            if self.hardware.is_modelled() {
                describe_to_testbed(benchmark).context("the testbed refused the loop")?;
            }
            benchmark.run(&self.interruption)
        };
        thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, run)?;
            thread.join().map_err(|_| anyhow!("the loop panicked"))?
        })
    }
}

/// The testbed does not see what a thread executes, so the thread says what kind of loop it is.
/// What the loop then gets still depends on the masks and the CPUs that it is really given.
fn describe_to_testbed(benchmark: Microbenchmark) -> std::io::Result<()> {
    let (file, name, description) = match benchmark {
        Microbenchmark::Compute => ("trace", "selftest_compute", "1000000000000 2"),
        Microbenchmark::Chase { .. } => ("profile", "selftest_chase", "0.25,10,1000 1,1,100"),
    };
    fs::write(format!("{TESTBED}/{file}"), format!("{name} {description}"))?;
    fs::write(format!("{TESTBED}/bind"), name)
}
