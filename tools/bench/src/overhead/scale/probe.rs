// SPDX-License-Identifier: GPL-2.0

//! Looks at a plugin's kernel thread, and at the kernel's memory, between two decisions.

use crate::plugin::Plugin;
use anyhow::{ensure, Context, Result};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Not a divisor of the period, so that looks do not keep falling into decisions.
const POLL: Duration = Duration::from_millis(37);
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Probe<'a> {
    plugin: &'a Plugin,
    pid: u32,
}

#[derive(Clone, Copy)]
pub struct Reading {
    pub decisions: u64,
    /// The run time of the thread.
    pub instructions: u64,
    /// Unreclaimable slab, vmalloc and per-CPU memory.
    pub bytes: u64,
}

fn read(path: &str) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {path}"))
}

fn first_number(text: Option<&str>) -> Option<u64> {
    text?.split_whitespace().next()?.parse().ok()
}

fn kernel_bytes() -> Result<u64> {
    // Otherwise each CPU keeps its latest changes to itself.
    fs::write("/proc/sys/vm/stat_refresh", "1").context("cannot refresh the memory statistics")?;
    let text = read("/proc/meminfo")?;
    let kilobytes = ["SUnreclaim:", "VmallocUsed:", "Percpu:"].map(|key| {
        let value = first_number(text.split_once(key).map(|it| it.1));
        value.with_context(|| format!("/proc/meminfo has no {key}"))
    });
    Ok(kilobytes.into_iter().sum::<Result<u64>>()? * 1024)
}

impl<'a> Probe<'a> {
    /// Finds the thread of an active `plugin`.
    pub fn new(plugin: &'a Plugin) -> Result<Self> {
        let name = format!("corral/{}\n", plugin.name());
        let kernel_threads = read("/proc/2/task/2/children")?;
        let pid = (kernel_threads.split_whitespace().rev())
            .find(|pid| read(&format!("/proc/{pid}/comm")).is_ok_and(|it| it == name));
        let pid = pid.with_context(|| format!("{} has no thread", plugin.name()))?;
        Ok(Self {
            plugin,
            pid: pid.parse()?,
        })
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
            ensure!(start.elapsed() < PATIENCE, "the plugin does not decide");
            thread::sleep(POLL);
        }
    }

    pub fn decisions(&self) -> Result<u64> {
        Ok(self.plugin.statistic("decisions")?.parse()?)
    }

    /// There is none unless the thread sleeps throughout.
    fn try_read(&self) -> Result<Option<Reading>> {
        let Some(instructions) = self.run_time_at_rest()? else {
            return Ok(None);
        };
        let reading = Reading {
            decisions: self.decisions()?,
            instructions,
            bytes: kernel_bytes()?,
        };
        Ok((self.run_time_at_rest()? == Some(instructions)).then_some(reading))
    }

    fn run_time_at_rest(&self) -> Result<Option<u64>> {
        let stat = read(&format!("/proc/{}/stat", self.pid))?;
        let run_time = first_number(Some(&read(&format!("/proc/{}/schedstat", self.pid))?));
        let run_time = run_time.context("schedstat has no run time")?;
        // Within a decision it would be running, or waiting for a lock in state D.
        Ok((stat.contains(") S ") || stat.contains(") I ")).then_some(run_time))
    }
}
