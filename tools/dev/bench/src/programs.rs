// SPDX-License-Identifier: GPL-2.0

//! Command lines, and those that several benchmarks run.

use crate::inputs;
use anyhow::Result;
use std::fs;

/// A command line and the name that its results go by.
pub struct Program {
    pub name: &'static str,
    pub command: Vec<String>,
}

impl Program {
    /// A program whose arguments are separated by spaces.
    pub fn new(name: &'static str, command: impl AsRef<str>) -> Self {
        let command = command.as_ref().split(' ').map(String::from).collect();
        Self { name, command }
    }

    /// Several programs that a shell runs.
    pub fn script(name: &'static str, script: &str) -> Self {
        let command = ["sh", "-c", script].map(String::from).into();
        Self { name, command }
    }
}

pub fn find<'a>(programs: &'a [Program], name: &str) -> &'a Program {
    let program = programs.iter().find(|program| program.name == name);
    program.expect("a workload names only programs of its benchmark")
}

/// Counts the primes up to `limit`. Of primecount's algorithms, Legendre's is the
/// one that works in an OpenMP loop; the default has a load balancer of its own.
pub fn primecount(limit: usize) -> Program {
    Program::new("primecount", format!("primecount --legendre {limit}"))
}

/// Groups and sums a series of numbers.
pub fn sqlite(rows: usize) -> Program {
    let series = format!("generate_series(1, {rows})");
    let query = format!("SELECT value % 97, sum(value * value) FROM {series} GROUP BY 1");
    let mut sqlite = Program::new("sqlite", "sqlite3 :memory:");
    sqlite.command.push(query);
    sqlite
}

/// Aligns so many `strands` of DNA, which it writes into the working directory.
pub fn clustalo(strands: usize) -> Result<Program> {
    fs::write("clustalo.fasta", inputs::strands(strands, 94))?;
    let command = "clustalo -i clustalo.fasta --seqtype=DNA";
    Ok(Program::new("clustalo", command))
}

/// Finds the family tree of strands of this `length`, which it writes into the working directory.
pub fn fasttree(length: usize) -> Result<Program> {
    fs::write("fasttree.fasta", inputs::strands(30, length))?;
    let command = "fasttreeMP -nt -quiet -noml -nosupport fasttree.fasta";
    Ok(Program::new("fasttree", command))
}
