// SPDX-License-Identifier: GPL-2.0

//! Runs the workload under one variant, from a kernel with nothing loaded and back to that.

use crate::plugin::{self, Echo, Plugin};
use anyhow::{bail, ensure, Context, Result};
use std::fs;
use std::process::{Child, Command, Stdio};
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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Variant {
    Stock,
    Idle,
    Unmanaged,
    Managed,
    ScxSimple,
    Testbed,
    UnmanagedCounters,
    ManagedCounters,
}

/// In instructions.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub(super) round_trip: f64,
    pub(super) fork_exit: f64,
}

impl Variant {
    pub(super) const ALL: [Self; 8] = [
        Self::Stock,
        Self::Idle,
        Self::Unmanaged,
        Self::Managed,
        Self::ScxSimple,
        Self::Testbed,
        Self::UnmanagedCounters,
        Self::ManagedCounters,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Stock => "stock",
            Self::Idle => "idle",
            Self::Unmanaged => "unmanaged",
            Self::Managed => "managed",
            Self::ScxSimple => "scx_simple",
            Self::Testbed => "testbed",
            Self::UnmanagedCounters => "unmanaged_counters",
            Self::ManagedCounters => "managed_counters",
        }
    }

    pub(super) fn measure(self) -> Result<Cost> {
        plugin::ensure_absent()?;
        let alone = || Process::start(ROUND_TRIPS)?.finish();
        match self {
            Self::Stock => alone(),
            Self::Idle => with_modules(&["corral"], alone),
            Self::Unmanaged => under("elastic", unmanaged),
            Self::Managed => under("elastic", |_| Process::attached(ROUND_TRIPS)?.finish()),
            Self::ScxSimple => under_scx_simple(alone),
            Self::Testbed => on_testbed(alone),
            Self::UnmanagedCounters => on_testbed(|| under("dc", unmanaged)),
            Self::ManagedCounters => on_testbed(|| under("dc", sampled)),
        }
    }
}

/// A process that is killed when this is dropped.
struct Process(Child);

impl Process {
    /// It waits for [`Self::finish`].
    fn start(round_trips: u32) -> Result<Self> {
        let mut command = Command::new("bench-exchange");
        command.args([round_trips, FORKS].map(|it| it.to_string()));
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        child.map(Self).context("cannot run bench-exchange")
    }

    fn attached(round_trips: u32) -> Result<Self> {
        let workload = Self::start(round_trips)?;
        Echo::Off.write("attach", &workload.0.id().to_string())?;
        let managed = Echo::Off.read("managed")?;
        ensure!(managed == "1", "{managed} threads are managed, not one");
        Ok(workload)
    }

    fn finish(mut self) -> Result<Cost> {
        sleep(SETTLING);
        let (output, status) = (self.0.stdout.take(), self.0.wait()?);
        ensure!(status.success(), "bench-exchange: {status}");
        let output = std::io::read_to_string(output.context("bench-exchange has no output")?)?;
        let Some((round_trip, fork_exit)) = output.trim().split_once(' ') else {
            bail!("bench-exchange printed {output:?}");
        };
        Ok(Cost {
            round_trip: round_trip.parse()?,
            fork_exit: fork_exit.parse()?,
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Another process is attached, so that every hook is in place.
fn unmanaged(_: &Plugin) -> Result<Cost> {
    let _bystander = Process::attached(ROUND_TRIPS)?;
    Process::start(ROUND_TRIPS)?.finish()
}

/// `dc` can finish a sampling of the pair only with samples of its counters.
fn sampled(dc: &Plugin) -> Result<Cost> {
    let cost = Process::attached(ROUND_TRIPS_UNDER_DC)?.finish()?;
    ensure!(dc.statistic("samplings")? != "0", "dc has sampled nothing");
    Ok(cost)
}

/// Loads the first of `modules`, which brings the others with it.
fn with_modules(modules: &[&str], work: impl FnOnce() -> Result<Cost>) -> Result<Cost> {
    Echo::Off.run(&["modprobe", modules[0]])?;
    let cost = work()?;
    Echo::Off.run(&[&["rmmod"], modules].concat())?;
    Ok(cost)
}

fn on_testbed(work: impl FnOnce() -> Result<Cost>) -> Result<Cost> {
    with_modules(&["corral_testbed", "corral"], work)
}

fn under(name: &'static str, work: impl FnOnce(&Plugin) -> Result<Cost>) -> Result<Cost> {
    let plugin = Plugin::load(name, Echo::Off)?;
    let cost = work(&plugin)?;
    plugin.ensure_running()?;
    Echo::Off.run(&["modprobe", "--remove", &format!("corral_{name}")])?;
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
    let scheduler = Command::new("bench-scx-simple")
        .stdout(Stdio::null())
        .spawn();
    let scheduler = Process(scheduler.context("cannot run scx_simple")?);
    await_state("enabled")?;
    let cost = work()?;
    ensure!(is("enabled")?, "scx_simple has stopped");
    drop(scheduler);
    await_state("disabled").map(|()| cost)
}
