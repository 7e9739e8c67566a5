// SPDX-License-Identifier: GPL-2.0

//! `corralctl top`.

use crate::failure::Failure;

#[derive(clap::Args)]
pub(crate) struct Arguments {}

pub(crate) fn run(_: &Arguments) -> Result<(), Failure> {
    Err(Failure::new(1, "top is not built yet"))
}
