// SPDX-License-Identifier: GPL-2.0

//! Debian's programs and their inputs, sized to take about 0.6 s alone on `cache8`.
//!
//! Its caches are a twentieth of real ones, so blocks, windows and tables are small to match.

use crate::programs::Program;
use crate::{inputs, system};
use anyhow::Result;
use corral_algorithms::Class::{self, Light, Sensitive, Streaming};
use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

/// For each of these there is a text of so many KiB, named as in `100k`. The last is the longest.
const TEXTS_KB: [usize; 7] = [100, 240, 400, 470, 560, 850, 3000];
/// `huge` and `huge.copy` have the longest text so many times.
const HUGE_COPIES: usize = 20;

/// Writes the inputs into the working directory.
pub fn write_inputs() -> Result<()> {
    let text = inputs::text(TEXTS_KB[TEXTS_KB.len() - 1] << 10);
    for kb in TEXTS_KB {
        fs::write(format!("{kb}k"), &text[..kb << 10])?;
    }
    for name in ["huge", "huge.copy"] {
        let mut file = File::create(name)?;
        (0..HUGE_COPIES).try_for_each(|_| file.write_all(&text))?;
    }
    let words = text[..16 << 10].split(u8::is_ascii_whitespace);
    fs::write("words", Vec::from_iter(words).join(&b'\n'))?;
    system::output(Command::new("bzip2").args(["-2", "--keep", "400k"]))?;
    Ok(())
}

/// A command whose last argument has spaces.
fn with_text(name: &'static str, command: &str, text: &str) -> Program {
    let mut program = Program::new(name, command);
    program.command.push(text.into());
    program
}

/// A command that reads `file` so many `times`.
fn rereading(name: &'static str, command: &str, file: &str, times: usize) -> Program {
    Program::new(
        name,
        format!("{command}{}", format!(" {file}").repeat(times)),
    )
}

/// Each has the class that [`super::classes`] measures for it. The mixes are drawn from this list,
/// so a change to its classes or its order changes them.
#[rustfmt::skip]
pub fn single_threaded() -> Vec<(Class, Program)> {
    vec![
        (Streaming, Program::script("cmp", "cmp huge huge.copy && echo same")),
        (Streaming, rereading("tail", "tail -n +999999", "3000k", 33)),
        (Streaming, with_text("perl_find", "perl -e",
            "$a = 'a' x 4e6; $n += index $a, 'b' for 1 .. 90; print $n")),
        (Sensitive, Program::new("bzip2", "bzip2 -1 -c 240k")),
        (Sensitive, rereading("bunzip2", "bzip2 -dc", "400k.bz2", 2)),
        (Sensitive, Program::new("xz", "xz -T1 --lzma2=preset=6,dict=64k -c 100k")),
        (Sensitive, Program::new("zstd", "zstd --single-thread --no-asyncio -7 --zstd=wlog=18,hlog=16,clog=16 -c 470k")),
        (Sensitive, Program::new("gzip", "gzip -9 -n -c 560k")),
        (Sensitive, Program::new("sort", "sort --parallel=1 3000k")),
        (Sensitive, Program::new("grep", "grep -o -F -f words 850k")),
        (Sensitive, with_text("mawk", "mawk",
            "BEGIN { while (getline < \"850k\") for (i = 1; i <= NF; i++) n[$i]++; print length(n) }")),
        (Sensitive, with_text("perl_words", "perl -e",
            "open F, '560k'; while (<F>) { $n{$_}++ for split } print scalar keys %n")),
        (Sensitive, with_text("sqlite", "sqlite3 :memory:",
            "CREATE TABLE t (k INTEGER PRIMARY KEY, v); \
             INSERT INTO t SELECT value * 7919 % 23003, hex(value * value) FROM generate_series(1, 23000); \
             SELECT count(*) FROM t")),
        // These two stream their input, but through a buffer that needs more than two ways.
        (Sensitive, rereading("wc", "wc -l", "huge", 2)),
        (Sensitive, rereading("cksum", "cksum", "huge", 2)),
        (Light, Program::new("primecount", "primecount -t1 500000000000")),
        (Light, rereading("md5sum", "md5sum", "3000k", 4)),
        (Light, rereading("b2sum", "b2sum", "3000k", 3)),
        (Light, rereading("sha512sum", "sha512sum", "3000k", 2)),
        (Light, Program::script("bc", "echo 'scale = 345; 4 * a(1)' | bc -l")),
    ]
}

/// Those and the multithreaded ones.
pub fn all() -> Vec<Program> {
    let pigz = |name, threads: usize| {
        rereading(
            name,
            &format!("pigz -n -b 32 -p {threads} -c"),
            "3000k",
            threads / 4,
        )
    };
    let single_threaded = single_threaded().into_iter().map(|(_, program)| program);
    Vec::from_iter(single_threaded.chain([pigz("pigz4", 4), pigz("pigz8", 8)]))
}
