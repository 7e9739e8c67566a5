// SPDX-License-Identifier: GPL-2.0

//! `corralctl train`: fits `hsp`'s models to the user's programs.
//! See `Documentation/plugins/hybrid.rst`.

mod boosting;
mod commands;
mod pairing;
mod recording;
mod report;
#[cfg(test)]
mod tests;
mod validation;

use crate::{
    failure::warn,
    fit,
    instrument::{self, Instrument},
    sysfs,
};
use anyhow::{ensure, Context, Result};
use corral_algorithms::speedup::Model;
use corral_io::{escape::quoted, print, AtomicFile};
use corral_plugins::recorder::CORE_TYPES;
use corral_policy::CoreType;
use pairing::Example;
use recording::Recording;
use report::{LeftOut, Report};
use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

const BOTH_TYPES: [CoreType; 2] = [CoreType::Big, CoreType::Small];
/// One to hold out, and one to learn from.
const MIN_PROGRAMS: usize = 2;
const MODEL_FILE: &str = "plugins/hsp/model";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The model file to create or replace
    #[arg(long, short, value_name = "FILE", default_value = "speedup.model")]
    output: PathBuf,

    /// A file with more commands, one on each line
    #[arg(long = "commands", value_name = "FILE")]
    list: Option<PathBuf>,

    /// By how much a program's two runs may differ in instructions
    #[arg(long, value_name = "PERCENT", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u8).range(0..=100))]
    tolerance: u8,

    /// Also give the model to hsp
    #[arg(long)]
    load: bool,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// Single-threaded programs, each as one quoted shell command; each runs twice
    #[arg(value_name = "COMMAND", required_unless_present = "list")]
    commands: Vec<OsString>,
}

/// What was learned from one command.
struct Program {
    command: String,
    /// For each type of core.
    examples: [Vec<Example>; 2],
}

pub(crate) fn train(arguments: &Arguments) -> Result<()> {
    let commands = commands::gather(&arguments.commands, arguments.list.as_deref())?;
    let output = prepare(&arguments.output)?;
    ensure!(
        !arguments.load || Path::new(sysfs::ROOT).join(MODEL_FILE).exists(),
        "--load needs hsp; to load it: sudo modprobe corral_hsp"
    );

    let _lock = instrument::lock("train")?;
    let recorder = Instrument::activate("recorder")?;
    let evidence = recorder.evidence()?;
    let (mut programs, mut left_out) = (Vec::new(), Vec::new());
    for (number, command) in (1..).zip(&commands) {
        let name = commands::name(command);
        let shown = quoted(&name);
        warn(format_args!("{number} of {}: {shown}", commands.len()));
        match measure(&recorder, command, &shown, arguments.tolerance)? {
            Ok(examples) => programs.push(Program {
                command: name,
                examples,
            }),
            Err(reason) => {
                warn(format_args!("{shown} is left out: {reason}"));
                left_out.push(LeftOut {
                    command: name,
                    reason,
                });
            }
        }
        ensure!(
            commands.len() - left_out.len() >= MIN_PROGRAMS,
            "fewer than {MIN_PROGRAMS} programs are left; nothing was written"
        );
    }
    drop(recorder);

    let trained = validation::train(&programs)?;
    let text = trained.model.to_string();
    let written = output.write(text.as_bytes());
    written.inspect_err(|_| warn(format_args!("the model, so that it is not lost:\n{text}")))?;
    let report = Report::new(evidence, &arguments.output, left_out, &trained.parts);
    if arguments.json {
        print(serde_json::to_string(&report)?)?;
    } else {
        print(report.text())?;
    }
    if arguments.load {
        load(&trained.model)?;
    }
    Ok(())
}

/// Finds what would stop the model from being written, before the long measurement.
fn prepare(path: &Path) -> Result<AtomicFile> {
    let empty_model = Model::default().to_string();
    fit::output::prepare(path, empty_model.split(' ').next().unwrap_or_default())
}

/// The examples from `command`, which errors call `shown`, or why it is of no use.
fn measure(
    recorder: &Instrument,
    command: &OsStr,
    shown: &str,
    tolerance_percent: u8,
) -> Result<Result<[Vec<Example>; 2], String>> {
    let dropped = || sysfs::read::<u64>("events/dropped_samples");
    // Only a change starts a new recording, and the last program may have ended on big cores.
    recorder.set("core_type", CORE_TYPES[CoreType::Small as usize])?;
    let mut recordings = BOTH_TYPES.map(Recording::new);
    for (recording, core_type) in recordings.iter_mut().zip(CORE_TYPES) {
        recorder.set("core_type", core_type)?;
        let dropped_before = dropped()?;
        let mut shell = Command::new("sh");
        shell.args(["-c", "--"]).arg(command).stdout(Stdio::null());
        recorder.run(&mut shell, shown, || {
            recording.add(&recorder.statistic::<String>("windows")?)
        })?;
        if dropped()? != dropped_before {
            let reason = "the kernel dropped samples; use a quieter machine";
            return Ok(Err(reason.into()));
        } else if let Err(reason) = recording.check() {
            return Ok(Err(reason));
        }
    }
    Ok(pairing::pair(&recordings, tolerance_percent))
}

fn load(model: &Model) -> Result<()> {
    sysfs::write(MODEL_FILE, model).context("the model was written, but hsp did not take it")?;
    let estimator: String = sysfs::read("plugins/hsp/estimator")?;
    if estimator.starts_with("model") {
        warn("hsp has the model");
    } else {
        let file = format!("{}/plugins/hsp/estimator", sysfs::ROOT);
        let command = format!("echo model | sudo tee {file}");
        warn(format_args!("hsp has the model; to use it: {command}"));
    }
    Ok(())
}
