// SPDX-License-Identifier: GPL-2.0

//! How decisions and memory grow with the threads and the machine.
//!
//! `Documentation/results/methods.rst` gives the method. Each function prints its table and returns
//! its figures. With a `folder` it makes a full run and leaves its raw runs there; without one, a
//! quick run.

mod changes;
mod policies;
mod probe;
mod rig;
mod sleepers;

use super::Figures;
use crate::schedule::save;
use anyhow::Result;
use serde_json::json;
use std::path::Path;

pub(super) use policies::run as on_host;

pub(super) fn in_guest(folder: Option<&Path>) -> Result<Figures> {
    let (rig, mut figures) = (rig::Rig::new()?, Figures::new());
    let changes = changes::run(&rig, &mut figures)?;
    let decisions = sleepers::run(&rig, folder.is_none(), &mut figures)?;
    println!("\nMeasured, with the testbed for counters, caches and types of core.");
    if let Some(folder) = folder {
        let runs =
            json!({"version": 2, "evidence": "measured", "changes": changes, "runs": decisions});
        save(folder, "overhead-scale-runs.json", &runs)?;
    }
    Ok(figures)
}
