// SPDX-License-Identifier: GPL-2.0

//! `corralctl profile`: runs a command once with each number of cache ways.

mod output;

use crate::{
    failure::warn,
    instrument::{self, Instrument},
};
use anyhow::{bail, Result};
use corral_policy::Sample;
use corral_sim::profiles::Measurement;
use output::Output;
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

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
    let output = Output::prepare(&arguments.output, name, all_ways)?;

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
    output.add(&measurements)?;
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
