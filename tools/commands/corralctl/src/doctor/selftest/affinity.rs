// SPDX-License-Identifier: GPL-2.0

//! Tries whether a confined task still reads its own affinity.
//!
//! That depends on a hook in a system call. The module cannot make the call to test the hook, and
//! a kernel may have inlined the function.

use super::{Finding, Runner, Status};
use anyhow::{Context, Result};
use corral::{CpuSet, Page};
use corral_control::{PluginSpec, Transaction};
use procfs::process::Process;
use rustix::thread::sched_getaffinity;
use std::{thread, time::Duration};

const POLLS: u32 = 500;
const POLL_PAUSE: Duration = Duration::from_millis(20);

pub(super) fn test(runner: &mut Runner) -> Result<Finding> {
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
