// SPDX-License-Identifier: GPL-2.0

//! `corralctl profile`: runs a command once with each number of cache ways.

mod output;
mod profiler;

use crate::failure::{warn, Failure};
use anyhow::{bail, ensure, Context, Result};
use output::Output;
use profiler::Profiler;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        Arc,
    },
    thread,
    time::Duration,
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

pub(crate) fn profile(arguments: &Arguments) -> Result<(), Failure> {
    measure(arguments).map_err(|error| Failure::new(1, format!("{error:#}")))
}

fn measure(arguments: &Arguments) -> Result<()> {
    let program = Path::new(&arguments.command[0]);
    let default_name = program.file_name().unwrap_or_default().to_string_lossy();
    let name = arguments.name.as_deref().unwrap_or(&default_name);

    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    let profiler = Profiler::activate()?;
    let all_ways = profiler.cache_ways()?;
    let output = Output::prepare(&arguments.output, name, all_ways)?;

    let mut measurements = Vec::new();
    for ways in 1..=all_ways {
        profiler.begin(ways)?;
        run(&arguments.command, &interrupted)?;
        let measurement = profiler.end(name, ways)?;
        warn(format_args!(
            "{ways:2} of {all_ways} ways: IPC {:.3}, {:.2} misses per 1,000 instructions",
            measurement.ipc, measurement.misses_per_kiloinstruction
        ));
        measurements.push(measurement);
    }
    output.add(&measurements)?;
    let evidence = profiler.evidence()?;
    warn(format_args!(
        "added {name:?} to {:?} ({evidence})",
        arguments.output
    ));
    Ok(())
}

fn run(command: &[OsString], interrupted: &AtomicBool) -> Result<()> {
    let program = &command[0];
    // Each run must do the same work, and input could be read only once.
    let child = Command::new(program)
        .args(&command[1..])
        .stdin(Stdio::null())
        .spawn();
    let mut child = child.with_context(|| format!("cannot run {program:?}"))?;
    loop {
        let status = child.try_wait()?;
        if interrupted.load(Relaxed) {
            child.kill()?;
            child.wait()?;
            bail!("interrupted; nothing was written");
        } else if let Some(status) = status {
            ensure!(
                status.success(),
                "{program:?} failed ({status}); nothing was written"
            );
            return Ok(());
        }
        thread::sleep(Duration::from_millis(100));
    }
}
