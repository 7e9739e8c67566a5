// SPDX-License-Identifier: GPL-2.0

//! How decisions and memory grow with the threads and the machine.
//!
//! Each function prints its table and returns its figures. With a `folder` it makes a full run and
//! leaves its raw runs there; without one, a quick run.

use super::Figures;
use anyhow::{bail, Result};
use std::path::Path;

pub(super) fn in_guest(_folder: Option<&Path>) -> Result<Figures> {
    bail!("this part is not written yet")
}

pub(super) fn on_host(_folder: Option<&Path>) -> Result<Figures> {
    bail!("this part is not written yet")
}
