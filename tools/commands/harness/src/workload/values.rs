// SPDX-License-Identifier: GPL-2.0

//! The values of a workload file that several of its tables have, each with its check.

use super::Environment;
use anyhow::{anyhow, ensure, Error, Result};
use corral::CpuSet;
use corral_control::toml::{Location, Table, Value};
use corral_io::escape::quoted;
use serde::Deserialize;

pub(super) const MAX_NAME_CHARS: usize = 64;

/// A whole number from 1 to `MAX`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Count<const MAX: usize>(pub(super) usize);

impl<const MAX: usize> TryFrom<Value> for Count<MAX> {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        match value {
            Value::Integer(number @ 1..) if number <= MAX as i64 => Ok(Self(number as usize)),
            _ => Err(anyhow!("expected a whole number from 1 to {MAX}")),
        }
    }
}

/// The name of a program or a variant.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Name(pub(super) String);

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        let is_valid = !name.trim().is_empty() && name.chars().count() <= MAX_NAME_CHARS;
        ensure!(is_valid, "a name has from 1 to {MAX_NAME_CHARS} characters");
        Ok(Self(name))
    }
}

/// A string that can be passed to a program.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Word(pub(super) String);

impl TryFrom<String> for Word {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        ensure!(!text.contains('\0'), "no program can take a NUL");
        Ok(Self(text))
    }
}

impl Word {
    pub(super) fn check(text: &str, location: &Location) -> Result<String> {
        location.annotate(Self::try_from(text.to_owned()).map(|word| word.0))
    }
}

/// At least one CPU.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Cpus(pub(super) CpuSet);

impl TryFrom<String> for Cpus {
    type Error = Error;

    fn try_from(list: String) -> Result<Self> {
        let cpus: CpuSet = list.parse().unwrap_or_default();
        ensure!(!cpus.is_empty(), "expected CPUs such as \"0-3,8\"");
        Ok(Self(cpus))
    }
}

/// Checks the variables `env` of the table at `table`.
pub(super) fn environment(env: &Table, table: &Location) -> Result<Environment> {
    let variable = |(name, value): (&String, &Value)| {
        let location = table.at("env").at(name);
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(location.error(format!("{} cannot name a variable", quoted(name))));
        }
        let text = match value {
            Value::Text(text) => Word::check(text, &location)?,
            Value::Integer(number) => number.to_string(),
            _ => return Err(location.must_be("a string")),
        };
        Ok((name.clone(), text))
    };
    env.iter().map(variable).collect()
}
