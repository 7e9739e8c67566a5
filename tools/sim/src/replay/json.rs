// SPDX-License-Identifier: GPL-2.0

//! A replay's report for programs. Within a version, keys are only ever added.
//!
//! It is written as the replay goes, because it can be far larger than the recording.

use super::{
    command::Replay,
    items::{items, Content},
    names::Identity,
    NamedOutcome,
};
use serde::{
    ser::{SerializeMap, SerializeSeq},
    Serialize, Serializer,
};
use std::{cell::RefCell, io};

#[derive(Serialize)]
struct NamedItem<'a> {
    #[serde(flatten)]
    content: Content<'a>,
    #[serde(flatten)]
    identity: Option<Identity>,
}

impl Serialize for NamedOutcome<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(items(self.0).map(|item| NamedItem {
            identity: self.1.identify(item.subject),
            content: item.content,
        }))
    }
}

/// Runs the replay when it is serialised.
struct Steps<'a, 'b>(RefCell<&'a mut Replay<'b>>);

impl Serialize for Steps<'_, '_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (mut steps, mut replay) = (out.serialize_seq(None)?, self.0.borrow_mut());
        replay.run(|step| steps.serialize_element(&step))?;
        steps.end()
    }
}

pub(super) fn write(mut out: impl io::Write, replay: &mut Replay) -> io::Result<()> {
    let mut serializer = serde_json::Serializer::new(&mut out);
    let mut report = serializer.serialize_map(None)?;
    report.serialize_entry("version", &1)?;
    report.serialize_entry("steps", &Steps(RefCell::new(replay)))?;
    report.serialize_entry("plugins", &Vec::from_iter(replay.plugins.values()))?;
    report.serialize_entry("error", &replay.error)?;
    SerializeMap::end(report)?;
    writeln!(out)
}
