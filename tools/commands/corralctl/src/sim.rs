// SPDX-License-Identifier: GPL-2.0

//! `corralctl sim`. It needs no module; the work is done in `corral_sim`.

use crate::failure::{warn, Failure};
use corral_sim::Catalog;

pub(crate) use corral_sim::command::Arguments;

pub(crate) fn run(arguments: &Arguments) -> Result<(), Failure> {
    Ok(arguments.run(&Catalog::builtin(), |message| warn(message))?)
}
