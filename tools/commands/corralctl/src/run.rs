// SPDX-License-Identifier: GPL-2.0

//! `corralctl run`: attaches this process, then becomes the command.

use crate::{
    failure::{warn, Failure, LOAD_A_PLUGIN},
    preload,
};
use anyhow::{anyhow, Error, Result};
use clap::{Args, FromArgMatches};
use corral::{aid, omp};
use corral_control::sysfs;
use corral_harness::account::Account;
use std::{env, ffi::OsString, io, os::unix::process::CommandExt, process::Command};

/// The statuses of `env` and the shell, which commands leave free.
const OWN_FAILURE: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Make it a borrower only while it has an OpenMP loop that can adapt, and a lender otherwise
    #[arg(long)]
    lend: bool,

    /// Set OMP_NUM_THREADS, the most threads of an OpenMP team
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    threads: Option<i32>,

    /// Size the chunks of OpenMP loops for big and small cores: static, hybrid, dynamic or guided
    #[arg(long, value_name = "METHOD[,CHUNK]")]
    aid: Option<aid::Setting>,

    /// Let OpenMP teams start smaller, so that static loops adapt. Not safe for every program
    #[arg(long)]
    shrink: bool,

    /// Always measure the efficiency, this way: experiment or progress
    #[arg(long, value_name = "METHOD")]
    estimator: Option<omp::Estimator>,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// The arguments, if this is a valid `corralctl run`.
///
/// Building the parser of all commands would be half of the instructions that a launch takes. Help
/// and errors are still left to that one.
pub(crate) fn parse_quickly() -> Option<Arguments> {
    let mut words = env::args_os().skip(1).peekable();
    words.peek().filter(|&word| word == "run")?;
    let parser = Arguments::augment_args(clap::Command::new("run"));
    Arguments::from_arg_matches(&parser.try_get_matches_from(words).ok()?).ok()
}

/// Returns only if it fails.
pub(crate) fn run(arguments: &Arguments) -> Failure {
    let error = match prepare(arguments) {
        Ok(mut command) => command.exec(),
        Err(error) => return Failure::new(OWN_FAILURE, error),
    };
    let status = match error.kind() {
        io::ErrorKind::NotFound => NOT_FOUND,
        _ => CANNOT_EXECUTE,
    };
    let program = &arguments.command[0];
    Failure::new(status, format!("cannot run {program:?}: {error}"))
}

fn prepare(arguments: &Arguments) -> Result<Command> {
    let mut command = Command::new(&arguments.command[0]);
    command.args(&arguments.command[1..]);
    if let Some(device) = sysfs::open_device()? {
        command.envs(preload::variables(&preload::find()?)?);
        let attached = if arguments.lend {
            device.attach()
        } else {
            device.attach_as_borrower()
        };
        attached.map_err(explain_refusal)?;
        // A container may have the device and no sysfs, which is no reason to stop.
        if sysfs::plugins().is_ok_and(|plugins| plugins.is_empty()) {
            warn(format!(
                "no plugin is active, so nothing changes until one is; to load one: {LOAD_A_PLUGIN}"
            ));
        }
    } else {
        warn(format!(
            "Corral is not loaded, so the command runs as it is; to load it: {LOAD_A_PLUGIN}"
        ));
    }
    if let Some(threads) = arguments.threads {
        command.env("OMP_NUM_THREADS", threads.to_string());
    }
    if let Some(setting) = arguments.aid {
        command.env(aid::VARIABLE, setting.to_string());
    }
    if arguments.shrink {
        command.env(omp::SHRINK, "1");
    }
    if let Some(estimator) = arguments.estimator {
        command.env(omp::ESTIMATOR, estimator.to_string());
    }
    if let Some(user) = Account::of_sudo_user()? {
        user.apply_to(&mut command);
    }
    Ok(command)
}

/// Says why this process could not attach itself.
pub(crate) fn explain_refusal(error: io::Error) -> Error {
    let root = sysfs::ROOT;
    let closed = sysfs::read::<u8>("self_attach").ok() != Some(1);
    match error.kind() {
        io::ErrorKind::PermissionDenied if closed => anyhow!(
            "only root may attach a program; to let every user attach their own: \
             echo 1 | sudo tee {root}/self_attach"
        ),
        io::ErrorKind::QuotaExceeded => {
            anyhow!("cannot attach the command: you have as many attached as a user may")
        }
        _ => anyhow!("cannot attach the command: {error}"),
    }
}
