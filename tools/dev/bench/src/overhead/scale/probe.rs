// SPDX-License-Identifier: GPL-2.0

//! Reads the run time of Corral's threads, and the kernel's memory, between two decisions.

use crate::plugin::Plugin;
use crate::system::{kernel_threads, run_time_ns};
use anyhow::{ensure, Context, Result};
use corral_control::sysfs;
use procfs::{process::Process, Current, Meminfo};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Not a divisor of the period, so that looks do not keep falling into decisions.
const POLL: Duration = Duration::from_millis(37);
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Probe<'a> {
    plugin: &'a Plugin,
    pid: i32,
}

pub struct Reading {
    pub decisions: u64,
    pub run_times: RunTimes,
}

/// The run time, by pid, of the kernel threads that can work for Corral: its own, and all kworkers.
pub struct RunTimes(BTreeMap<i32, u64>);

impl RunTimes {
    pub fn read() -> Result<Self> {
        let threads = kernel_threads()?.into_iter();
        let workers =
            threads.filter(|(_, name)| name.starts_with("corral") || name.starts_with("kworker"));
        // An idle kworker may end at any time.
        let run_times = workers.filter_map(|(pid, _)| Some((pid, run_time_ns(pid).ok()?)));
        Ok(Self(run_times.collect()))
    }

    pub fn since(&self, earlier: &Self) -> u64 {
        let gain = |(pid, ns): (_, &u64)| ns.saturating_sub(*earlier.0.get(pid).unwrap_or(&0));
        self.0.iter().map(gain).sum()
    }
}

/// Unreclaimable slab, vmalloc and per-CPU memory.
pub fn kernel_bytes() -> Result<u64> {
    // Otherwise each CPU keeps its latest changes to itself.
    fs::write("/proc/sys/vm/stat_refresh", "1").context("cannot refresh the memory statistics")?;
    let memory = Meminfo::current()?;
    let slab = memory.s_unreclaim.context("meminfo has no SUnreclaim")?;
    Ok(slab + memory.vmalloc_used + memory.per_cpu.context("meminfo has no Percpu")?)
}

impl<'a> Probe<'a> {
    /// Returns once `plugin` alone is active, and has decided.
    pub fn activate(plugin: &'a Plugin) -> Result<Self> {
        let before: u64 = plugin.statistic("decisions")?;
        sysfs::write("plugin", plugin.name)?;
        let pid = plugin.thread()?;
        let probe = Self { plugin, pid };
        probe.after(before + 1).map(|_| probe)
    }

    /// The first reading at which the plugin has made at least that many `decisions`.
    pub fn after(&self, decisions: u64) -> Result<Reading> {
        let start = Instant::now();
        loop {
            if self.decisions()? >= decisions {
                if let Some(reading) = self.try_read()? {
                    return Ok(reading);
                }
            }
            self.plugin.ensure_running()?;
            ensure!(start.elapsed() < TIMEOUT, "the plugin does not decide");
            thread::sleep(POLL);
        }
    }

    pub fn decisions(&self) -> Result<u64> {
        self.plugin.statistic("decisions")
    }

    /// There is none unless the thread sleeps throughout.
    fn try_read(&self) -> Result<Option<Reading>> {
        let Some(before) = self.run_time_at_rest()? else {
            return Ok(None);
        };
        let reading = Reading {
            decisions: self.decisions()?,
            run_times: RunTimes::read()?,
        };
        Ok((self.run_time_at_rest()? == Some(before)).then_some(reading))
    }

    fn run_time_at_rest(&self) -> Result<Option<u64>> {
        let state = Process::new(self.pid)?.stat()?.state;
        let run_time = run_time_ns(self.pid)?;
        // Within a decision it would be running, or waiting for a lock in state D.
        Ok(matches!(state, 'S' | 'I').then_some(run_time))
    }
}
