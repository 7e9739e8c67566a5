// SPDX-License-Identifier: GPL-2.0

//! Families of samples, which display in Prometheus's text format 0.0.4 and serialize as JSON.
//!
//! The `prometheus` crate's encoder copies and escapes the labels anew for each sample, which
//! takes over twice as long, and it cannot write untyped metrics.

use corral_io::escape::printable;
use serde::{Serialize, Serializer};
use serde_json::{Number, Value};
use std::{borrow::Cow, fmt, rc::Rc};

#[derive(Serialize)]
pub(super) struct Metrics {
    pub(super) version: u32,
    #[serde(rename = "metrics")]
    pub(super) families: Vec<Family>,
}

#[derive(Serialize)]
pub(super) struct Family {
    name: String,
    #[serde(rename = "type")]
    pub(super) kind: &'static str,
    help: &'static str,
    pub(super) samples: Vec<Sample>,
}

#[derive(Serialize)]
pub(super) struct Sample {
    labels: Labels,
    value: Number,
}

/// Cheap to clone, so that all the samples of an application share one escaped copy of its name.
#[derive(Clone)]
pub(super) struct Labels {
    pairs: Rc<[(&'static str, String)]>,
    /// The pairs in the text format, such as `{id="1",name="xz"}`.
    text: Rc<str>,
}

impl Metrics {
    /// Adds the family `corral_NAME`. By convention, only a counter's name ends in `_total`.
    pub(super) fn family(&mut self, name: &str, help: &'static str) -> &mut Family {
        let is_counter = name.ends_with("_total");
        self.families.push(Family {
            name: format!("corral_{name}"),
            kind: if is_counter { "counter" } else { "gauge" },
            help,
            samples: Vec::new(),
        });
        self.families.last_mut().expect("one was just added")
    }
}

impl Family {
    /// `value` is a number or a `bool`. `None` stands for an unknown value, which has no sample.
    pub(super) fn add(&mut self, labels: impl Into<Labels>, value: impl Into<Value>) {
        let value = match value.into() {
            Value::Number(number) => number,
            Value::Bool(flag) => u8::from(flag).into(),
            _ => return,
        };
        let labels = labels.into();
        self.samples.push(Sample { labels, value });
    }
}

/// Without the line break at the end.
impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, family @ Family { name, help, .. }) in self.families.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "\n" })?;
            write!(f, "# HELP {name} {help}\n# TYPE {name} {}", family.kind)?;
            for Sample { labels, value } in &family.samples {
                write!(f, "\n{name}{} {value}", labels.text)?;
            }
        }
        Ok(())
    }
}

impl<const N: usize> From<[(&'static str, &str); N]> for Labels {
    fn from(pairs: [(&'static str, &str); N]) -> Self {
        let mut text = String::with_capacity(128);
        for (name, value) in pairs {
            let separator = if text.is_empty() { "{" } else { "," };
            text.extend([separator, name, "=\"", &escaped(value), "\""]);
        }
        Self {
            pairs: pairs.map(|(name, value)| (name, value.into())).into(),
            text: (text + if N == 0 { "" } else { "}" }).into(),
        }
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.pairs.iter().map(|(name, value)| (name, value)))
    }
}

/// The format has escapes for three characters only. Others that could control a terminal are
/// spelled out first, and so reach Prometheus in that form.
fn escaped(text: &str) -> Cow<'_, str> {
    let is_plain = |byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'\\' | b'"');
    if text.bytes().all(is_plain) {
        return text.into();
    }
    let lines = text.split('\n').map(printable);
    let lines = lines.map(|line| line.replace('\\', r"\\").replace('"', r#"\""#));
    Vec::from_iter(lines).join(r"\n").into()
}
