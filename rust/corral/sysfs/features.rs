// SPDX-License-Identifier: GPL-2.0

//! `features/`: which hardware facilities plugins can rely on.

use super::{add_value, served};
use crate::framework::Framework;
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

pub(super) fn directory(root: &Directory, framework: &Arc<Framework>) -> Result<Directory> {
    let mut directory = root.child(c"features", static_lock_class!())?;
    add_value(
        &mut directory,
        framework,
        "cache_topology",
        |framework, out| {
            let is_unknown = !framework.machine.topology().has_cache_ids;
            show(
                out,
                is_unknown.then_some("the processor reports no cache ids"),
                false,
            )
        },
    )?;
    add_value(&mut directory, framework, "core_types", |framework, out| {
        let topology = framework.machine.topology();
        let are_alike = topology.detected.big == topology.online;
        show(
            out,
            are_alike.then_some("the processor reports one type of core"),
            framework.machine.is_modelled(),
        )
    })?;
    for (facility, name) in Facilities::NAMED {
        let show = served(move |framework, out| {
            if facility == Facilities::THREAD_DIRECTOR {
                framework.hardware.probe_director();
            }
            show(
                out,
                framework.hardware.unavailable_reason(facility),
                framework.machine.is_modelled(),
            )
        });
        add_value(&mut directory, framework, name, show)?;
    }
    Ok(directory)
}
