// SPDX-License-Identifier: GPL-2.0

//! Ties a saved `peak_mbps` to its machine, so that a copy of the file misleads no other.

use super::File;
use crate::failure::warn;
use anyhow::Result;
use corral::CpuSet;
use corral_control::sysfs;
use corral_io::escape::quoted;
use procfs::{CpuInfo, Current, Meminfo};

pub(super) const SETTING: &str = "peak_mbps";
/// The key that says for which machine [`SETTING`] holds. If it is empty or absent, that is any.
pub(super) const MACHINE: &str = "peak_machine";

/// Describes what the peak depends on. Machines of the same build are not told apart.
pub(super) fn this_machine() -> Result<String> {
    let processors = CpuInfo::current()?;
    let model = processors.model_name(0).unwrap_or("unknown processor");
    let cpus = sysfs::read::<CpuSet>("cpus")?.len();
    let gibibytes = Meminfo::current()?.mem_total.div_ceil(1 << 30);
    Ok(format!("{model}, {cpus} CPUs, {gibibytes} GiB"))
}

/// The peak in force, if that was measured or set.
pub(super) fn worth_saving() -> Result<Option<String>> {
    Ok(match sysfs::read::<String>("peak_mbps_source")?.as_str() {
        "measured" | "set" => Some(sysfs::read(SETTING)?),
        _ => None,
    })
}

/// Whether `file` has a peak that was saved for another machine. If so, this warns of it.
pub(super) fn is_foreign(file: &File) -> Result<bool> {
    if file.peak_machine.is_empty() || file.setting(SETTING).is_none_or(|peak| peak == "auto") {
        return Ok(false);
    }
    let here = this_machine()?;
    let is_foreign = file.peak_machine != here;
    if is_foreign {
        let (there, here) = (quoted(&file.peak_machine), quoted(&here));
        warn(format!(
            "{SETTING} is left to be measured, since it was saved for {there} and this is {here}"
        ));
    }
    Ok(is_foreign)
}
