// SPDX-License-Identifier: GPL-2.0

//! The workloads, sized by their time on four CPUs of `even8`: about 3 s for a rigid program and
//! 5 s for an OpenMP program, which spends up to 0.7 s of that starting.

use crate::inputs;
use crate::job::Program;
use anyhow::Result;
use std::fs;

/// How a rigid program uses the four CPUs that a static split gives it.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Serial,
    Phased,
    Busy,
}

impl Class {
    pub fn name(self) -> &'static str {
        match self {
            Self::Serial => "serial",
            Self::Phased => "phased",
            Self::Busy => "busy",
        }
    }
}

pub struct Pair {
    pub class: Class,
    /// Has a thread count of its own choosing, four at most.
    pub rigid: Program,
    /// Spends its parallel time in dynamic or guided loops.
    pub openmp: Program,
}

impl Pair {
    pub fn name(&self) -> String {
        format!("{}_{}", self.rigid.name, self.openmp.name)
    }
}

/// Counts the primes up to `limit`. Of primecount's algorithms, Legendre's is the
/// one that works in an OpenMP loop; the default has a load balancer of its own.
pub fn primecount(limit: u64) -> Program {
    Program::new("primecount", &format!("primecount --legendre {limit}"))
}

/// Compresses a file with several threads, then verifies the archive with one.
pub fn backup(file: &str, threads: usize) -> Program {
    let script = format!("pigz -n -p {threads} <{file} >backup.gz && gzip -t backup.gz");
    Program::script("backup", &format!("{script} && cksum backup.gz"))
}

pub fn bzip2(file: &str) -> Program {
    Program::new("bzip2", &format!("bzip2 -c {file}"))
}

/// Groups and sums a series of numbers.
pub fn sqlite(rows: u32) -> Program {
    let series = format!("generate_series(1, {rows})");
    let query = format!("SELECT value % 97, sum(value * value) FROM {series} GROUP BY 1");
    let mut sqlite = Program::new("sqlite", "sqlite3 :memory:");
    sqlite.command.push(query);
    sqlite
}

pub fn all() -> Vec<Pair> {
    let archive = "sort 1000k.txt && pigz -c -n -p 4 2400k.txt";
    let archive = Program::script("archive", archive);
    let pigz = Program::new("pigz", "pigz -c -n -p 4 6000k.txt");
    let batch = "for n in 1 2 3 4; do bzip2 -c 300k.txt >$n.bz2 & done; wait; cat ?.bz2";
    let batch = Program::script("batch", batch);

    let primecount = primecount(1_000_000_000_000);
    let gm = Program::new("gm", "gm convert wide.ppm -paint 10 ppm:-");
    let magick = Program::new("magick", "magick tall.ppm -fx u*u*u+(1-u)*u/2 ppm:-");
    let stencil = Program::new("stencil", "bench-stencil 88");

    [
        (Class::Serial, bzip2("300k.txt"), &primecount),
        (Class::Serial, sqlite(40_000), &stencil),
        (Class::Phased, backup("2400k.txt", 4), &gm),
        (Class::Phased, archive, &magick),
        (Class::Busy, pigz, &stencil),
        (Class::Busy, batch, &primecount),
    ]
    .map(|(class, rigid, openmp)| Pair {
        class,
        rigid,
        openmp: openmp.clone(),
    })
    .into()
}

/// Writes the files that the programs read into the working directory.
pub fn make_inputs() -> Result<()> {
    let text = inputs::text(6000 << 10);
    for kibibytes in [300, 1000, 2400, 6000] {
        fs::write(format!("{kibibytes}k.txt"), &text[..kibibytes << 10])?;
    }
    fs::write("wide.ppm", inputs::image(256, 512))?;
    fs::write("tall.ppm", inputs::image(48, 2048))?;
    Ok(())
}
