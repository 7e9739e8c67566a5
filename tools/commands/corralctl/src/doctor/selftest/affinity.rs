// SPDX-License-Identifier: GPL-2.0

//! Tries whether a confined task still reads its own affinity.
//!
//! That depends on a hook in a system call. The module cannot make the call to test the hook, and
//! a kernel may have inlined the function.

use super::{Bench, Finding, Status};
use anyhow::{Context, Result};
use corral::Page;
use corral_control::{PluginSpec, Transaction};
use rustix::thread::sched_getaffinity;
use std::{fs, thread, time::Duration};

const POLLS: u32 = 500;
const POLL_PAUSE: Duration = Duration::from_millis(20);

pub(super) fn check(bench: &mut Bench, name: &'static str) -> Result<Finding> {
    if bench.any_two().is_none() {
        return Ok(Status::Skipped.of(name, "it needs two CPUs that are in `cpus`"));
    }
    let (own, unconfined) = (sched_getaffinity(None)?, effective_cpus()?);
    let mut changes = Transaction::default();
    changes.switch(&[PluginSpec::new("elastic")?
        .with("max_threads", "1")?
        .with_defaults()])?;
    let page = Page::open(1)?;
    page.set_malleable(true);
    page.device().attach()?;
    for _ in 0..POLLS {
        let cpus = effective_cpus()?;
        if cpus == unconfined {
            thread::sleep(POLL_PAUSE);
        } else if sched_getaffinity(None)? == own {
            let detail = format!("a task that was kept on CPU {cpus} still read {unconfined}");
            return Ok(Status::Ok.of(name, detail));
        } else {
            let detail = "this kernel hides sched_getaffinity from ftrace, so programs can adopt \
                          Corral's masks";
            return Ok((Status::Failed.of(name, detail)).cure("use a kernel built without LTO"));
        }
    }
    Ok(Status::Skipped.of(
        name,
        "this process was not confined; an exclusion may cover it",
    ))
}

/// The CPUs on which Linux may run this thread now, as a list.
fn effective_cpus() -> Result<String> {
    let status = fs::read_to_string("/proc/thread-self/status")?;
    let list = status
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    Ok(list
        .context("Linux does not show a thread's CPUs")?
        .trim()
        .into())
}
