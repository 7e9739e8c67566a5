// SPDX-License-Identifier: GPL-2.0

//! A `[[program]]` of a workload.

use super::{count, environment, name, word, Environment, LONGEST_NAME, MAX_COPIES};
use anyhow::Result;
use corral::CpuSet;
use corral_control::toml::{Entry, Place, Value};
use corral_io::escape::quoted;
use std::time::Duration;

/// These may also stand at the top of the file, for all programs.
pub(super) const SHARED_KEYS: [&str; 7] = [
    "env",
    "dir",
    "cpus",
    "user",
    "preload",
    "borrow",
    "timeout_s",
];
const LONGEST_TIMEOUT_S: usize = 7 * 24 * 3600;

#[derive(Clone)]
pub enum Invocation {
    /// A program and its arguments; never empty.
    Words(Vec<String>),
    Shell(String),
}

/// What only the machine can confirm keeps its line.
#[derive(Clone)]
pub struct Program {
    pub name: String,
    pub command: (Invocation, Place),
    pub copies: usize,
    /// A later value overrides an earlier one.
    pub environment: Environment,
    pub directory: Option<(String, Place)>,
    pub cpus: Option<(CpuSet, Place)>,
    pub user: Option<(String, Place)>,
    pub preload: bool,
    /// The plugins take it for a borrower, even if it is not malleable.
    pub borrow: bool,
    /// For one run.
    pub timeout: Duration,
}

impl Program {
    pub(super) fn read(table: &Entry, file: &Entry) -> Result<Self> {
        table.allow_only(&[&["name", "command", "copies"][..], &SHARED_KEYS].concat())?;
        Self::read_settings(table, file)
    }

    /// Leaves it to the caller to refuse the keys that `table` may not have.
    pub(super) fn read_settings(table: &Entry, file: &Entry) -> Result<Self> {
        let (command, place) = located(table.require("command")?, Invocation::read)?;
        let timeout_s = |table| count(table, "timeout_s", 1..=LONGEST_TIMEOUT_S);
        let timeout_s = timeout_s(table)?.or(timeout_s(file)?).unwrap_or(3600);
        let borrow = shared(table, file, "borrow", Entry::flag)?;
        Ok(Self {
            name: name(table)?.unwrap_or_else(|| command.default_name()),
            command: (command, place),
            copies: count(table, "copies", 1..=MAX_COPIES)?.unwrap_or(1),
            environment: [environment(file)?, environment(table)?].concat(),
            directory: shared(table, file, "dir", word)?,
            cpus: shared(table, file, "cpus", cpus)?,
            user: shared(table, file, "user", word)?,
            preload: shared(table, file, "preload", Entry::flag)?.is_none_or(|it| it.0),
            // Beside a service, the batch is there to use what the service leaves.
            borrow: borrow.map_or(file.get("service").is_some(), |(borrow, _)| borrow),
            timeout: Duration::from_secs(timeout_s as u64),
        })
    }

    pub(crate) fn cpus_or(&self, default: CpuSet) -> CpuSet {
        self.cpus.as_ref().map_or(default, |&(cpus, _)| cpus)
    }
}

impl Invocation {
    pub(super) fn read(entry: &Entry) -> Result<Self> {
        let command = match &entry.value {
            Value::Text(_) => Self::Shell(word(entry)?),
            Value::List(words) => Self::Words(words.iter().map(argument).collect::<Result<_>>()?),
            _ => return Err(entry.mistyped("a string for the shell, or a list of strings")),
        };
        match command.first_word() {
            "" => Err(entry.place.error("the command is empty")),
            _ => Ok(command),
        }
    }

    pub fn first_word(&self) -> &str {
        match self {
            Self::Words(words) => words.first().map_or("", String::as_str),
            Self::Shell(line) => line.split_whitespace().next().unwrap_or(""),
        }
    }

    fn default_name(&self) -> String {
        let mut parts = self.first_word().rsplit('/');
        let name = parts.find(|it| !it.is_empty()).unwrap_or("/");
        name.chars().take(LONGEST_NAME).collect()
    }
}

fn argument(entry: &Entry) -> Result<String> {
    entry.text().map_err(|_| {
        let cure = "each word of a command must be a string; put it in quotes";
        entry.place.error(cure)
    })?;
    word(entry)
}

fn located<T>(entry: &Entry, read: fn(&Entry) -> Result<T>) -> Result<(T, Place)> {
    Ok((read(entry)?, entry.place.clone()))
}

/// The program's own value, or else the file's. A wrong one is refused even if it is not used.
fn shared<T>(
    table: &Entry,
    file: &Entry,
    key: &str,
    read: fn(&Entry) -> Result<T>,
) -> Result<Option<(T, Place)>> {
    let [own, common] = [table, file].map(|it| it.get(key).map(|it| located(it, read)));
    Ok(own.transpose()?.or(common.transpose()?))
}

fn cpus(entry: &Entry) -> Result<CpuSet> {
    let list = entry.text()?;
    let cpus = list.parse().ok().filter(|it: &CpuSet| !it.is_empty());
    let refusal = format!("cpus is a list such as \"0-3,8\", not {}", quoted(list));
    cpus.ok_or_else(|| entry.place.error(refusal))
}
