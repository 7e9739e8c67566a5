// SPDX-License-Identifier: GPL-2.0

//! `corralctl profile`: runs a command once with each number of cache ways.

use crate::{
    destination::{self, AtomicFile},
    failure::warn,
    instrument::{self, Instrument},
};
use anyhow::{bail, ensure, Context, Result};
use corral_policy::Sample;
use corral_sim::profiles::{self, Measurement};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::NamedTempFile;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The file of profiles to create or add to
    #[arg(long, short, value_name = "FILE", default_value = "profiles.csv")]
    output: PathBuf,

    /// The program's name in that file [default: that of the command]
    #[arg(long)]
    name: Option<String>,

    /// The program and its arguments; it runs once for each way of the cache
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub(crate) fn profile(arguments: &Arguments) -> Result<()> {
    let program = Path::new(&arguments.command[0]);
    let default_name = program.file_name().unwrap_or_default().to_string_lossy();
    let name = arguments.name.as_deref().unwrap_or(&default_name);

    let _lock = instrument::lock("profile")?;
    let profiler = Instrument::activate("profiler")?;
    let all_ways = profiler.statistic("cache_ways")?;
    let file = prepare_output(&arguments.output, name, all_ways)?;

    let mut measurements = Vec::new();
    for ways in 1..=all_ways {
        profiler.set("ways", ways)?;
        let mut command = Command::new(program);
        command.args(&arguments.command[1..]);
        profiler.run(&mut command, &format!("{program:?}"), || Ok(()))?;
        let measurement = totals(&profiler, name, ways)?;
        warn(format_args!(
            "{ways:2} of {all_ways} ways: IPC {:.3}, {:.2} misses per 1,000 instructions",
            measurement.ipc, measurement.misses_per_kiloinstruction
        ));
        measurements.push(measurement);
    }
    file.replace_with(extended(&file, name, &measurements)?)?;
    let (path, evidence) = (&arguments.output, profiler.evidence()?);
    warn(format_args!("added {name:?} to {path:?} ({evidence})"));
    Ok(())
}

fn totals(profiler: &Instrument, name: &str, ways: u32) -> Result<Measurement> {
    let total = |name| profiler.statistic::<u64>(name).map(|count| count as f64);
    let stated = |name| total(name).map(|count| (count > 0.0).then_some(count));
    let (Some(instructions), Some(cycles)) = (stated("instructions")?, stated("cycles")?) else {
        bail!(
            "nothing was counted: the command must run for at least 10 ms, and the processor \
             count instructions, cycles and cache misses"
        );
    };
    let (misses, per_kiloinstruction) = (total("misses")?, |count: f64| 1e3 * count / instructions);
    Ok(Measurement {
        name: name.into(),
        ways,
        ipc: instructions / cycles,
        references_per_kiloinstruction: stated("references")?.map(per_kiloinstruction),
        misses_per_kiloinstruction: per_kiloinstruction(misses),
        occupancy_kb: stated("occupancy_bytes")?.map(|bytes| bytes / 1024.0),
        bandwidth_mbps: Some(1e3 * misses * Sample::LINE_BYTES as f64 / total("run_time_ns")?),
    })
}

/// Tries the whole change on a copy, so that an error shows before the long measurement and a
/// file that would be spoilt is left alone.
fn prepare_output(path: &Path, name: &str, ways: u32) -> Result<AtomicFile> {
    let file = destination::for_user(path)?;
    if file.has_content() {
        let present = profiles::read(path).context("cannot add to the output")?;
        ensure!(
            !present.contains(name),
            "{path:?} has {name:?} already; choose another --name or --output"
        );
        ensure!(
            present.ways() == ways,
            "{path:?} is for a cache of {} ways, not {ways}; choose another --output",
            present.ways()
        );
    }
    let blank = |ways| Measurement {
        name: name.into(),
        ways,
        ipc: 1.0,
        ..Measurement::default()
    };
    extended(&file, name, &Vec::from_iter((1..=ways).map(blank)))?;
    Ok(file)
}

/// A copy of `file` with the `rows` of the program `name` added, which is known to read back.
fn extended(file: &AtomicFile, name: &str, rows: &[Measurement]) -> Result<NamedTempFile> {
    let (path, mut text) = (file.path(), Vec::new());
    if file.has_content() {
        text = profiles::extended(path, rows).context("cannot add to the output")?;
    } else {
        profiles::write(&mut text, rows)?;
    }
    let copy = file.draft(&text)?;
    ensure!(
        profiles::read(copy.path()).is_ok_and(|read| read.contains(name)),
        "{name:?} would not read back from {path:?}; choose a plain --name or a new --output"
    );
    Ok(copy)
}
