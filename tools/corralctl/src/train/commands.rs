// SPDX-License-Identifier: GPL-2.0

//! The commands to train on.

use super::LEAST_PROGRAMS;
use anyhow::{ensure, Result};
use corral_sim::{read_text, untrusted::quoted};
use std::path::Path;

/// The work of holding each out in turn grows with the square of their number.
const MOST_PROGRAMS: usize = 100;

/// Those that were `given`, then each line of `list` that is neither blank nor a comment.
pub(super) fn gather(given: &[String], list: Option<&Path>) -> Result<Vec<String>> {
    let text = list.map(read_text).transpose()?.unwrap_or_default();
    let listed = text.lines().map(str::trim);
    let listed = listed.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let commands = Vec::from_iter(given.iter().map(|it| it.trim()).chain(listed));
    ensure!(
        (LEAST_PROGRAMS..=MOST_PROGRAMS).contains(&commands.len()),
        "training takes {LEAST_PROGRAMS} to {MOST_PROGRAMS} programs, not {}, since each is held \
         out in turn; give each as one quoted command",
        commands.len()
    );
    for (index, command) in commands.iter().enumerate() {
        ensure!(!command.is_empty(), "a command is empty");
        ensure!(
            !commands[..index].contains(command),
            "{} is given twice, so it could not be held out",
            quoted(command)
        );
    }
    Ok(commands.into_iter().map(String::from).collect())
}
