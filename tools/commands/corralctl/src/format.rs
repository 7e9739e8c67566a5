// SPDX-License-Identifier: GPL-2.0

//! The choice between text and JSON, and how JSON is written.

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
        print(ascii_json(&Self::versioned(object)?))
    }

    /// `object` with the version of its format.
    pub(crate) fn versioned(object: impl Serialize) -> Result<serde_json::Value> {
        let mut object = serde_json::to_value(object)?;
        object["version"] = JSON_VERSION.into();
        Ok(object)
    }
}

/// `value` as JSON in printable ASCII. `serde_json` alone lets through DEL, the C1 controls and
/// the bidirectional overrides, with which a name could control a terminal.
pub(crate) fn ascii_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("every map has strings for keys");
    if json.is_ascii() && !json.contains('\x7f') {
        return json;
    }
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => ascii.push(byte.into()),
            _ => ascii += &format!("\\u{unit:04x}"),
        }
    }
    ascii
}
