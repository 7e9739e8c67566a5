// SPDX-License-Identifier: GPL-2.0

//! `features/`: which hardware facilities plugins can rely on.

use super::{add_value, served};
use crate::{framework::Framework, hardware::CACHE_MISSES};
use core::fmt::Write;
use corral_policy::Facilities;
use kernel::{prelude::*, static_lock_class, sync::Arc};
use kernel_ext::sysfs::Directory;

fn show(out: &mut dyn Write, unavailable_reason: Option<&str>, is_modelled: bool) -> Result {
    Ok(match unavailable_reason {
        Some(reason) => writeln!(out, "unavailable: {reason}"),
        None if is_modelled => writeln!(out, "modelled"),
        None => writeln!(out, "native"),
    }?)
}

fn cache_topology(framework: &Framework, out: &mut (dyn Write + Send)) -> Result {
    let is_unknown = !framework.machine.topology().has_cache_ids;
    let reason = is_unknown.then_some("the processor reports no cache ids");
    show(out, reason, false)
}

fn core_types(framework: &Framework, out: &mut (dyn Write + Send)) -> Result {
    let topology = framework.machine.topology();
    let are_alike = topology.detected.big == topology.online;
    let reason = are_alike.then_some("the processor reports one type of core");
    show(out, reason, framework.machine.is_modelled())
}

fn cache_misses(framework: &Framework, out: &mut (dyn Write + Send)) -> Result {
    let reason = framework.hardware.perf.misses_unavailable_reason();
    show(out, reason, framework.machine.is_modelled())
}

pub(super) fn directory(root: &Directory, framework: &Arc<Framework>) -> Result<Directory> {
    let mut directory = root.child(c"features", static_lock_class!())?;
    add_value(&mut directory, framework, "cache_topology", cache_topology)?;
    add_value(&mut directory, framework, "core_types", core_types)?;
    add_value(&mut directory, framework, CACHE_MISSES, cache_misses)?;
    for (facility, name) in Facilities::NAMED {
        let show = served(move |framework, out| {
            if facility == Facilities::THREAD_DIRECTOR {
                framework.hardware.probe_director();
            }
            let reason = framework.hardware.unavailable_reason(facility);
            show(out, reason, framework.machine.is_modelled())
        });
        add_value(&mut directory, framework, name, show)?;
    }
    Ok(directory)
}
