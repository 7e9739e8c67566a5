// SPDX-License-Identifier: GPL-2.0

//! The tables, which are reStructuredText, and the JSON files.

use super::results::{self, Results};
use super::workload::Workload;
use crate::options::name;
use clap::ValueEnum;
use serde_json::{json, Value};

pub fn print(results: &Results) {
    println!("\nMean time of a run, CPU share and run-queue wait (measured)\n");
    let heading = [
        "Workload", "Variant", "Program", "Seconds", "CPUs", "Waiting",
    ];
    print_table(heading, &times(results));

    println!("\nFigures, with 95% intervals (measured)\n");
    let figures = results::figures(results).into_iter();
    let rows = figures.map(|(name, ratio)| [format!("``{name}``"), ratio.to_string()]);
    print_table(["Figure", "Value"], &Vec::from_iter(rows));
    println!("\nEach program's output was the same in every run with the same input.");
}

fn times(results: &Results) -> Vec<[String; 6]> {
    let mut rows = Vec::new();
    for &workload in Workload::value_variants() {
        for variant in workload.variants() {
            for (index, &program) in workload.programs().iter().enumerate() {
                let Some(summary) = results.summary(workload, variant, index) else {
                    continue;
                };
                rows.push([
                    name(workload),
                    name(variant),
                    program.into(),
                    format!("{:.3}", summary.wall),
                    format!("{:.2}", summary.cpu_share),
                    format!("{:.0}%", summary.waiting * 100.0),
                ]);
            }
        }
    }
    rows
}

fn print_table<const COLUMNS: usize>(heading: [&str; COLUMNS], rows: &[[String; COLUMNS]]) {
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        let cells = rows.iter().map(|row| row[column].len());
        cells.fold(heading[column].len(), usize::max)
    });
    let print_row = |row: &[String; COLUMNS]| {
        let cells = (row.iter().zip(widths)).map(|(cell, width)| format!("{cell:width$}"));
        println!("{}", Vec::from_iter(cells).join("  ").trim_end());
    };
    let border = widths.map(|width| "=".repeat(width));
    let top = [&border, &heading.map(String::from), &border];
    (top.into_iter().chain(rows).chain([&border])).for_each(print_row);
}

/// Every run that counted.
pub fn raw_runs(results: &Results) -> Value {
    let trials = results.0.iter().map(|trial| {
        let runs = (trial.runs.iter()).map(|runs| Value::from_iter(runs.iter().map(Value::from)));
        json!({
            "workload": name(trial.workload),
            "variant": name(trial.variant),
            "repeat": trial.repeat,
            "runs": Value::from_iter(trial.workload.programs().iter().copied().zip(runs)),
        })
    });
    json!({ "trials": Value::from_iter(trials) })
}
