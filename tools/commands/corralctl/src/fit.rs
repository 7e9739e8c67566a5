// SPDX-License-Identifier: GPL-2.0

//! `corralctl fit`: turns the loop times of a training build into a model for `corral-cc`.

pub(crate) mod output;
mod regression;
mod runs;
mod timing;

use anyhow::{bail, ensure, Context, Result};
use corral_io::{escape::printable, print, table};
use runs::{Run, Runs};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};
use timing::Timing;

/// A model begins with this and its version.
const MAGIC: &str = "corral-beacon-model ";
const VERSION: u32 = 2;
const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_LOOPS: usize = 32;
/// The compiler reads no more.
const MAX_MODEL_BYTES: usize = 16 << 20;
const MAX_NESTS: usize = 10_000;
const MAX_NAME_CHARS: usize = 100;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// What a program built with --corral-train wrote to CORRAL_BEACON_LOG
    #[arg(required = true)]
    logs: Vec<PathBuf>,

    /// The model, for corral-cc --corral-model=FILE
    #[arg(long, short, value_name = "FILE", default_value = "beacons.model")]
    output: PathBuf,
}

struct Nest {
    function: String,
    runs: Runs,
    /// For each loop whose trip count is unknown, the sum of the means that the runs have stated.
    trips: Vec<Option<f64>>,
}

/// By id and shape.
type Nests = BTreeMap<(u64, u64), Nest>;

/// Adds a timed run, given the `words` after its kind. `None` if the line is damaged.
fn add(nests: &mut Nests, words: &[&str]) -> Option<()> {
    let [id, shape, function, _, _, bytes, _, ns, loops @ ..] = words else {
        return None;
    };
    let count = |text: &str| Some(text.parse::<u64>().ok()? as f64);
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (key, ns) = ((hex(id)?, hex(shape)?), count(ns)?);
    if ns == 0.0 || !(1..=MAX_LOOPS).contains(&loops.len()) {
        return None;
    }
    let nest = nests.entry(key).or_insert_with(|| Nest {
        function: printable(function).chars().take(MAX_NAME_CHARS).collect(),
        runs: Runs::default(),
        trips: vec![None; loops.len()],
    });
    let mut iterations = Vec::new();
    for (word, sum) in loops.iter().zip(&mut nest.trips) {
        let (done, trips) = word.split_once('/').unzip();
        iterations.push(count(done.unwrap_or(word))?);
        *sum = match trips {
            Some(trips) => Some(count(trips)? + sum.unwrap_or(0.0)),
            None => None,
        };
    }
    let run = Run {
        footprint_bytes: count(bytes)?,
        iterations,
        ns,
    };
    (nest.trips.len() == loops.len()).then(|| nest.runs.add(run))
}

/// A log has a line for each run of a loop and no limit on its size, so it is read line by line.
fn read(path: &Path, nests: &mut Nests) -> Result<()> {
    let (mut file, mut line) = (BufReader::new(File::open(path)?), Vec::new());
    for number in 1u64.. {
        line.clear();
        let mut limited = file.by_ref().take(MAX_LINE_BYTES);
        if limited.read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let text = String::from_utf8_lossy(&line);
        match &Vec::from_iter(text.trim_start_matches('\u{feff}').split_ascii_whitespace())[..] {
            // The others were timed beside other jobs, and only if they were long.
            [] | ["1", "fired", ..] => {}
            ["1", "timed", words @ ..] => {
                ensure!(
                    text.ends_with('\n'),
                    "line {number} is cut short, or has more than 64 KiB"
                );
                add(nests, words).with_context(|| format!("line {number} is damaged"))?;
            }
            _ => bail!("line {number} is not of a log of beacons, version 1"),
        }
        ensure!(
            nests.len() <= MAX_NESTS,
            "it has more than {MAX_NESTS} different loops"
        );
    }
    Ok(())
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let (output, mut nests) = (output::prepare(&arguments.output, MAGIC)?, Nests::new());
    for path in &arguments.logs {
        read(path, &mut nests).with_context(|| format!("cannot read {path:?}"))?;
    }
    ensure!(
        !nests.is_empty(),
        "no loop was timed; build with corral-cc --corral-train, and run that with \
         CORRAL_BEACON_LOG set"
    );

    let mut lines = vec![format!("{MAGIC}{VERSION}")];
    let mut rows = vec![["RUNS", "ERROR", "FUNCTION"].map(String::from)];
    for ((id, shape), nest) in nests {
        let (timing, runs) = (
            Timing::fit(&nest.runs.typical(), nest.trips.len()),
            nest.runs.count(),
        );
        let mut line = format!(
            "{id:016x} {shape:016x} {} {:.6e}",
            nest.function, timing.fixed_ns
        );
        for (ns, trips) in timing.iteration_ns.iter().zip(nest.trips) {
            line += &format!(" {ns:.6e}");
            line.extend(trips.map(|sum| format!("/{}", (sum / runs as f64).round() as u64)));
        }
        for knee in timing.knees {
            line += &format!(" {:.3e}@{:.0}", knee.extra_ns, knee.bytes);
        }
        lines.push(line);
        let percent = 100.0 * timing.error;
        rows.push([runs.to_string(), format!("{percent:.0}%"), nest.function]);
    }
    let checksum = crc32fast::hash(lines.concat().as_bytes());
    lines.push(format!("end {checksum:08x}\n"));
    let model = lines.join("\n");
    ensure!(
        model.len() <= MAX_MODEL_BYTES,
        "the model would have more than 16 MiB; fit each program's log by itself"
    );
    output.write(model.as_bytes())?;
    print(table(rows))
}
