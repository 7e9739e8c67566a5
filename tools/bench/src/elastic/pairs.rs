// SPDX-License-Identifier: GPL-2.0

//! The workloads. Each program takes 0.45 to 0.65 s under the static split of `even8`.

use crate::inputs::{self, Sizes};
use crate::job::Program;
use anyhow::Result;
use std::fs;

/// A pair, named after its rigid program and its OpenMP program.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Workload {
    Bzip2Primecount,
    SqliteStencil,
    BackupGm,
    ArchiveMagick,
    PigzStencil,
    BatchPrimecount,
}

impl Workload {
    pub fn class(self) -> Class {
        match self {
            Self::Bzip2Primecount | Self::SqliteStencil => Class::Serial,
            Self::BackupGm | Self::ArchiveMagick => Class::Phased,
            Self::PigzStencil | Self::BatchPrimecount => Class::Busy,
        }
    }
}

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

/// The programs of one repeat.
pub struct Programs {
    bzip2: Program,
    sqlite: Program,
    backup: Program,
    archive: Program,
    pigz: Program,
    batch: Program,
    primecount: Program,
    stencil: Program,
    gm: Program,
    magick: Program,
}

impl Programs {
    /// Also writes the files that they read into the working directory.
    pub fn new(mut sizes: Sizes) -> Result<Self> {
        let files = [
            ("bzip2.txt", 400),
            ("backup.txt", 1600),
            ("unsorted.txt", 1000),
            ("archive.txt", 2400),
            ("pigz.txt", 4200),
            ("batch.txt", 400),
        ];
        for (file, kibibytes) in files {
            fs::write(file, inputs::text(sizes.draw(kibibytes << 10)))?;
        }
        // The heights are fixed, since ImageMagick chooses its number of threads by them.
        fs::write("gm.ppm", inputs::image(sizes.draw(84), 512))?;
        fs::write("magick.ppm", inputs::image(sizes.draw(44), 2048))?;

        let archive = "sort unsorted.txt && pigz -c -n -p 4 archive.txt";
        let batch = "for n in 1 2 3 4; do bzip2 -c batch.txt >$n.bz2 & done; wait; cat ?.bz2";
        Ok(Self {
            bzip2: bzip2("bzip2.txt"),
            sqlite: sqlite(sizes.draw(60_000).try_into()?),
            backup: backup("backup.txt", 4),
            archive: Program::script("archive", archive),
            pigz: Program::new("pigz", "pigz -c -n -p 4 pigz.txt"),
            batch: Program::script("batch", batch),
            primecount: primecount(sizes.draw(280_000_000_000) as u64),
            stencil: Program::new(
                "stencil",
                &format!("bench-stencil {}", sizes.draw_arguments(44)),
            ),
            gm: Program::new("gm", "gm convert gm.ppm -paint 10 ppm:-"),
            magick: Program::new("magick", "magick magick.ppm -fx u*u*u+(1-u)*u/2 ppm:-"),
        })
    }

    pub fn pair(&self, workload: Workload) -> Pair {
        let (rigid, openmp) = match workload {
            Workload::Bzip2Primecount => (&self.bzip2, &self.primecount),
            Workload::SqliteStencil => (&self.sqlite, &self.stencil),
            Workload::BackupGm => (&self.backup, &self.gm),
            Workload::ArchiveMagick => (&self.archive, &self.magick),
            Workload::PigzStencil => (&self.pigz, &self.stencil),
            Workload::BatchPrimecount => (&self.batch, &self.primecount),
        };
        Pair {
            class: workload.class(),
            rigid: rigid.clone(),
            openmp: openmp.clone(),
        }
    }
}
