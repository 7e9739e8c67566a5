// SPDX-License-Identifier: GPL-2.0

//! Runs the workload under one variant, from a kernel with nothing loaded and back to that.

use crate::plugin::Plugin;
use crate::system::{self, KillOnDrop};
use anyhow::{bail, ensure, Context, Result};
use std::fs;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

/// A fifth of a second: 50 ticks, and 4 periods of `elastic`.
const ROUND_TRIPS: u32 = 12_500;
/// A whole period of `dc`, in which it also samples the pair.
const ROUND_TRIPS_UNDER_DC: u32 = 55_000;
const FORKS: u32 = 200;
/// For the work that loading and unloading defer. An idle guest skips this time.
const SETTLING: Duration = Duration::from_secs(3);
const SCX_STATE: &str = "/sys/kernel/sched_ext/state";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Variant {
    Stock,
    Idle,
    Unmanaged,
    Managed,
    ScxSimple,
    Testbed,
    UnmanagedCounters,
    ManagedCounters,
}

#[derive(serde::Serialize)]
pub struct Cost {
    pub round_trip_instructions: f64,
    pub fork_exit_instructions: f64,
}

impl crate::trials::Outcome for Cost {}

impl Variant {
    pub fn measure(self) -> Result<Cost> {
        system::ensure_stock()?;
        let alone = || Exchange::start(ROUND_TRIPS)?.finish();
        match self {
            Self::Stock => alone(),
            Self::Idle => with_modules(&["corral"], alone),
            Self::Unmanaged => under("elastic", unmanaged),
            Self::Managed => under("elastic", |_| Exchange::attached(ROUND_TRIPS)?.finish()),
            Self::ScxSimple => under_scx_simple(alone),
            Self::Testbed => on_testbed(alone),
            Self::UnmanagedCounters => on_testbed(|| under("dc", unmanaged)),
            Self::ManagedCounters => on_testbed(|| under("dc", sampled)),
        }
    }
}

/// The workload, which waits until its input is closed.
struct Exchange(KillOnDrop);

impl Exchange {
    fn start(round_trips: u32) -> Result<Self> {
        let mut command = Command::new("bench-exchange");
        command.args([round_trips, FORKS].map(|count| count.to_string()));
        system::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped())).map(Self)
    }

    fn attached(round_trips: u32) -> Result<Self> {
        let Self(process) = Self::start(round_trips)?;
        system::write("attach", &process.0.id().to_string())?;
        let managed = system::read("managed")?;
        ensure!(managed == "1", "{managed} threads are managed, not one");
        Ok(Self(process))
    }

    fn finish(self) -> Result<Cost> {
        let Self(mut process) = self;
        sleep(SETTLING);
        let (output, status) = (process.0.stdout.take(), process.0.wait()?);
        ensure!(status.success(), "bench-exchange: {status}");
        let output = std::io::read_to_string(output.context("bench-exchange has no output")?)?;
        let Some((round_trip, fork_exit)) = output.trim().split_once(' ') else {
            bail!("bench-exchange printed {output:?}");
        };
        Ok(Cost {
            round_trip_instructions: round_trip.parse()?,
            fork_exit_instructions: fork_exit.parse()?,
        })
    }
}

/// Another process is attached, so that every hook is in place.
fn unmanaged(_: &Plugin) -> Result<Cost> {
    let _bystander = Exchange::attached(ROUND_TRIPS)?;
    Exchange::start(ROUND_TRIPS)?.finish()
}

/// `dc` can finish a sampling of the pair only with samples of its counters.
fn sampled(dc: &Plugin) -> Result<Cost> {
    let cost = Exchange::attached(ROUND_TRIPS_UNDER_DC)?.finish()?;
    let samplings: u64 = dc.statistic("samplings")?;
    ensure!(samplings > 0, "dc has sampled nothing");
    Ok(cost)
}

/// Loads the first of `modules`, which brings the others with it.
fn with_modules(modules: &[&str], work: impl FnOnce() -> Result<Cost>) -> Result<Cost> {
    system::modprobe(modules[0])?;
    let cost = work()?;
    system::rmmod(modules)?;
    Ok(cost)
}

fn on_testbed(work: impl FnOnce() -> Result<Cost>) -> Result<Cost> {
    with_modules(&["corral_testbed", "corral"], work)
}

fn under(name: &'static str, work: impl FnOnce(&Plugin) -> Result<Cost>) -> Result<Cost> {
    let plugin = Plugin::load(name)?;
    let cost = work(&plugin)?;
    plugin.ensure_running()?;
    system::run(&["modprobe", "--remove", &format!("corral_{name}")])?;
    Ok(cost)
}

fn under_scx_simple(work: impl FnOnce() -> Result<Cost>) -> Result<Cost> {
    let is = |state| anyhow::Ok(fs::read_to_string(SCX_STATE)?.trim() == state);
    let await_state = |state| {
        for _ in 0..100 {
            if is(state)? {
                return Ok(());
            }
            sleep(SETTLING / 10);
        }
        bail!("sched_ext did not become {state}")
    };
    let scheduler = system::spawn(Command::new("bench-scx-simple").stdout(Stdio::null()))?;
    await_state("enabled")?;
    let cost = work()?;
    ensure!(is("enabled")?, "scx_simple has stopped");
    drop(scheduler);
    await_state("disabled").map(|()| cost)
}
