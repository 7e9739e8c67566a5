// SPDX-License-Identifier: GPL-2.0

//! The self-tests of the cores: their counters, their types, and the affinity of a confined task.

use super::{
    microbenchmark::{
        Loop,
        Microbenchmark::{Chain, Compute},
        CHAIN_OPERATIONS,
    },
    runner::{prepare, Runner},
    verdict::{self, SEND_THE_REPORT},
};
use crate::{
    doctor::{Figure, Finding, Status},
    instrument::Instrument,
    sysfs,
};
use anyhow::{Context, Result};
use corral::{CpuSet, Page};
use corral_algorithms::speedup::{COUNTING, DEFAULT_FACTOR};
use corral_control::{PluginSpec, Transaction};
use corral_plugins::recorder::CORE_TYPES;
use corral_policy::{
    Fixed,
    PerfEvent::{self, CacheMisses, Cycles, Instructions},
};
use procfs::process::Process;
use rustix::thread::sched_getaffinity;
use std::{thread, time::Duration};

const POLLS: u32 = 500;
const POLL_PAUSE: Duration = Duration::from_millis(20);
/// `hsp` has an estimate after a few samples, but the table may take a moment to be filled.
const DIRECTOR_POLLS: u32 = 150;
const NEEDS_TWO: &str = "it needs two CPUs that are in `cpus`";

/// Events for each second that a loop ran. One that was not counted is NaN.
#[derive(Clone, Copy)]
pub(super) struct Counts {
    pub(super) instructions: f64,
    pub(super) cycles: f64,
    pub(super) misses: f64,
}

impl Counts {
    pub(super) fn ipc(&self) -> f64 {
        self.instructions / self.cycles
    }

    /// Takes each event from those of the recorder's `windows` in which it was counted.
    pub(super) fn of_windows(windows: &str) -> Self {
        const RUN_TIME: usize = 5;
        let rate = |event: PerfEvent| {
            // Small cores count the first of the events of big ones.
            let index = COUNTING.big.iter().position(|big| *big == event);
            let counted = windows.lines().filter_map(|line| {
                let column = |column| line.split(' ').nth(column)?.parse::<f64>().ok();
                column(RUN_TIME + 1 + index?).zip(column(RUN_TIME))
            });
            let (count, ns) = counted.fold((0.0, 0.0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
            count / ns * 1e9
        };
        Self {
            instructions: rate(Instructions),
            cycles: rate(Cycles),
            misses: rate(CacheMisses),
        }
    }
}

/// A big and a small CPU, or two that [`record`] declares to be so.
fn two_cpus(runner: &Runner) -> Option<[u32; 2]> {
    runner.big_and_small().or(runner.any_two())
}

/// Runs a loop on each of [`two_cpus`], or on the first, and returns its counts and its speed.
fn record<const N: usize>(runner: &mut Runner, mut loops: [Loop; N]) -> Result<Vec<(Counts, f64)>> {
    // The recorder needs nothing but counters and two types of core, and types can be declared.
    let mut changes = Transaction::default();
    if let (None, Some([first, _])) = (runner.big_and_small(), two_cpus(runner)) {
        changes.set("big_cpus", &first.to_string())?;
    }
    runner.changes.load("recorder")?;
    let recorder = Instrument::activate("recorder")?;
    let record = |(work, core_type)| {
        recorder.set("core_type", core_type)?;
        let speed = runner.time(work)?;
        recorder.await_decision()?;
        let windows: String = recorder.statistic("windows")?;
        Ok((Counts::of_windows(&windows), speed))
    };
    loops.iter_mut().zip(CORE_TYPES).map(record).collect()
}

pub(super) fn counters(runner: &mut Runner) -> Result<Finding> {
    let Some(cpus) = two_cpus(runner) else {
        return Ok(Status::Skipped.with(NEEDS_TWO));
    };
    let recorded = record(runner, cpus.map(|cpu| Loop::new(Compute, Some(cpu), 0)))?;
    let counts = recorded.into_iter().map(|(counts, _)| counts);
    runner.recorded = cpus.into_iter().zip(counts).collect();
    Ok(verdict::counters(&runner.recorded))
}

/// Compares the counters with work whose cycles and instructions are known, and timed by the clock.
pub(super) fn cycles(runner: &mut Runner) -> Result<Finding> {
    let Some([cpu, _]) = two_cpus(runner) else {
        return Ok(Status::Skipped.with(NEEDS_TWO));
    };
    let (counts, speed) = record(runner, [prepare(Chain, cpu, 0)?])?[0];
    let operations = speed * CHAIN_OPERATIONS;
    let figures = [
        ("cycles", counts.cycles),
        ("instructions", counts.instructions),
    ];
    let figures = figures.map(|(events, rate)| {
        let what = format!("{events} for each dependent operation");
        Figure::new(what, rate / operations).near(1.0, 0.2)
    });
    Ok(verdict::judge(figures, SEND_THE_REPORT))
}

/// Plugins take a miss for a line from memory, whether or not a prefetcher asked for it.
pub(super) fn misses(runner: &mut Runner) -> Result<Finding> {
    let Some([cpu, _]) = two_cpus(runner) else {
        return Ok(Status::Skipped.with(NEEDS_TWO));
    };
    let stream = runner.prepare_stream(cpu)?;
    let (counts, lines) = record(runner, [stream])?[0];
    let figure = Figure::new("misses for each line of a stream", counts.misses / lines);
    Ok(verdict::judge([figure.near(1.0, 0.3)], SEND_THE_REPORT))
}

pub(super) fn big_cores(runner: &mut Runner) -> Result<Finding> {
    let Some([big, small]) = runner.big_and_small() else {
        return Ok(Status::Skipped.with("the CPUs in `cpus` are of one type; see `big_cpus`"));
    };
    let factor = if runner.follows_profiles {
        let [(_, on_big), (_, on_small)] = &runner.recorded[..] else {
            return Ok(Status::Skipped.with("modelled cores can be judged only by their counters"));
        };
        on_big.ipc() / on_small.ipc()
    } else {
        let speed_on = |cpu| runner.time(&mut prepare(Compute, cpu, 0)?);
        speed_on(big)? / speed_on(small)?
    };
    let compared = format!("on big CPU {big} as on small CPU {small}");
    let cure =
        "see that big_cpus names the faster cores, and that no frequency limit holds them back";
    Ok(verdict::speedup("arithmetic", factor, &compared, cure))
}

/// Has `hsp` estimate a loop's speedup, which takes a running table and a valid class.
pub(super) fn thread_director(runner: &mut Runner) -> Result<Finding> {
    if runner.big_and_small().is_none() {
        return Ok(Status::Skipped.with("the CPUs in `cpus` are of one type"));
    }
    let mut changes = Transaction::default();
    changes.switch(&[PluginSpec::new("hsp")?
        .with("estimator", "td")?
        .with_defaults()])?;
    let device = sysfs::open_device()?.context("Corral is not loaded")?;
    device.attach()?;
    let statistic = |name| sysfs::read::<String>(&format!("plugins/hsp/stats/{name}"));
    let factor = runner.while_running([&mut Loop::new(Compute, None, 0)], |meter| {
        for _ in 0..DIRECTOR_POLLS {
            meter.speed_over(POLL_PAUSE)?;
            let own = Process::myself()?.tasks()?.flatten();
            let own = Vec::from_iter(own.map(|task| task.tid.to_string()));
            let factor = estimated_factor(&statistic("threads")?, &own);
            if factor.is_some() && statistic("estimator")? == "td" {
                return Ok(factor);
            }
        }
        Ok(None)
    })?;
    let figure = Figure::new(
        "speedup of arithmetic by the table",
        factor.unwrap_or(f64::NAN),
    );
    let mut finding = verdict::judge([figure.between(1.0, 5.0)], SEND_THE_REPORT);
    let feature: String = sysfs::read("features/thread_director")?;
    finding.detail += &format!("; the feature is {feature}");
    Ok(finding)
}

/// The factor of one of the `own` threads in hsp's report of `threads`. A thread that has no
/// estimate yet shows the default one.
fn estimated_factor(threads: &str, own: &[String]) -> Option<f64> {
    let default = f64::from((DEFAULT_FACTOR * Fixed::whole(100)).round()) / 100.0;
    threads.lines().find_map(|line| {
        let mut words = line.split(' ');
        let (tid, factor) = (words.next()?, words.nth(1)?.parse().ok()?);
        (own.iter().any(|own| own == tid) && factor != default).then_some(factor)
    })
}

/// Tries whether a confined task still reads its own affinity.
///
/// That depends on a hook in a system call. The module cannot make the call to test the hook, and
/// a kernel may have inlined the function.
pub(super) fn own_affinity(runner: &mut Runner) -> Result<Finding> {
    if runner.any_two().is_none() {
        return Ok(Status::Skipped.with(NEEDS_TWO));
    }
    let (own, unconfined) = (sched_getaffinity(None)?, effective_cpus()?);
    let mut changes = Transaction::default();
    let elastic = PluginSpec::new("elastic")?.with("max_threads", "1")?;
    changes.switch(&[elastic.with_defaults()])?;
    let page = Page::open(1)?;
    page.set_malleable(true);
    page.device().attach()?;
    for _ in 0..POLLS {
        let cpus = effective_cpus()?;
        if cpus == unconfined {
            thread::sleep(POLL_PAUSE);
        } else if sched_getaffinity(None)? == own {
            let detail = format!("a task that was kept on CPU {cpus} still read {unconfined}");
            return Ok(Status::Ok.with(detail));
        } else {
            let detail = "this kernel hides sched_getaffinity from ftrace, so programs can adopt \
                          Corral's masks";
            let cure = "use a kernel built without LTO";
            return Ok(Status::Failed.with(detail).cure(cure));
        }
    }
    Ok(Status::Skipped.with("this process was not confined; an exclusion may cover it"))
}

/// The CPUs on which Linux may run the main thread, which is the caller, now.
fn effective_cpus() -> Result<CpuSet> {
    let ranges = Process::myself()?.status()?.cpus_allowed_list;
    let ranges = ranges.context("Linux does not show a thread's CPUs")?;
    let cpus = ranges.into_iter().flat_map(|(first, last)| first..=last);
    Ok(cpus.collect())
}
