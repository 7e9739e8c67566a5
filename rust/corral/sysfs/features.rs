// SPDX-License-Identifier: GPL-2.0

//! `features/`: which hardware facilities plugins can rely on.

use super::add_value;
use crate::{framework::Framework, world::Machine};
use kernel::{prelude::*, static_lock_class, sync::Arc};
use kernel_ext::sysfs::Directory;

/// Says why a facility is unavailable, if it is.
type Obstacle = fn(&Machine) -> Option<&'static str>;

const NO_DRIVER: Obstacle = |_| Some("this version of Corral has no driver for it");

const FEATURES: [(&str, Obstacle); 8] = [
    ("cache_topology", |machine| {
        let unknown = machine.topologies().any(|(.., it)| it.cache.is_none());
        unknown.then_some("the processor reports no cache ids")
    }),
    ("core_types", |machine| {
        let kinds = |efficient| machine.topologies().any(|it| it.2.efficient == efficient);
        (!kinds(true) || !kinds(false)).then_some("the processor reports one type of core")
    }),
    ("bandwidth_allocation", NO_DRIVER),
    ("bandwidth_monitoring", NO_DRIVER),
    ("cache_allocation", NO_DRIVER),
    ("cache_monitoring", NO_DRIVER),
    ("counters", NO_DRIVER),
    ("thread_director", NO_DRIVER),
];

pub(super) fn directory(root: &Directory, framework: &Arc<Framework>) -> Result<Directory> {
    let mut directory = root.child(c"features", static_lock_class!())?;
    for (name, obstacle) in FEATURES {
        add_value(
            &mut directory,
            framework,
            name,
            move |framework, out| match obstacle(&framework.world.lock().machine) {
                Some(reason) => Ok(writeln!(out, "unavailable: {reason}")?),
                None => Ok(writeln!(out, "native")?),
            },
        )?;
    }
    Ok(directory)
}
