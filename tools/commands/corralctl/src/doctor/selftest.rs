// SPDX-License-Identifier: GPL-2.0

//! `doctor --selftest`: tries whether the hardware does what the plugins rely on.

mod microbenchmark;
mod runner;
mod verdict;

use super::{hardware::last_cache, Check, Finding, Hardware, Status, System};
use crate::{failure::require_root, instrument::Instrument};
use anyhow::{ensure, Context, Result};
use corral::{CpuSet, Page};
use corral_control::{Interruption, PluginSpec, Transaction};
use corral_harness::lock::Lock;
use corral_plugins::recorder::CORE_TYPES;
use microbenchmark::Microbenchmark::{Chase, Compute};
use procfs::process::Process;
use runner::{Counts, Runner};
use rustix::thread::sched_getaffinity;
use serde::Serialize;
use std::{thread, time::Duration};

/// Assumed where Linux does not give the size of the cache.
const USUAL_CACHE_KB: usize = 16 << 10;
const MAX_BYTES: usize = 256 << 20;
const POLLS: u32 = 500;
const POLL_PAUSE: Duration = Duration::from_millis(20);

#[derive(Serialize)]
pub(super) struct Selftest {
    /// `measured`, `modelled`, or `none` if the self-test could not start.
    pub(super) evidence: &'static str,
    pub(super) checks: Vec<Check>,
}

type Test = fn(&mut Runner) -> Result<Finding>;

/// Each test with its name and the features that it needs.
const TESTS: [(&str, &[&str], Test); 4] = [
    ("counters", &["counters"], counters),
    ("cache_mask", &["cache_allocation", "counters"], cache_mask),
    ("big_cores", &[], big_cores),
    ("own_affinity", &[], own_affinity),
];

pub(super) fn run() -> Result<Selftest> {
    require_root("run the self-test, which stops the plugins for a while")?;
    let _lock = Lock::for_measurement("doctor --selftest")?;
    let interruption = Interruption::catch()?;
    let mut changes = Transaction::default();
    let prepared = changes.load_core().and_then(|()| {
        changes.activate(&[])?;
        Runner::new(Hardware::of_this_machine(), interruption.clone())
    });
    let mut runner = match prepared {
        Ok(runner) => runner,
        Err(error) => {
            let finding = Status::Failed.with(format!("it cannot start: {error:#}"));
            let check = Check::new("selftest", finding.cure("see to the checks above"));
            let (evidence, checks) = ("none", vec![check]);
            return Ok(Selftest { evidence, checks });
        }
    };

    let mut checks = Vec::new();
    for (name, features, test) in TESTS.into_iter().take_while(|_| !interruption.has_come()) {
        let skipped = features.iter().find_map(|feature| {
            let reason = runner.hardware.unavailable_reason(feature)?;
            Some(Status::Skipped.with(format!("no {feature}: {reason}")))
        });
        let finding = skipped.map_or_else(|| test(&mut runner), Ok);
        let failed = |error| Status::Failed.with(format!("it could not run: {error:#}"));
        checks.push(Check::new(name, finding.unwrap_or_else(failed)));
    }
    changes.roll_back()?;
    ensure!(
        !interruption.has_come(),
        "interrupted; everything is as it was"
    );
    let is_modelled = runner.hardware.is_modelled();
    let evidence = if is_modelled { "modelled" } else { "measured" };
    Ok(Selftest { evidence, checks })
}

fn counters(runner: &mut Runner) -> Result<Finding> {
    let Some([first, second]) = runner.big_and_small().or(runner.any_two()) else {
        return Ok(Status::Skipped.with("it needs two CPUs that are in `cpus`"));
    };
    // The recorder needs nothing but counters and two types of core, and types can be declared.
    let mut changes = Transaction::default();
    if runner.big_and_small().is_none() {
        changes.set("big_cpus", &first.to_string())?;
    }
    let recorder = Instrument::activate("recorder")?;
    for (cpu, core_type) in [first, second].into_iter().zip(CORE_TYPES) {
        recorder.set("core_type", core_type)?;
        runner.time(Compute, cpu)?;
        recorder.await_decision()?;
        let windows: String = recorder.statistic("windows")?;
        runner.recorded.push((cpu, Counts::of_windows(&windows)));
    }
    Ok(verdict::counters(&runner.recorded))
}

fn cache_mask(runner: &mut Runner) -> Result<Finding> {
    let cpu = runner.fastest()?;
    let size = last_cache(&System("/".into()), &format!("cpu{cpu}"), "size");
    let cache_kb = size.and_then(|size| size.strip_suffix('K')?.parse().ok());
    // Half of the cache fits in all ways with room to spare, and not in one.
    let bytes = (cache_kb.unwrap_or(USUAL_CACHE_KB) << 9).min(MAX_BYTES);

    let profiler = Instrument::activate("profiler")?;
    let ways: u32 = profiler.statistic("cache_ways")?;
    if ways < 2 {
        return Ok(Status::Skipped.with("the cache has only one way"));
    }
    let speed_with = |ways: u32| -> Result<f64> {
        profiler.set("ways", ways)?;
        let speed = runner.time(Chase { bytes }, cpu)?;
        if !runner.hardware.is_modelled() {
            return Ok(speed);
        }
        // A modelled cache shows only in the counters, and not on the clock.
        profiler.await_decision()?;
        Ok(profiler.statistic::<f64>("instructions")? / profiler.statistic::<f64>("cycles")?)
    };
    // The narrow mask goes first: it would not evict what a wide one had left in other ways.
    let (narrow, wide) = (speed_with(1)?, speed_with(ways)?);
    let (what, compared) = ("a cache-bound loop", format!("with {ways} ways as with 1"));
    let cure = "if masks have no effect (see events/altered_masks), use neither lfoc, dc nor fair";
    Ok(verdict::speedup(what, wide / narrow, &compared, cure))
}

fn big_cores(runner: &mut Runner) -> Result<Finding> {
    let Some([big, small]) = runner.big_and_small() else {
        return Ok(Status::Skipped.with("the CPUs in `cpus` are of one type; see `big_cpus`"));
    };
    let factor = if runner.hardware.is_modelled() {
        let [(_, on_big), (_, on_small)] = &runner.recorded[..] else {
            return Ok(Status::Skipped.with("modelled cores can be judged only by their counters"));
        };
        on_big.ipc() / on_small.ipc()
    } else {
        runner.time(Compute, big)? / runner.time(Compute, small)?
    };
    let compared = format!("on big CPU {big} as on small CPU {small}");
    let cure =
        "see that big_cpus names the faster cores, and that no frequency limit holds them back";
    Ok(verdict::speedup("arithmetic", factor, &compared, cure))
}

/// Tries whether a confined task still reads its own affinity.
///
/// That depends on a hook in a system call. The module cannot make the call to test the hook, and
/// a kernel may have inlined the function.
fn own_affinity(runner: &mut Runner) -> Result<Finding> {
    if runner.any_two().is_none() {
        return Ok(Status::Skipped.with("it needs two CPUs that are in `cpus`"));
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
