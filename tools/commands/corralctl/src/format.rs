// SPDX-License-Identifier: GPL-2.0

//! The choice between text and JSON.

use crate::snapshot::ascii_json;
use anyhow::Result;
use corral_io::print;
use serde::Serialize;

/// Within a version, keys are only ever added.
const JSON_VERSION: u32 = 1;

#[derive(clap::Args)]
pub(crate) struct Format {
    /// Print one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

impl Format {
    /// Prints `text`, or `object` with its version and its keys sorted.
    pub(crate) fn print(&self, text: &str, object: impl Serialize) -> Result<()> {
        if !self.json {
            return print(text);
        }
        let mut object = serde_json::to_value(object)?;
        object["version"] = JSON_VERSION.into();
        print(ascii_json(&object))
    }
}
