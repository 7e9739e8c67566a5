// SPDX-License-Identifier: GPL-2.0

//! The commands to train on.

use super::MIN_PROGRAMS;
use crate::command_list;
use anyhow::{ensure, Context, Result};
use corral_io::escape::quoted;
use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::BufReader,
    os::unix::ffi::OsStrExt,
    path::Path,
};

/// The work of holding each out in turn grows with the square of their number.
const MAX_PROGRAMS: usize = 100;

/// Those that were `given`, then those of `list`.
pub(super) fn gather(given: &[OsString], list: Option<&Path>) -> Result<Vec<OsString>> {
    let mut commands = given.to_vec();
    if let Some(path) = list {
        add_listed(path, &mut commands).with_context(|| format!("cannot read {path:?}"))?;
    }
    ensure!(
        (MIN_PROGRAMS..=MAX_PROGRAMS).contains(&commands.len()),
        "training takes {MIN_PROGRAMS} to {MAX_PROGRAMS} programs, not {}, since each is held \
         out in turn; give each as one quoted command",
        commands.len()
    );
    let trimmed = Vec::from_iter(commands.iter().map(|text| text.as_bytes().trim_ascii()));
    for (index, command) in trimmed.iter().enumerate() {
        ensure!(!command.is_empty(), "a command is empty");
        ensure!(
            !trimmed[..index].contains(command),
            "{} is given twice, so it could not be held out",
            quoted(&name(&commands[index]))
        );
    }
    Ok(commands)
}

/// What reports call `command`.
pub(super) fn name(command: &OsStr) -> String {
    command.to_string_lossy().trim().into()
}

fn add_listed(path: &Path, commands: &mut Vec<OsString>) -> Result<()> {
    command_list::read(BufReader::new(File::open(path)?), |line, command| {
        ensure!(
            commands.len() < MAX_PROGRAMS,
            "training takes at most {MAX_PROGRAMS} programs, and line {line} is one more"
        );
        commands.push(OsStr::from_bytes(command).into());
        Ok(())
    })
}
