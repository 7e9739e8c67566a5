// SPDX-License-Identifier: GPL-2.0

//! The report as an SVG picture: for each program, its ways and a bar for its slowdown.

use super::{count, figures, Runs};
use crate::{workloads::Workload, Outcome};
use anyhow::Result;
use corral_io::chart::FontStyle::{Bold, Italic, Normal};
use corral_io::chart::{self, text, Bar, Canvas, COLOURS, FAINT, ROW};
use corral_io::escape::shortened;
use corral_policy::Profile;
use corral_stats::metrics::Metrics;
use std::ops::Range;

const WIDTH: u32 = 1020;
const MAX_NAME_LENGTH: usize = 20;
/// Where each column starts, in pixels.
const NAME_X: u32 = 16;
const GROUP_X: u32 = 200;
const WAYS_X: u32 = 260;
const BARS_X: u32 = 480;
/// A workload also has a heading, the titles of the columns, the axis and a blank row.
const EXTRA_ROWS: u32 = 4;

pub(crate) fn render(title: &str, ways: u32, runs: &Runs<Profile, Outcome>) -> String {
    let outcomes = || runs.iter().map(|(_, outcome)| outcome);
    let programs = outcomes().flat_map(|outcome| &outcome.programs);
    let slowdowns = programs.map(|program| program.slowdown);
    let axis = 1.0..slowdowns.fold(1.05, f64::max);
    let rows = |outcome: &Outcome| outcome.programs.len() as u32 + EXTRA_ROWS;
    let workloads = count(runs.len() as u32, "workload");
    let mean = Metrics::mean(outcomes().map(|outcome| outcome.metrics));
    let mean = format!("Mean of {workloads}: {}", figures(&mean));

    let (mut top, height) = (4, outcomes().map(rows).sum::<u32>());
    chart::svg(WIDTH, top + height, |canvas| {
        text(canvas, (NAME_X, 1), title, Bold)?;
        text(canvas, (NAME_X, 2), &mean, Normal)?;
        for (number, (workload, outcome)) in (1..).zip(runs) {
            let heading = format!("Workload {number}: {}", figures(&outcome.metrics));
            text(canvas, (NAME_X, top), &heading, Bold)?;
            for (x, title) in [
                (NAME_X, "program"),
                (GROUP_X, "group"),
                (WAYS_X, "cache ways it may fill"),
                (BARS_X, "slowdown"),
            ] {
                text(canvas, (x, top + 1), title, Italic)?;
            }
            let (_, below) = canvas.split_vertically((top + 2) * ROW);
            draw_programs(&below, workload, outcome, ways, axis.clone())?;
            top += rows(outcome);
        }
        Ok(())
    })
}

fn draw_programs(
    canvas: &Canvas,
    workload: &Workload,
    outcome: &Outcome,
    ways: u32,
    axis: Range<f64>,
) -> Result<()> {
    let mut programs = Vec::from_iter(workload.names.iter().zip(&outcome.programs));
    programs.sort_by_key(|(_, program)| (program.group, program.allotment.ways));
    let mut bars = Vec::new();
    for (row, (name, program)) in (0..).zip(programs) {
        let name = shortened(name, MAX_NAME_LENGTH);
        text(canvas, (NAME_X, row), &name, Normal)?;
        text(canvas, (GROUP_X, row), &program.group.to_string(), Normal)?;

        let colour = COLOURS[program.group as usize % COLOURS.len()];
        let size = (BARS_X - WAYS_X - 28, ROW);
        let cache = canvas.clone().shrink((WAYS_X, row * ROW), size);
        for (way, cell) in (0..).zip(cache.split_evenly((1, ways as usize))) {
            let may_fill = program.allotment.ways.contains(way);
            let cell = cell.margin(4, 4, 0, 2);
            cell.fill(if may_fill { &colour } else { &FAINT })?;
        }

        let mut label = format!("{:.3}", program.slowdown);
        if let Some(cap) = program.allotment.cap_mbps {
            label += &format!(" at {cap} MB/s");
        }
        bars.push(Bar {
            value: program.slowdown,
            interval: None,
            colour,
            label,
        });
    }
    chart::bars(&canvas.split_horizontally(BARS_X).1, axis, &bars)
}
