// SPDX-License-Identifier: GPL-2.0

//! A `[[program]]` of a workload.

use super::values::{environment, Count, Cpus, Name, Word, MAX_NAME_CHARS};
use super::{Environment, File, MAX_COPIES};
use anyhow::Result;
use corral::CpuSet;
use corral_control::toml::{Location, Table, Value};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const DEFAULT_TIMEOUT_S: usize = 3600;
const MAX_TIMEOUT_S: usize = 7 * 24 * 3600;

pub(super) type Timeout = Count<MAX_TIMEOUT_S>;

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Invocation {
    /// A program and its arguments; never empty.
    Words(Vec<String>),
    Shell(String),
}

/// The values that only the machine can confirm keep their locations, for later errors.
#[derive(Clone)]
pub struct Program {
    pub name: String,
    pub command: (Invocation, Location),
    pub copies: usize,
    pub environment: Environment,
    pub directory: Option<(String, Location)>,
    pub cpus: Option<(CpuSet, Location)>,
    pub user: Option<(String, Location)>,
    pub preload: bool,
    /// The plugins take it for a borrower, even if it is not malleable.
    pub borrow: bool,
    /// For one run.
    pub timeout: Duration,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct ProgramTable {
    pub(super) name: Option<Name>,
    pub(super) command: Command,
    pub(super) copies: Option<Count<MAX_COPIES>>,
    #[serde(default)]
    pub(super) env: Table,
    pub(super) dir: Option<Word>,
    pub(super) cpus: Option<Cpus>,
    pub(super) user: Option<Word>,
    pub(super) preload: Option<bool>,
    pub(super) borrow: Option<bool>,
    pub(super) timeout_s: Option<Timeout>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a string for the shell, or a list of strings"
)]
pub(super) enum Command {
    Shell(String),
    Words(Vec<Value>),
}

impl Program {
    /// `table` is at `location`, and the top of `file` supplies what it leaves out.
    pub(super) fn new(table: &ProgramTable, location: &Location, file: &File) -> Result<Self> {
        let command = Invocation::new(&table.command, location.at("command"))?;
        let mut variables = environment(&file.env, &location.document().top())?;
        variables.extend(environment(&table.env, location)?);
        let name = table.name.clone();
        // Beside a service, the batch is there to use what the service leaves.
        let has_service = location.document().has("service");
        let timeout_s = table.timeout_s.or(file.timeout_s);
        let timeout_s = timeout_s.map_or(DEFAULT_TIMEOUT_S, |count| count.0);
        Ok(Self {
            name: name.map_or_else(|| command.0.default_name(), |name| name.0),
            command,
            copies: table.copies.map_or(1, |count| count.0),
            environment: variables,
            directory: inherit("dir", &table.dir, &file.dir, location).map(|(dir, at)| (dir.0, at)),
            cpus: inherit("cpus", &table.cpus, &file.cpus, location).map(|(cpus, at)| (cpus.0, at)),
            user: inherit("user", &table.user, &file.user, location).map(|(user, at)| (user.0, at)),
            preload: table.preload.or(file.preload).unwrap_or(true),
            borrow: table.borrow.or(file.borrow).unwrap_or(has_service),
            timeout: Duration::from_secs(timeout_s as u64),
        })
    }

    pub(crate) fn cpus_or(&self, default: CpuSet) -> CpuSet {
        self.cpus.as_ref().map_or(default, |&(cpus, _)| cpus)
    }
}

impl Invocation {
    pub(super) fn new(command: &Command, location: Location) -> Result<(Self, Location)> {
        let word = |(value, location): (&Value, Location)| {
            let Value::Text(text) = value else {
                let fix = "each word of a command must be a string; put it in quotes";
                return Err(location.error(fix));
            };
            Word::check(text, &location)
        };
        let invocation = match command {
            Command::Shell(line) => Self::Shell(Word::check(line, &location)?),
            Command::Words(words) => {
                let words = location.clone().zip(words).map(word);
                Self::Words(words.collect::<Result<_>>()?)
            }
        };
        match invocation.first_word() {
            "" => Err(location.error("the command is empty")),
            _ => Ok((invocation, location)),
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
        let name = parts.find(|part| !part.is_empty()).unwrap_or("/");
        name.chars().take(MAX_NAME_CHARS).collect()
    }
}

/// The value of `key` in the program's own `table`, or else at the top of the file.
fn inherit<T: Clone>(
    key: &str,
    own: &Option<T>,
    common: &Option<T>,
    table: &Location,
) -> Option<(T, Location)> {
    match own {
        Some(own) => Some((own.clone(), table.at(key))),
        None => Some((common.clone()?, table.document().at(key))),
    }
}
