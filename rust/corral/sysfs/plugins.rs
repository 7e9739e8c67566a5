// SPDX-License-Identifier: GPL-2.0

//! `plugins/<name>/`: parameters and statistics.

use super::{add_setting, input, settings::show_value};
use crate::{framework::Framework, plugin::Plugin};
use core::fmt::Write;
use kernel::{
    prelude::*,
    static_lock_class,
    str::CString,
    sync::{atomic::Relaxed, Arc},
};
use kernel_ext::sysfs::{Access, Directory};

/// Returns the directories of `plugin` in the order in which to drop them.
pub(crate) fn plugin_files(
    parent: &Directory,
    framework: &Arc<Framework>,
    plugin: &Arc<Plugin>,
) -> Result<[Directory; 2]> {
    let name = CString::try_from_fmt(format_args!("{}", plugin.name))?;
    let mut directory = parent.child(&name, static_lock_class!())?;
    for (index, &(field, _)) in plugin.parameters.iter().enumerate() {
        let (reader, writer) = (plugin.clone(), plugin.clone());
        let show = move |_: &Framework, out: &mut dyn Write| {
            let (_, value) = reader.parameters.get(index).ok_or(ENOENT)?;
            show_value(out, field.kind, value.load(Relaxed))
        };
        let file = (field.name, Access::ReadWrite);
        add_setting(
            &mut directory,
            framework,
            file,
            show,
            move |framework, text| {
                let (_, value) = writer.parameters.get(index).ok_or(ENOENT)?;
                value.store(input::value(text, field.kind)?, Relaxed);
                framework.tracker.subscribers.notify_reconfigured();
                Ok(())
            },
        )?;
    }

    let mut stats = directory.child(c"stats", static_lock_class!())?;
    let reader = plugin.clone();
    stats.add_read_only("decisions", move |out| {
        Ok(writeln!(out, "{}", reader.decisions.load(Relaxed))?)
    })?;
    for (index, (name, _)) in plugin.statistics.iter().enumerate() {
        let reader = plugin.clone();
        stats.add_read_only(name, move |out| {
            let (_, value) = reader.statistics.get(index).ok_or(ENOENT)?;
            Ok(writeln!(out, "{}", value.load(Relaxed))?)
        })?;
    }
    Ok([stats, directory])
}
