// SPDX-License-Identifier: GPL-2.0

//! The file that says what to compare.

mod latency;
mod program;
mod service;
#[cfg(test)]
mod tests;
mod variant;

pub use latency::LatencyPattern;
pub use program::{Invocation, Program};
pub use service::Service;
pub use variant::Variant;

use crate::mix::FULL_RUNS;
use anyhow::{ensure, Result};
use corral_control::toml::{self, Entry};
use corral_io::escape::{printable, printable_name, quoted};
use std::{ops::RangeInclusive, os::unix::ffi::OsStrExt, path::Path};

const VERSION: i64 = 1;
pub const MAX_REPEATS: usize = 100;
const MAX_RUNS: usize = 100;
const MAX_COPIES: usize = 1024;
const MAX_VARIANTS: usize = 32;
const LONGEST_NAME: usize = 64;

/// Variables, and their values.
pub type Environment = Vec<(String, String)>;

pub struct Workload {
    /// The name of the file, fit to print.
    pub title: String,
    pub repeats: usize,
    /// How often the slowest program runs in a mix.
    pub runs: usize,
    pub warm_up: bool,
    /// The batch: those that end by themselves, and are judged by their time.
    pub programs: Vec<Program>,
    pub service: Option<Service>,
    /// Stock Linux comes first.
    pub variants: Vec<Variant>,
    /// Why each variant that cannot run was left out, fit to print.
    pub left_out: Vec<String>,
}

/// One copy of a program in a mix.
#[derive(Clone, Copy)]
pub struct Member {
    pub program: usize,
    /// From 1.
    pub copy: usize,
}

impl Workload {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.file_name().unwrap_or_default();
        Self::from_toml(printable_name(name.as_bytes()), &toml::read(path)?)
    }

    pub(crate) fn from_toml(title: String, file: &Entry) -> Result<Self> {
        // The version goes first, since a later one will have other keys.
        check_version(file)?;
        let own_keys = [
            "version", "repeats", "runs", "warm_up", "program", "service", "load", "variant",
        ];
        file.allow_only(&[&own_keys[..], &program::SHARED_KEYS].concat())?;
        Ok(Self {
            title,
            repeats: count(file, "repeats", 1..=MAX_REPEATS)?.unwrap_or(5),
            runs: count(file, "runs", 1..=MAX_RUNS)?.unwrap_or(FULL_RUNS),
            warm_up: flag(file, "warm_up")?.unwrap_or(true),
            programs: programs(file)?,
            service: Service::read(file)?,
            variants: variants(file)?,
            left_out: Vec::new(),
        })
    }

    /// Leaves out each variant that fails `check`. It is an error if the file asked for that one.
    pub fn keep_variants(&mut self, mut check: impl FnMut(&Variant) -> Result<()>) -> Result<()> {
        for variant in std::mem::take(&mut self.variants) {
            match check(&variant) {
                Ok(()) => self.variants.push(variant),
                Err(error) if variant.is_optional => {
                    let note = format!("{} is left out: {error:#}", variant.name);
                    self.left_out.push(printable(&note));
                }
                Err(error) => return Err(variant.place.error(error)),
            }
        }
        let reasons = self.left_out.join("\n");
        ensure!(self.variants.len() > 1, "no plugin can run:\n{reasons}");
        Ok(())
    }

    /// The names of the variants, fit to print.
    pub fn variant_names(&self) -> String {
        let names = self.variants.iter().map(|variant| printable(&variant.name));
        Vec::from_iter(names).join(", ")
    }

    /// All that a comparison starts: the programs, and the commands of the service.
    pub fn commands(&self) -> impl Iterator<Item = &Program> {
        let of_service = self.service.iter().flat_map(Service::commands);
        self.programs.iter().chain(of_service)
    }

    /// The names of the service's percentiles, in ascending order. None without a service.
    pub(crate) fn percentiles(&self) -> Vec<String> {
        let service = self.service.as_ref();
        service.map_or_else(Vec::new, |service| service.latency.names())
    }

    /// In the order of the file.
    pub fn members(&self) -> Vec<Member> {
        let copies = |(program, it): (usize, &Program)| {
            (1..=it.copies).map(move |copy| Member { program, copy })
        };
        self.programs.iter().enumerate().flat_map(copies).collect()
    }
}

fn check_version(file: &Entry) -> Result<()> {
    let Some(version) = file.get("version") else {
        let cure = format!("the version is missing; begin the file with: version = {VERSION}");
        return Err(file.place.error(cure));
    };
    match version.integer()? {
        VERSION => Ok(()),
        other => Err(version.place.error(format!(
            "this corralctl reads workloads of version {VERSION}, not {other}"
        ))),
    }
}

fn programs(file: &Entry) -> Result<Vec<Program>> {
    let mut programs: Vec<Program> = Vec::new();
    for entry in file.get("program").map_or(&[][..], Entry::one_or_many) {
        let program = Program::read(entry, file)?;
        if programs.iter().any(|it| it.name == program.name) {
            let name = quoted(&program.name);
            let cure = "give this one another name, or use copies";
            return Err((entry.place).error(format!("two programs are called {name}; {cure}")));
        }
        programs.push(program);
        if programs.iter().map(|it| it.copies).sum::<usize>() > MAX_COPIES {
            let limit = format!("a mix has at most {MAX_COPIES} programs, copies included");
            return Err(entry.place.error(limit));
        }
    }
    if programs.is_empty() {
        let cure = "there is no program; add a [[program]] with a command";
        return Err(file.place.error(cure));
    }
    Ok(programs)
}

fn variants(file: &Entry) -> Result<Vec<Variant>> {
    let mut variants = vec![Variant::stock(&file.place)];
    for entry in file.get("variant").map_or(&[][..], Entry::one_or_many) {
        let variant = Variant::read(entry)?;
        if variants.iter().any(|it| it.name == variant.name) {
            return Err(entry.place.error(match variant.name.as_str() {
                variant::STOCK => "stock Linux always runs; remove or name this variant".into(),
                name => format!("two variants are called {}; name this one", quoted(name)),
            }));
        }
        if variants.len() > MAX_VARIANTS {
            let limit = format!("a workload has at most {MAX_VARIANTS} variants");
            return Err(entry.place.error(limit));
        }
        variants.push(variant);
    }
    if variants.len() == 1 {
        variants.extend(Variant::each_plugin(&file.place)?);
    }
    Ok(variants)
}

fn count(table: &Entry, key: &str, range: RangeInclusive<usize>) -> Result<Option<usize>> {
    let read = |entry: &Entry| {
        let (number, first, last) = (entry.integer()?, range.start(), range.end());
        let count = usize::try_from(number).ok().filter(|it| range.contains(it));
        let refusal = format!("{key} must be from {first} to {last}, not {number}");
        count.ok_or_else(|| entry.place.error(refusal))
    };
    table.get(key).map(read).transpose()
}

fn flag(table: &Entry, key: &str) -> Result<Option<bool>> {
    table.get(key).map(Entry::flag).transpose()
}

/// A string that can be passed to a program.
fn word(entry: &Entry) -> Result<String> {
    match entry.text()? {
        text if text.contains('\0') => Err(entry.place.error("no program can take a NUL")),
        text => Ok(text.into()),
    }
}

fn name(table: &Entry) -> Result<Option<String>> {
    let read = |entry: &Entry| {
        let name = entry.text()?;
        if name.trim().is_empty() || name.chars().count() > LONGEST_NAME {
            let limit = format!("a name has from 1 to {LONGEST_NAME} characters");
            return Err(entry.place.error(limit));
        }
        Ok(name.into())
    };
    table.get("name").map(read).transpose()
}

fn environment(table: &Entry) -> Result<Environment> {
    let read = |entry: &Entry| {
        if entry.key.is_empty() || entry.key.contains(['=', '\0']) {
            let key = quoted(&entry.key);
            return Err(entry.place.error(format!("{key} cannot name a variable")));
        }
        let number = entry.integer().map(|it| it.to_string());
        Ok((entry.key.clone(), number.or_else(|_| word(entry))?))
    };
    let variables = table.get("env").map(Entry::table).transpose()?;
    variables.unwrap_or_default().iter().map(read).collect()
}
