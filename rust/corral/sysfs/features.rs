// SPDX-License-Identifier: GPL-2.0

//! `features/`: which hardware facilities plugins can rely on.

use super::add_value;
use crate::{framework::Framework, world::Machine};
use core::fmt::Write;
use corral_policy::Facilities;
use kernel::{prelude::*, static_lock_class, sync::Arc};
use kernel_ext::sysfs::Directory;

/// Says why a facility is unavailable, if it is.
type Obstacle = fn(&Machine) -> Option<&'static str>;

const OF_THE_MACHINE: [(&str, Obstacle); 3] = [
    ("cache_topology", |machine| {
        let unknown = machine.topologies().any(|(.., it)| it.cache.is_none());
        unknown.then_some("the processor reports no cache ids")
    }),
    ("core_types", |machine| {
        let kinds = |efficient| machine.topologies().any(|it| it.2.efficient == efficient);
        (!kinds(true) || !kinds(false)).then_some("the processor reports one type of core")
    }),
    ("thread_director", |_| {
        Some("this version of Corral has no driver for it")
    }),
];

fn show(out: &mut dyn Write, obstacle: Option<&str>, is_modelled: bool) -> Result {
    Ok(match obstacle {
        Some(reason) => writeln!(out, "unavailable: {reason}"),
        None if is_modelled => writeln!(out, "modelled"),
        None => writeln!(out, "native"),
    }?)
}

pub(super) fn directory(root: &Directory, framework: &Arc<Framework>) -> Result<Directory> {
    let mut directory = root.child(c"features", static_lock_class!())?;
    for (name, obstacle) in OF_THE_MACHINE {
        add_value(&mut directory, framework, name, move |framework, out| {
            show(out, obstacle(&framework.world.lock().machine), false)
        })?;
    }
    for (facility, name) in Facilities::NAMED {
        add_value(&mut directory, framework, name, move |framework, out| {
            let world = framework.world.lock();
            show(out, world.obstacle(facility), world.platform.is_modelled())
        })?;
    }
    Ok(directory)
}
