// SPDX-License-Identifier: GPL-2.0

//! A replay's report for programs. Within a version, keys are only ever added.
//!
//! It is written as the replay goes, because it can be far larger than the recording.

use super::{
    items::{items, Content},
    names::Identity,
    NamedOutcome, Step, Summary,
};
use serde::{Serialize, Serializer};
use std::io::{Result, Write};

/// What comes before the first step.
pub(super) const START: &[u8] = br#"{"version":1,"steps":["#;

#[derive(Serialize)]
struct NamedItem<'a> {
    #[serde(flatten)]
    content: Content<'a>,
    #[serde(flatten)]
    identity: Option<Identity>,
}

impl Serialize for NamedOutcome<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        out.collect_seq(items(self.0).map(|item| NamedItem {
            identity: self.1.identify(item.subject),
            content: item.content,
        }))
    }
}

pub(super) fn write_step(out: &mut impl Write, step: Step, is_first: bool) -> Result<()> {
    out.write_all(if is_first { b"" } else { b"," })?;
    Ok(serde_json::to_writer(out, &step)?)
}

pub(super) fn write_summary(out: &mut impl Write, summary: &Summary) -> Result<()> {
    let plugins = serde_json::to_string(&Vec::from_iter(summary.plugins.values()))?;
    let error = serde_json::to_string(&summary.error)?;
    writeln!(out, r#"],"plugins":{plugins},"error":{error}}}"#)
}
