// SPDX-License-Identifier: GPL-2.0

//! `corralctl status`.

#[cfg(test)]
mod tests;
mod text;

use crate::{
    failure::Failure,
    snapshot::{Extent, Snapshot},
};
use corral_io::print;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn show(arguments: &Arguments) -> Result<(), Failure> {
    let output = match arguments.json {
        true => Snapshot::require(Extent::Everything)?.to_json(),
        false => text::render(&Snapshot::require(Extent::Quiet)?),
    };
    Ok(print(&output)?)
}
