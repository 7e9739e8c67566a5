// SPDX-License-Identifier: GPL-2.0

//! `features/`: which hardware facilities plugins can rely on.

use super::add_value;
use crate::framework::Framework;
use core::fmt::Write;
use corral_policy::Facilities;
use kernel::{prelude::*, static_lock_class, sync::Arc};
use kernel_ext::sysfs::Directory;

fn show(out: &mut dyn Write, obstacle: Option<&str>, is_modelled: bool) -> Result {
    Ok(match obstacle {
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
            let world = framework.world.lock();
            let unknown = (world.machine.topologies()).any(|(.., it)| it.cache.is_none());
            show(
                out,
                unknown.then_some("the processor reports no cache ids"),
                false,
            )
        },
    )?;
    add_value(&mut directory, framework, "core_types", |framework, out| {
        let world = framework.world.lock();
        let alike = world.machine.detected.big == world.machine.online;
        let obstacle = alike.then_some("the processor reports one type of core");
        show(out, obstacle, world.platform.is_modelled())
    })?;
    for (facility, name) in Facilities::NAMED {
        add_value(&mut directory, framework, name, move |framework, out| {
            let mut world = framework.world.lock();
            if facility == Facilities::THREAD_DIRECTOR {
                world.probe_director();
            }
            show(out, world.obstacle(facility), world.platform.is_modelled())
        })?;
    }
    Ok(directory)
}
