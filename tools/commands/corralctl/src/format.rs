// SPDX-License-Identifier: GPL-2.0

//! The choice between text and JSON.

use anyhow::Result;
use corral_io::print;
use serde_json::Value;

/// Within a version, keys are only ever added.
const JSON_VERSION: u32 = 1;

#[derive(clap::Args)]
pub(crate) struct Format {
    /// Print one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

impl Format {
    /// Prints `text`, or `object` with its version.
    pub(crate) fn print(&self, text: &str, mut object: Value) -> Result<()> {
        object["version"] = JSON_VERSION.into();
        match self.json {
            true => print(&object.to_string()),
            false => print(text),
        }
    }
}
