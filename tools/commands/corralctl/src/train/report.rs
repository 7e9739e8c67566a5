// SPDX-License-Identifier: GPL-2.0

//! How well the model did, for people and for programs.

use super::validation::{Part, Score};
use corral_io::{escape::printable, table};
use corral_plugins::recorder::CORE_TYPES;
use serde::Serialize;
use std::{iter::zip, path::Path};

const MODELLED: &str = "The counters are modelled: this shows that the pipeline works, not that \
                        the model is accurate on silicon.";
const TITLES: [&str; 6] = [
    "WINDOWS",
    "FACTOR",
    "ERROR",
    "CONSTANT",
    "CORRELATION",
    "PROGRAM",
];

/// A command that is of no use for training.
#[derive(Serialize)]
pub(super) struct LeftOut {
    pub(super) command: String,
    pub(super) reason: String,
}

/// Within a version, keys are only ever added.
#[derive(Serialize)]
pub(super) struct Report<'a> {
    version: u32,
    evidence: &'static str,
    output: String,
    left_out: Vec<LeftOut>,
    caveats: Vec<String>,
    big: &'a Part,
    small: &'a Part,
}

impl<'a> Report<'a> {
    pub(super) fn new(
        evidence: &'static str,
        output: &Path,
        left_out: Vec<LeftOut>,
        parts: &'a [Part; 2],
    ) -> Self {
        let mut caveats = Vec::new();
        for (name, Part { overall, .. }) in zip(CORE_TYPES, parts) {
            if overall.mean_absolute_error >= overall.constant_error {
                caveats.push(format!(
                    "On {name} cores the model is no better than a constant; try more programs."
                ));
            }
        }
        caveats.extend((evidence == "modelled").then(|| MODELLED.into()));
        Self {
            version: 1,
            evidence,
            output: output.to_string_lossy().into(),
            left_out,
            caveats,
            big: &parts[0],
            small: &parts[1],
        }
    }

    pub(super) fn text(&self) -> String {
        let (count, evidence, output) = (self.big.programs.len(), self.evidence, &self.output);
        let mut lines = vec![format!(
            "Trained on {count} programs ({evidence}), and wrote {output:?}.\n\
             Each error is that of a model which was fitted without the program."
        )];
        for (name, part) in zip(CORE_TYPES, [self.big, self.small]) {
            let (steps, features) = (part.steps, part.features.join(", "));
            lines.push(format!(
                "\nOn {name} cores: {steps} steps; counted: {features}"
            ));
            let mut rows = vec![TITLES.map(String::from)];
            rows.extend(part.programs.iter().chain([&part.overall]).map(row));
            lines.extend(table(rows).lines().map(|line| format!("  {line}")));
        }
        lines.push(String::new());
        for LeftOut { command, reason } in &self.left_out {
            lines.push(format!("Left out {}: {reason}", printable(command)));
        }
        lines.extend_from_slice(&self.caveats);
        lines.join("\n").trim_end().into()
    }
}

fn row(score: &Score) -> [String; 6] {
    let correlation = score.correlation.map(|value| format!("{value:.2}"));
    [
        score.windows.to_string(),
        format!("{:.3}", score.mean_factor),
        format!("{:.3}", score.mean_absolute_error),
        format!("{:.3}", score.constant_error),
        correlation.unwrap_or("-".into()),
        printable(score.command.as_deref().unwrap_or("(all)")),
    ]
}
