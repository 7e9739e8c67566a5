// SPDX-License-Identifier: GPL-2.0

//! `doctor --selftest`: tries whether the hardware does what the plugins rely on.

mod cores;
mod machine;
mod memory;
mod microbenchmark;
mod runner;
mod verdict;

use super::{Check, Finding, Status};
use crate::{
    destination,
    failure::{require_root, warn},
    format::Format,
};
use anyhow::{ensure, Result};
use corral_control::Interruption;
use corral_harness::lock::Lock;
use corral_io::escape::printable_path;
use machine::Machine;
use runner::Runner;
use serde::Serialize;
use std::path::Path;

/// Where the report goes unless the user says otherwise.
const DEFAULT_REPORT: &str = "corral-selftest.json";

/// It is also the report that users send, so it must not name a host, a user or a process.
#[derive(Serialize)]
pub(super) struct Selftest {
    /// `measured`, `modelled`, or `none` if the self-test could not start.
    pub(super) evidence: &'static str,
    pub(super) checks: Vec<Check>,
    machine: Option<Machine>,
    /// Where it has been saved.
    #[serde(skip)]
    pub(super) file: Option<String>,
}

struct Test {
    name: &'static str,
    features: &'static [&'static str],
    /// Whether it compares counts with what a loop really does, which a profile does not describe.
    needs_real_counts: bool,
    run: fn(&mut Runner) -> Result<Finding>,
}

const fn test(
    name: &'static str,
    features: &'static [&'static str],
    run: fn(&mut Runner) -> Result<Finding>,
) -> Test {
    Test {
        name,
        features,
        needs_real_counts: false,
        run,
    }
}

impl Test {
    const fn with_real_counts(mut self) -> Self {
        self.needs_real_counts = true;
        self
    }

    fn reason_to_skip(&self, runner: &Runner) -> Option<String> {
        let missing = self.features.iter().find_map(|feature| {
            let reason = runner.hardware.unavailable_reason(feature)?;
            Some(format!("no {feature}: {reason}"))
        });
        let is_blind = self.needs_real_counts && runner.follows_profiles;
        missing.or(is_blind.then(|| "the testbed does not see what a loop does".into()))
    }
}

/// The profiler and the recorder count misses, and where those can be counted, the rest can too.
const COUNTERS: &str = "cache_misses";
const MASKS: &str = "cache_allocation";

const TESTS: [Test; 12] = [
    test("counters", &[COUNTERS], cores::counters),
    test("cache_mask", &[MASKS, COUNTERS], memory::cache_mask),
    test("big_cores", &[], cores::big_cores),
    test("own_affinity", &[], cores::own_affinity),
    test(
        "thread_director",
        &["thread_director", "counters"],
        cores::thread_director,
    ),
    test("cycles", &[COUNTERS], cores::cycles).with_real_counts(),
    test("misses", &[COUNTERS], cores::misses).with_real_counts(),
    test("mask_delay", &[MASKS, COUNTERS], memory::mask_delay).with_real_counts(),
    test(
        "occupancy",
        &["cache_monitoring", MASKS, COUNTERS],
        memory::occupancy,
    )
    .with_real_counts(),
    test(
        "traffic",
        &["bandwidth_monitoring", MASKS, COUNTERS],
        memory::traffic,
    )
    .with_real_counts(),
    test(
        "bandwidth_cap",
        &["bandwidth_allocation", MASKS, COUNTERS],
        memory::cap,
    )
    .with_real_counts(),
    test("peak", &[MASKS, COUNTERS], memory::peak).with_real_counts(),
];

/// Runs the tests and saves the report in `output`, or else in [`DEFAULT_REPORT`] if it can.
pub(super) fn run(output: Option<&Path>) -> Result<Selftest> {
    require_root("run the self-test, which stops the plugins for a while")?;
    let _lock = Lock::for_measurement("doctor --selftest")?;
    let chosen = output.map(destination::for_user).transpose()?;
    let mut selftest = run_tests()?;
    let report = format!("{:#}\n", Format::versioned(&selftest)?);
    let file = chosen.map_or_else(|| destination::for_user(DEFAULT_REPORT.as_ref()), Ok);
    let saved = file.and_then(|file| file.write(report.as_bytes()).map(|()| file));
    match saved {
        Ok(file) => selftest.file = Some(printable_path(file.path())),
        Err(error) if output.is_some() => return Err(error),
        Err(error) => warn(format!("{error:#}; choose a file with --output")),
    }
    Ok(selftest)
}

fn run_tests() -> Result<Selftest> {
    let interruption = Interruption::catch()?;
    let mut selftest = Selftest {
        evidence: "none",
        checks: Vec::new(),
        machine: None,
        file: None,
    };
    let mut runner = match Runner::new(interruption.clone()) {
        Ok(runner) => runner,
        Err(error) => {
            let finding = Status::Failed.with(format!("it cannot start: {error:#}"));
            let check = Check::new("selftest", finding.cure("see to the checks above"));
            selftest.checks.push(check);
            return Ok(selftest);
        }
    };

    for test in TESTS.iter().take_while(|_| !interruption.has_come()) {
        let finding = match test.reason_to_skip(&runner) {
            Some(reason) => Status::Skipped.with(reason),
            None => (test.run)(&mut runner).unwrap_or_else(|error| {
                Status::Failed.with(format!("it could not run: {error:#}"))
            }),
        };
        selftest.checks.push(Check::new(test.name, finding));
    }
    selftest.machine = Some(Machine::describe(&runner.caches)?);
    let is_modelled = runner.hardware.is_modelled();
    selftest.evidence = if is_modelled { "modelled" } else { "measured" };
    runner.changes.roll_back()?;
    ensure!(
        !interruption.has_come(),
        "interrupted; everything is as it was"
    );
    Ok(selftest)
}
