// SPDX-License-Identifier: GPL-2.0

//! Families of samples, in Prometheus's text format 0.0.4 or as JSON.

use crate::snapshot::inert_json;
use corral_io::escape::printable;
use serde_json::{json, Map, Number, Value};

const PREFIX: &str = "corral_";

#[derive(Default)]
pub(super) struct Metrics(Vec<Family>);

pub(super) struct Family {
    name: String,
    kind: &'static str,
    help: &'static str,
    samples: Vec<(Vec<Label>, Number)>,
}

pub(super) type Label = (&'static str, String);

pub(super) fn label(name: &'static str, value: impl ToString) -> Label {
    (name, value.to_string())
}

impl Metrics {
    pub(super) fn gauge(&mut self, name: &str, help: &'static str) -> &mut Family {
        self.family(name, "gauge", help)
    }

    pub(super) fn counter(&mut self, name: &str, help: &'static str) -> &mut Family {
        self.family(&format!("{name}_total"), "counter", help)
    }

    pub(super) fn untyped(&mut self, name: &str, help: &'static str) -> &mut Family {
        self.family(name, "untyped", help)
    }

    fn family(&mut self, name: &str, kind: &'static str, help: &'static str) -> &mut Family {
        let index = self.0.len();
        self.0.push(Family {
            name: format!("{PREFIX}{name}"),
            kind,
            help,
            samples: Vec::new(),
        });
        &mut self.0[index]
    }

    fn families(&self) -> impl Iterator<Item = &Family> {
        self.0.iter().filter(|family| !family.samples.is_empty())
    }

    /// Without the line break at its end.
    pub(super) fn to_text(&self) -> String {
        let mut lines = Vec::new();
        for family @ Family { name, .. } in self.families() {
            lines.push(format!("# HELP {name} {}", family.help));
            lines.push(format!("# TYPE {name} {}", family.kind));
            for (labels, value) in &family.samples {
                lines.push(format!("{name}{} {value}", braced(labels)));
            }
        }
        lines.join("\n")
    }

    pub(super) fn to_json(&self) -> String {
        let sample = |(labels, value): &(Vec<Label>, Number)| {
            let labels = labels
                .iter()
                .map(|(name, text)| (name.to_string(), json!(text)));
            json!({"labels": Map::from_iter(labels), "value": value})
        };
        let families = self.families().map(|it| {
            let samples = Value::from_iter(it.samples.iter().map(sample));
            json!({"name": it.name, "type": it.kind, "help": it.help, "samples": samples})
        });
        inert_json(&json!({"version": 1, "metrics": Value::from_iter(families)}).to_string())
    }
}

impl Family {
    pub(super) fn add(&mut self, labels: impl Into<Vec<Label>>, value: impl Into<Number>) {
        self.samples.push((labels.into(), value.into()));
    }
}

fn braced(labels: &[Label]) -> String {
    let pairs = labels
        .iter()
        .map(|(name, text)| format!("{name}=\"{}\"", escaped(text)));
    match labels {
        [] => String::new(),
        _ => format!("{{{}}}", Vec::from_iter(pairs).join(",")),
    }
}

/// The format has escapes for three characters only. Others that could control a terminal are
/// spelled out first, and so reach Prometheus in that form.
fn escaped(text: &str) -> String {
    let lines = text.split('\n').map(printable);
    let lines = lines.map(|line| line.replace('\\', r"\\").replace('"', r#"\""#));
    Vec::from_iter(lines).join(r"\n")
}
