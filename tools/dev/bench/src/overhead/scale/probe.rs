// SPDX-License-Identifier: GPL-2.0

//! Reads the run time of Corral's threads, and the kernel's memory, between two decisions.

use crate::plugin::Plugin;
use anyhow::{ensure, Context, Result};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Not a divisor of the period, so that looks do not keep falling into decisions.
const POLL: Duration = Duration::from_millis(37);
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Probe<'a> {
    plugin: &'a Plugin,
    pid: u32,
}

pub struct Reading {
    pub decisions: u64,
    pub run_times: RunTimes,
}

/// The run time, by pid, of the kernel threads that can work for Corral: its own, and all kworkers.
pub struct RunTimes(BTreeMap<u32, u64>);

impl RunTimes {
    pub fn read() -> Result<Self> {
        let threads = kernel_threads()?.into_iter();
        let workers =
            threads.filter(|(_, name)| name.starts_with("corral") || name.starts_with("kworker"));
        // An idle kworker may end at any time.
        let run_times = workers.filter_map(|(pid, _)| Some((pid, run_time(pid).ok()?)));
        Ok(Self(run_times.collect()))
    }

    pub fn since(&self, earlier: &Self) -> u64 {
        let gain = |(pid, ns): (_, &u64)| ns.saturating_sub(*earlier.0.get(pid).unwrap_or(&0));
        self.0.iter().map(gain).sum()
    }
}

pub fn thread_cpu_ns() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for the write, and every Linux has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn kernel_threads() -> Result<Vec<(u32, String)>> {
    let named = |pid: &str| Some((pid.parse().ok()?, read(&format!("/proc/{pid}/comm")).ok()?));
    let children = read("/proc/2/task/2/children")?;
    Ok(children.split_whitespace().filter_map(named).collect())
}

fn run_time(pid: u32) -> Result<u64> {
    first_number(Some(&read(&format!("/proc/{pid}/schedstat"))?))
        .context("schedstat has no run time")
}

fn read(path: &str) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {path}"))
}

fn first_number(text: Option<&str>) -> Option<u64> {
    text?.split_whitespace().next()?.parse().ok()
}

/// Unreclaimable slab, vmalloc and per-CPU memory.
pub fn kernel_bytes() -> Result<u64> {
    // Otherwise each CPU keeps its latest changes to itself.
    fs::write("/proc/sys/vm/stat_refresh", "1").context("cannot refresh the memory statistics")?;
    let text = read("/proc/meminfo")?;
    let kilobytes = ["SUnreclaim:", "VmallocUsed:", "Percpu:"].map(|key| {
        let value = first_number(text.split_once(key).map(|(_, rest)| rest));
        value.with_context(|| format!("/proc/meminfo has no {key}"))
    });
    Ok(kilobytes.into_iter().sum::<Result<u64>>()? * 1024)
}

impl<'a> Probe<'a> {
    /// Finds the thread of an active `plugin`.
    pub fn new(plugin: &'a Plugin) -> Result<Self> {
        let name = format!("corral/{}\n", plugin.name());
        let thread = kernel_threads()?
            .into_iter()
            .rfind(|(_, comm)| *comm == name);
        let (pid, _) = thread.with_context(|| format!("{} has no thread", plugin.name()))?;
        Ok(Self { plugin, pid })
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
        Ok(self.plugin.statistic("decisions")?.parse()?)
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
        let stat = read(&format!("/proc/{}/stat", self.pid))?;
        let run_time = run_time(self.pid)?;
        // Within a decision it would be running, or waiting for a lock in state D.
        Ok((stat.contains(") S ") || stat.contains(") I ")).then_some(run_time))
    }
}
