// SPDX-License-Identifier: GPL-2.0

//! The report as an SVG picture: for each program, its ways and a bar for its slowdown.

use super::{count, figures, Report};
use crate::{workloads::Workload, Outcome, Program};
use corral_io::chart::{decimals, round_step, COLOURS};
use corral_io::escape::{shortened, xml};

const WIDTH: f64 = 880.0;
const ROW: f64 = 20.0;
const MARGIN: f64 = 16.0;
const NAME_LENGTH: usize = 20;
const GROUP_X: f64 = 190.0;
const WAYS_X: f64 = 240.0;
const WAYS_WIDTH: f64 = 180.0;
const BARS_X: f64 = 450.0;
const BARS_WIDTH: f64 = 250.0;
const FAINT: &str = "#e4e4e4";
const CAPTION: &str = r##" fill="#555""##;
const BOLD: &str = r#" font-weight="bold""#;

pub(crate) fn render(report: &Report) -> String {
    let programs = report.outcomes().flat_map(|it| &it.programs);
    let mut plot = Plot {
        body: String::new(),
        y: MARGIN,
        ways: report.ways,
        axis: Axis::up_to(programs.map(|it| it.slowdown).fold(1.0, f64::max)),
    };
    plot.text(
        MARGIN,
        &report.title(),
        &format!(r#"{BOLD} font-size="16""#),
    );
    plot.y += ROW;
    let workloads = count(report.runs.len() as u32, "workload");
    let mean = format!("Mean of {workloads}: {}", figures(&report.mean()));
    plot.text(MARGIN, &mean, "");
    plot.y += ROW;
    for (number, (workload, outcome)) in (1..).zip(&report.runs) {
        plot.workload(number, workload, outcome);
    }

    let (height, title, body) = (plot.y + MARGIN, xml(&report.title()), plot.body);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"
 viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">
<title>{title}</title>
<rect width="{WIDTH}" height="{height}" fill="white"/>
{body}</svg>
"#
    )
}

/// The scale of every bar. It starts at a slowdown of 1.
#[derive(Clone, Copy)]
struct Axis {
    step: f64,
    steps: u32,
}

impl Axis {
    /// At most five round steps.
    fn up_to(slowdown: f64) -> Self {
        let span = (slowdown - 1.0).max(0.05);
        let step = round_step(span);
        let steps = (span / step).ceil() as u32;
        Self { step, steps }
    }

    fn length(self, slowdown: f64) -> f64 {
        (slowdown - 1.0).max(0.0) / (self.step * f64::from(self.steps)) * BARS_WIDTH
    }
}

struct Plot {
    body: String,
    /// The top of the current row.
    y: f64,
    ways: u32,
    axis: Axis,
}

impl Plot {
    fn workload(&mut self, number: u32, workload: &Workload, outcome: &Outcome) {
        self.y += ROW;
        let heading = format!("Workload {number}: {}", figures(&outcome.metrics));
        self.text(MARGIN, &heading, BOLD);
        self.y += ROW;
        self.captions(outcome.programs.len());
        self.y += ROW;

        let mut rows = Vec::from_iter(workload.names.iter().zip(&outcome.programs));
        rows.sort_by_key(|(_, it)| (it.group, it.allotment.ways));
        for (name, program) in rows {
            self.program(name, program);
            self.y += ROW;
        }
    }

    /// The titles of the columns, and the grid for `rows` rows below them.
    fn captions(&mut self, rows: usize) {
        self.text(MARGIN, "program", CAPTION);
        self.text(GROUP_X, "group", CAPTION);
        self.text(WAYS_X, "cache ways it may fill", CAPTION);
        self.text(BARS_X + BARS_WIDTH + 24.0, "slowdown", CAPTION);
        let decimals = decimals(self.axis.step);
        for step in 0..=self.axis.steps {
            let slowdown = 1.0 + f64::from(step) * self.axis.step;
            let x = BARS_X + self.axis.length(slowdown);
            let style = format!(r#"{CAPTION} text-anchor="middle""#);
            self.text(x, &format!("{slowdown:.decimals$}"), &style);
            self.rectangle([x, self.y + ROW, 1.0, rows as f64 * ROW], FAINT);
        }
    }

    fn program(&mut self, name: &str, program: &Program) {
        self.text(MARGIN, &shortened(name, NAME_LENGTH), "");
        self.text(GROUP_X, &program.group.to_string(), "");
        let colour = COLOURS[program.group as usize % COLOURS.len()];
        let (y, height) = (self.y + 3.0, ROW - 6.0);

        let width = WAYS_WIDTH / f64::from(self.ways);
        for way in 0..self.ways {
            let is_its = program.allotment.ways.contains(way);
            let x = WAYS_X + f64::from(way) * width;
            let colour = if is_its { colour } else { FAINT };
            self.rectangle([x, y, width - 2.0, height], colour);
        }

        let length = self.axis.length(program.slowdown).max(1.0);
        self.rectangle([BARS_X, y, length, height], colour);
        let mut label = format!("{:.3}", program.slowdown);
        if let Some(cap) = program.allotment.cap_mbps {
            label += &format!(" at {cap} MB/s");
        }
        self.text(BARS_X + BARS_WIDTH + 24.0, &label, "");
    }

    fn text(&mut self, x: f64, text: &str, style: &str) {
        let (y, text) = (self.y + 14.0, xml(text));
        self.body += &format!("<text x=\"{x:.1}\" y=\"{y}\"{style}>{text}</text>\n");
    }

    fn rectangle(&mut self, [x, y, width, height]: [f64; 4], colour: &str) {
        self.body += &format!(
            "<rect x=\"{x:.1}\" y=\"{y}\" width=\"{width:.1}\" height=\"{height}\" \
             fill=\"{colour}\"/>\n"
        );
    }
}
