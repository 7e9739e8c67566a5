// SPDX-License-Identifier: GPL-2.0

//! How well the model did, for people and for programs.

use super::{
    validation::{Part, Score, Trained},
    Program,
};
use corral_io::escape::printable;
use corral_plugins::recorder::CORE_TYPES;
use serde_json::{json, Value};
use std::{iter::zip, path::Path};

const MODELLED: &str = "The counters are modelled: this shows that the pipeline works, not that \
                        the model is accurate on silicon.";

pub(super) struct Report<'a> {
    pub(super) evidence: &'static str,
    pub(super) output: &'a Path,
    pub(super) programs: &'a [Program],
    /// Each command, and why.
    pub(super) left_out: &'a [(String, String)],
    pub(super) trained: &'a Trained,
}

impl Report<'_> {
    pub(super) fn text(&self) -> String {
        let mut lines = vec![format!(
            "Trained on {} programs ({}), and wrote {:?}.\n\
             Each error is that of a model which was fitted without the program.",
            self.programs.len(),
            self.evidence,
            self.output
        )];
        for (name, part) in zip(CORE_TYPES, &self.trained.parts) {
            let features = feature_names(part).join(", ");
            lines.push(format!(
                "\nOn {name} cores: {} steps; counted: {features}",
                part.steps
            ));
            lines.push("  WINDOWS  FACTOR  ERROR  CONSTANT  CORRELATION  PROGRAM".into());
            let commands = self.programs.iter().map(|it| printable(&it.command));
            lines.extend(zip(&part.by_program, commands).map(|(it, command)| row(it, &command)));
            lines.push(row(&part.overall, "(all)"));
        }
        lines.push(String::new());
        for (command, reason) in self.left_out {
            lines.push(format!("Left out {}: {reason}", printable(command)));
        }
        lines.extend(self.caveats());
        lines.join("\n").trim_end().into()
    }

    /// Within a version, keys are only ever added.
    pub(super) fn json(&self) -> Value {
        let left_out = self.left_out.iter();
        let left_out =
            left_out.map(|(command, reason)| json!({"command": command, "reason": reason}));
        let mut object = json!({
            "version": 1,
            "evidence": self.evidence,
            "output": self.output.to_string_lossy(),
            "left_out": Value::from_iter(left_out),
            "caveats": self.caveats(),
        });
        for (name, part) in zip(CORE_TYPES, &self.trained.parts) {
            let programs = zip(self.programs, &part.by_program).map(|(program, own)| {
                let mut object = score(own);
                object["command"] = program.command.as_str().into();
                object
            });
            object[name] = score(&part.overall);
            object[name]["programs"] = programs.collect();
            object[name]["features"] = feature_names(part).into();
            object[name]["steps"] = part.steps.into();
        }
        object
    }

    fn caveats(&self) -> Vec<String> {
        let parts = zip(CORE_TYPES, &self.trained.parts);
        let poor =
            parts.filter(|(_, it)| it.overall.mean_absolute_error >= it.overall.constant_error);
        let poor = poor.map(|(name, _)| {
            format!("On {name} cores the model is no better than a constant; try more programs.")
        });
        let modelled = (self.evidence == "modelled").then(|| MODELLED.into());
        poor.chain(modelled).collect()
    }
}

fn feature_names(part: &Part) -> Vec<&'static str> {
    part.features.iter().map(|it| it.name()).collect()
}

fn row(score: &Score, name: &str) -> String {
    let correlation = score
        .correlation
        .map_or("-".into(), |it| format!("{it:.2}"));
    format!(
        "  {:7}  {:6.3}  {:5.3}  {:8.3}  {correlation:>11}  {name}",
        score.windows, score.mean_factor, score.mean_absolute_error, score.constant_error
    )
}

fn score(score: &Score) -> Value {
    json!({
        "windows": score.windows,
        "mean_factor": score.mean_factor,
        "mean_absolute_error": score.mean_absolute_error,
        "constant_error": score.constant_error,
        "correlation": score.correlation,
    })
}
