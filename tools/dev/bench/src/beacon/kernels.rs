// SPDX-License-Identifier: GPL-2.0

//! Builds the dense kernels, runs them, and reads what their beacons have logged.

use crate::system;
use anyhow::Result;
use std::{fs, process::Command};

/// A kernel and the size of its input.
pub type Input = (&'static str, u32);

const FOLDER: &str = "build/bench/beacon";

pub fn path(name: &str) -> String {
    format!("{FOLDER}/{name}")
}

pub fn build(name: &str, compiler: &[&str]) -> Result<()> {
    build_from("tests/beacon/kernels.c", name, compiler)
}

pub fn build_from(source: &str, name: &str, compiler: &[&str]) -> Result<()> {
    fs::create_dir_all(FOLDER)?;
    let mut command = Command::new(compiler[0]);
    command.args(&compiler[1..]);
    command.args(["-O2", source, "-lm", "-o", &path(name)]);
    system::output(&mut command).map(drop)
}

/// Builds `plain`, which has no beacons, and `training`, whose beacons log their loops.
pub fn build_untrained() -> Result<()> {
    build("plain", &["clang-19"])?;
    build("training", &["corral-cc", "--corral-train"])
}

/// One run of a kernel's nest.
pub struct Logged {
    pub line: String,
    pub predicted_ns: f64,
    pub actual_ns: f64,
}

/// Runs it `times` times in the program `name`. There are no entries if no beacon has fired.
pub fn run(name: &str, (kernel, size): Input, times: u32) -> Result<Vec<Logged>> {
    let log = path("log");
    fs::write(&log, "")?;
    let mut command = Command::new(path(name));
    command.args([kernel, &size.to_string(), &times.to_string()]);
    system::output(command.env("CORRAL_BEACON_LOG", &log))?;
    let mut entries = Vec::new();
    for line in fs::read_to_string(log)?.lines() {
        if let [_, _, _, _, function, _, _, _, predicted, actual, ..] =
            Vec::from_iter(line.split(' '))[..]
        {
            if function == kernel {
                entries.push(Logged {
                    line: format!("{line}\n"),
                    predicted_ns: predicted.parse()?,
                    actual_ns: actual.parse()?,
                });
            }
        }
    }
    Ok(entries)
}
