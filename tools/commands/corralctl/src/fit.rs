// SPDX-License-Identifier: GPL-2.0

//! `corralctl fit`: turns the loop times of a training build into a model for `corral-cc`.

mod regression;

use crate::destination;
use anyhow::{bail, ensure, Context, Result};
use corral_io::escape::printable;
use regression::Regression;
use std::{
    collections::BTreeMap,
    fmt::Write,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

const HEADER: &str = "corral-beacon-model 1";
const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_LOOPS: usize = 32;
/// With these, a model stays within the 16 MiB that the compiler reads.
const MAX_NESTS: usize = 10_000;
const NAME_CHARS: usize = 100;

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
    regression: Regression,
    /// For each loop whose trip count is unknown, the sum of the means that the runs have stated.
    trips: Vec<Option<f64>>,
}

/// By id and shape.
type Nests = BTreeMap<(u64, u64), Nest>;

/// `None` if the line is damaged.
fn add(nests: &mut Nests, words: &[&str]) -> Option<()> {
    let [id, shape, function, _, _, _, _, ns, loops @ ..] = words else {
        return None;
    };
    let count = |text: &str| text.parse::<u64>().ok().map(|it| it as f64);
    let loops = loops.iter().map(|word| match word.split_once('/') {
        Some((iterations, trips)) => Some((count(iterations)?, Some(count(trips)?))),
        None => Some((count(word)?, None)),
    });
    let (iterations, trips): (Vec<_>, Vec<_>) =
        loops.collect::<Option<Vec<_>>>()?.into_iter().unzip();
    let key = (
        u64::from_str_radix(id, 16).ok()?,
        u64::from_str_radix(shape, 16).ok()?,
    );
    let ns = count(ns).filter(|&it| it > 0.0 && (1..=MAX_LOOPS).contains(&trips.len()))?;
    let nest = nests.entry(key).or_insert_with(|| Nest {
        function: printable(function).chars().take(NAME_CHARS).collect(),
        regression: Regression::new(trips.len()),
        trips: vec![None; trips.len()],
    });
    (nest.trips.len() == trips.len() && !function.is_empty()).then_some(())?;
    nest.regression.add(&iterations, ns);
    for (sum, trips) in nest.trips.iter_mut().zip(trips) {
        *sum = trips.map(|it| it + sum.unwrap_or(0.0));
    }
    Some(())
}

fn read(path: &Path, nests: &mut Nests) -> Result<()> {
    let (mut file, mut line) = (BufReader::new(File::open(path)?), Vec::new());
    for number in 1u64.. {
        line.clear();
        if file
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)?
            == 0
        {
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
    let (destination, mut nests) = (destination::for_user(&arguments.output)?, Nests::new());
    if destination.has_content() {
        let mut start = Vec::new();
        File::open(destination.path())?
            .take(HEADER.len() as u64)
            .read_to_end(&mut start)?;
        ensure!(
            start == HEADER.as_bytes(),
            "{:?} is not a model; choose another --output",
            arguments.output
        );
    }
    for path in &arguments.logs {
        read(path, &mut nests).with_context(|| format!("cannot read {path:?}"))?;
    }
    ensure!(!nests.is_empty(), "no loop was timed; build with corral-cc --corral-train, and run that with CORRAL_BEACON_LOG set");

    let (mut lines, mut table) = (
        vec![HEADER.to_string()],
        String::from("    RUNS  ERROR  FUNCTION\n"),
    );
    for (
        (id, shape),
        Nest {
            function,
            regression,
            trips,
        },
    ) in &nests
    {
        let (times, runs) = (regression.solve(), regression.runs());
        let mut line = format!("{id:016x} {shape:016x} {function} {:.6e}", times[0]);
        for (ns, trips) in times[1..].iter().zip(trips) {
            write!(line, " {ns:.6e}")?;
            line.extend(trips.map(|sum| format!("/{}", (sum / runs).round() as u64)));
        }
        lines.push(line);
        writeln!(
            table,
            "{runs:8} {:5.0}%  {function}",
            100.0 * regression.error(&times)
        )?;
    }
    lines.push(format!(
        "end {:08x}\n",
        crc32fast::hash(lines.concat().as_bytes())
    ));
    destination.replace_with(destination.draft(lines.join("\n").as_bytes())?)?;
    // The model is saved, whether or not anyone reads this.
    let _ = std::io::Write::write_all(&mut std::io::stdout(), table.as_bytes());
    Ok(())
}
