// SPDX-License-Identifier: GPL-2.0

//! The workloads. Most programs take 0.45 to 0.65 s under the static split of `even8`.

use crate::inputs::{self, Sizes};
use crate::options::Choice;
use crate::programs::{clustalo, fasttree, primecount, sqlite, Program};
use anyhow::Result;
use std::fs;

/// Named after its rigid program, which chooses its own thread count of four at most, and its
/// borrower, which starts a thread or a process for each CPU that it may use.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Pair {
    Bzip2Primecount,
    SqliteStencil,
    BackupGm,
    ArchiveMagick,
    PigzStencil,
    BatchPrimecount,
    SqliteXz,
    BackupZstd,
    ArchiveMake,
    Bzip2Pool,
    Bzip2Blas,
    PigzFft,
    BackupClustalo,
    SqliteFasttree,
    RedisXz,
}

impl Pair {
    pub fn programs(self) -> [String; 2] {
        let name = self.name();
        let (rigid, borrower) = name.split_once('_').unwrap_or_default();
        [rigid, borrower].map(String::from)
    }

    pub fn class(self) -> Class {
        match self.programs()[0].as_str() {
            "bzip2" | "sqlite" | "redis" => Class::Serial,
            "backup" | "archive" => Class::Phased,
            _ => Class::Busy,
        }
    }

    /// Whether the borrower spends its parallel time in dynamic or guided loops.
    pub fn has_dynamic_loops(self) -> bool {
        ["primecount", "stencil", "gm", "magick"].contains(&self.programs()[1].as_str())
    }

    /// Whether the borrower has a wait policy to choose.
    pub fn has_openmp(self) -> bool {
        !["xz", "zstd", "make", "pool"].contains(&self.programs()[1].as_str())
    }
}

/// How a rigid program uses the four CPUs that a static split gives it.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Class {
    Serial,
    Phased,
    Busy,
}

/// A Redis server, and a client that has it count `requests` from ten connections.
fn redis(requests: usize) -> Program {
    let script = format!(
        "redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null & \
         until redis-cli -s redis.sock del count >/dev/null 2>&1; do sleep 0.01; done; \
         redis-benchmark -s redis.sock -c 10 -n {requests} incr count >/dev/null; \
         redis-cli -s redis.sock get count; kill $!; wait"
    );
    Program::script("redis", &script)
}

/// Sums a series in a pool of processes, one for each CPU that it may use.
const POOL: &str = "\
import concurrent.futures, os, sys
def part(first): return sum(n * n % 7 for n in range(first, first + int(sys.argv[1])))
with concurrent.futures.ProcessPoolExecutor(os.process_cpu_count()) as pool:
    print(sum(pool.map(part, range(64))))
";

/// Compiles each of some small files again, and prints their checksums.
const MAKEFILE: &str = "\
units = $(addsuffix .s,$(shell seq $(UNITS)))
all: $(units); @cksum $(units)
$(units): %.s: unit.c; @gcc -O2 -S -DN=$* -o $@ $<
";
const UNIT: &str =
    "long sum(long *a) { long s = 0; for (int i = 0; i < 99 + N; i++) s += a[i] % N; return s; }\n";

/// The programs of one repeat, whose inputs it writes into the working directory.
///
/// Each draw changes the later ones, so a new program belongs at the end.
pub fn programs(mut sizes: Sizes) -> Result<Vec<Program>> {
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

    let backup = "pigz -n -p 4 <backup.txt >backup.gz && gzip -t backup.gz && cksum backup.gz";
    let archive = "sort unsorted.txt && pigz -c -n -p 4 archive.txt";
    let batch = "for n in 1 2 3 4; do bzip2 -c batch.txt >$n.bz2 & done; wait; cat ?.bz2";
    let mut programs = vec![
        Program::new("bzip2", "bzip2 -c bzip2.txt"),
        sqlite(sizes.draw(60_000)),
        Program::script("backup", backup),
        Program::script("archive", archive),
        Program::new("pigz", "pigz -c -n -p 4 pigz.txt"),
        Program::script("batch", batch),
        primecount(sizes.draw(280_000_000_000)),
        Program::new(
            "stencil",
            format!("bench-stencil {}", sizes.draw_arguments(44)),
        ),
        Program::new("gm", "gm convert gm.ppm -paint 10 ppm:-"),
        Program::new("magick", "magick magick.ppm -fx u*u*u+(1-u)*u/2 ppm:-"),
    ];

    // Borrowers with static loops, thread pools or processes.
    fs::write("xz.txt", inputs::text(sizes.draw(800 << 10)))?;
    fs::write("zstd.txt", inputs::text(sizes.draw(8000 << 10)))?;
    programs.extend([clustalo(sizes.draw(14))?, fasttree(sizes.draw(130))?]);
    for (file, text) in [("pool.py", POOL), ("Makefile", MAKEFILE), ("unit.c", UNIT)] {
        fs::write(file, text)?;
    }
    let units = sizes.draw(16);
    let make = format!("exec make -sB -j$(OMP_NUM_THREADS= nproc) UNITS={units}");
    programs.extend([
        Program::new("xz", "xz -c -1 -T0 --block-size=16KiB xz.txt"),
        Program::new("zstd", "zstd -c -T0 -B512KiB zstd.txt"),
        Program::script("make", &make),
        Program::new("pool", format!("python3 -S pool.py {}", sizes.draw(12_000))),
        Program::new("blas", format!("bench-blas {}", sizes.draw(40))),
        Program::new("fft", format!("bench-fft {}", sizes.draw(40))),
    ]);
    programs.push(redis(sizes.draw(2400)));
    Ok(programs)
}
