// SPDX-License-Identifier: GPL-2.0

//! The file that says what to compare.

mod latency;
mod program;
mod service;
#[cfg(test)]
mod tests;
mod values;
mod variant;

pub use latency::LatencyPattern;
pub use program::{Invocation, Program};
pub use service::Service;
pub use variant::Variant;

use crate::mix::FULL_RUNS;
use anyhow::{ensure, Result};
use corral_control::toml::{self, Document, Location, OneOrMany, Table};
use corral_io::escape::{printable, printable_path, quoted};
use program::{ProgramTable, Timeout};
use serde::Deserialize;
use service::{LoadTable, ServiceTable};
use std::{collections::BTreeMap, path::Path};
use values::{Count, Cpus, Word};
use variant::VariantTable;

const VERSION: i64 = 1;
pub const MAX_REPEATS: usize = 100;
const MAX_RUNS: usize = 100;
const MAX_COPIES: usize = 1024;
const MAX_VARIANTS: usize = 32;

/// Variables, and their values.
pub type Environment = BTreeMap<String, String>;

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

/// The top table of the file. The keys from `env` on are defaults for all commands.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Option<i64>,
    repeats: Option<Count<MAX_REPEATS>>,
    runs: Option<Count<MAX_RUNS>>,
    warm_up: Option<bool>,
    #[serde(default)]
    program: OneOrMany<ProgramTable>,
    service: Option<ServiceTable>,
    load: Option<LoadTable>,
    #[serde(default)]
    variant: OneOrMany<VariantTable>,
    #[serde(default)]
    env: Table,
    dir: Option<Word>,
    cpus: Option<Cpus>,
    user: Option<Word>,
    preload: Option<bool>,
    borrow: Option<bool>,
    timeout_s: Option<Timeout>,
}

impl Workload {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.file_name().unwrap_or_default();
        Self::from_toml(printable_path(name.as_ref()), &toml::read(path)?)
    }

    pub(crate) fn from_toml(title: String, document: &Document) -> Result<Self> {
        document.check_version(VERSION)?;
        document.at("service").require_table()?;
        document.at("load").require_table()?;
        let (mut file, top): (File, _) = (document.decode()?, document.top());
        if file.version.is_none() {
            let fix = format!("begin the file with: version = {VERSION}");
            return Err(top.error(format!("the version is missing; {fix}")));
        }
        Ok(Self {
            title,
            repeats: file.repeats.map_or(5, |count| count.0),
            runs: file.runs.map_or(FULL_RUNS, |count| count.0),
            warm_up: file.warm_up.unwrap_or(true),
            programs: programs(&file, &top)?,
            service: Service::new(file.service.take(), file.load.take(), &file, &top)?,
            variants: variants(file.variant.0, &top)?,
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
                Err(error) => return Err(variant.location.error(error)),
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
        let copies = |(program, Program { copies, .. }): (usize, &Program)| {
            (1..=*copies).map(move |copy| Member { program, copy })
        };
        self.programs.iter().enumerate().flat_map(copies).collect()
    }
}

fn programs(file: &File, top: &Location) -> Result<Vec<Program>> {
    let mut programs: Vec<Program> = Vec::new();
    for (table, location) in top.at("program").zip(&file.program.0) {
        let program = Program::new(table, &location, file)?;
        if programs.iter().any(|other| other.name == program.name) {
            let name = quoted(&program.name);
            let fix = "give this one another name, or use copies";
            return Err(location.error(format!("two programs are called {name}; {fix}")));
        }
        programs.push(program);
        if programs.iter().map(|program| program.copies).sum::<usize>() > MAX_COPIES {
            let limit = format!("a mix has at most {MAX_COPIES} programs, copies included");
            return Err(location.error(limit));
        }
    }
    if programs.is_empty() {
        return Err(top.error("there is no program; add a [[program]] with a command"));
    }
    Ok(programs)
}

fn variants(tables: Vec<VariantTable>, top: &Location) -> Result<Vec<Variant>> {
    let mut variants = vec![Variant::stock(top)];
    for (table, location) in top.at("variant").zip(tables) {
        let variant = Variant::new(table, &location)?;
        if variants.iter().any(|other| other.name == variant.name) {
            return Err(location.error(match variant.name.as_str() {
                variant::STOCK => "stock Linux always runs; remove or name this variant".into(),
                name => format!("two variants are called {}; name this one", quoted(name)),
            }));
        }
        if variants.len() > MAX_VARIANTS {
            return Err(location.error(format!("a workload has at most {MAX_VARIANTS} variants")));
        }
        variants.push(variant);
    }
    if variants.len() == 1 {
        variants.extend(Variant::each_plugin(top)?);
    }
    Ok(variants)
}
