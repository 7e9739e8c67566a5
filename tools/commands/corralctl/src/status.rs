// SPDX-License-Identifier: GPL-2.0

//! `corralctl status`.

#[cfg(test)]
mod tests;
mod text;

use crate::snapshot::{ascii_json, Purpose, Snapshot};
use corral_io::print;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn show(arguments: &Arguments) -> anyhow::Result<()> {
    if arguments.json {
        print(ascii_json(&Snapshot::require(Purpose::Json)?))
    } else {
        print(text::render(&Snapshot::require(Purpose::Status)?))
    }
}
