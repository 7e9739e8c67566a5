// SPDX-License-Identifier: GPL-2.0

//! `doctor --selftest`: tries whether the hardware does what the plugins rely on.

mod affinity;
mod bench;
mod exercise;
mod verdict;

use super::{
    finding::{Finding, Status},
    hardware::last_cache,
    Hardware, System,
};
use crate::{
    failure::require_root,
    instrument::{self, Instrument},
};
use anyhow::{ensure, Result};
use bench::Bench;
use corral_control::{Interruption, Transaction};
use corral_plugins::recorder::CORE_TYPES;
use exercise::Exercise;

/// Where Linux does not give the size of the cache.
const USUAL_CACHE_KB: usize = 16 << 10;
const MAX_BYTES: usize = 256 << 20;

pub(super) struct Selftest {
    /// `measured` or `modelled`.
    pub(super) evidence: &'static str,
    pub(super) checks: Vec<Finding>,
}

type Check = fn(&mut Bench, &'static str) -> Result<Finding>;

pub(super) fn run() -> Result<Selftest> {
    require_root("run the self-test, which stops the plugins for a while")?;
    let _lock = instrument::lock("doctor --selftest")?;
    let interruption = Interruption::catch()?;
    let mut changes = Transaction::default();
    let prepared = changes.load_core().and_then(|()| {
        changes.activate(&[])?;
        Bench::new(Hardware::of_this_machine(), interruption.clone())
    });
    let mut bench = match prepared {
        Ok(bench) => bench,
        Err(error) => {
            let finding = Status::Failed.of("selftest", format!("it cannot start: {error:#}"));
            let checks = vec![finding.cure("see to the checks above")];
            return Ok(Selftest {
                evidence: "none",
                checks,
            });
        }
    };

    let checks: [(&str, Check); 4] = [
        ("counters", counters),
        ("cache_mask", cache_mask),
        ("big_cores", big_cores),
        ("own_affinity", affinity::check),
    ];
    let checks = checks
        .into_iter()
        .take_while(|_| !interruption.has_come())
        .map(|(name, check)| {
            check(&mut bench, name).unwrap_or_else(|error| {
                Status::Failed.of(name, format!("it could not run: {error:#}"))
            })
        });
    let checks = checks.collect();
    changes.roll_back()?;
    ensure!(
        !interruption.has_come(),
        "interrupted; everything is as it was"
    );
    let evidence = if bench.hardware.is_modelled() {
        "modelled"
    } else {
        "measured"
    };
    Ok(Selftest { evidence, checks })
}

fn skip_without(bench: &Bench, name: &'static str, features: &[&str]) -> Option<Finding> {
    features.iter().find_map(|feature| {
        let reason = bench.hardware.lack(feature)?;
        Some(Status::Skipped.of(name, format!("no {feature}: {reason}")))
    })
}

fn counters(bench: &mut Bench, name: &'static str) -> Result<Finding> {
    if let Some(skipped) = skip_without(bench, name, &["counters"]) {
        return Ok(skipped);
    }
    let Some([first, second]) = bench.big_and_small().or(bench.any_two()) else {
        return Ok(Status::Skipped.of(name, "it needs two CPUs that are in `cpus`"));
    };
    // The recorder needs nothing but counters and two types of core, and types can be declared.
    let mut changes = Transaction::default();
    if bench.big_and_small().is_none() {
        changes.set("big_cpus", &first.to_string())?;
    }
    let recorder = Instrument::activate("recorder")?;
    for (cpu, core_type) in [first, second].into_iter().zip(CORE_TYPES) {
        bench.record(&recorder, cpu, core_type)?;
    }
    Ok(verdict::counters(name, &bench.recorded))
}

fn cache_mask(bench: &mut Bench, name: &'static str) -> Result<Finding> {
    if let Some(skipped) = skip_without(bench, name, &["cache_allocation", "counters"]) {
        return Ok(skipped);
    }
    let (system, cpu) = (System::at("/"), bench.fastest()?);
    let size =
        last_cache(&system, &format!("cpu{cpu}")).map(|it| system.text(&format!("{it}/size")));
    let cache_kb = size.and_then(|it| it.strip_suffix('K')?.parse().ok());
    // It fits in the cache with room to spare, and not in one way.
    let bytes = (cache_kb.unwrap_or(USUAL_CACHE_KB) << 9).min(MAX_BYTES);

    let profiler = Instrument::activate("profiler")?;
    let ways: u32 = profiler.statistic("cache_ways")?;
    if ways < 2 {
        return Ok(Status::Skipped.of(name, "the cache has only one way"));
    }
    // The narrow mask goes first: it would not evict what a wide one had left in other ways.
    let narrow = bench.speed_with_ways(&profiler, Exercise::Chase { bytes }, cpu, 1)?;
    let wide = bench.speed_with_ways(&profiler, Exercise::Chase { bytes }, cpu, ways)?;
    Ok(verdict::cache_mask(name, ways, wide / narrow))
}

fn big_cores(bench: &mut Bench, name: &'static str) -> Result<Finding> {
    let Some([big, small]) = bench.big_and_small() else {
        return Ok(Status::Skipped.of(name, "the CPUs in `cpus` are of one type; see `big_cpus`"));
    };
    let factor = if bench.hardware.is_modelled() {
        let [(_, on_big), (_, on_small)] = &bench.recorded[..] else {
            return Ok(
                Status::Skipped.of(name, "modelled cores can be judged only by their counters")
            );
        };
        on_big.ipc() / on_small.ipc()
    } else {
        bench.time(Exercise::Compute, big)? / bench.time(Exercise::Compute, small)?
    };
    Ok(verdict::big_cores(name, [big, small], factor))
}
