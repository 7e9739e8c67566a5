// SPDX-License-Identifier: GPL-2.0

//! `plugins/<name>/`: parameters and statistics.

use super::{add_private, add_raw_setting, input, settings::show_value};
use crate::{
    framework::Framework,
    host::{Plugin, TextSnapshot},
};
use core::fmt::Write;
use kernel::{
    prelude::*,
    static_lock_class,
    str::CString,
    sync::{atomic::Relaxed, Arc},
};
use kernel_ext::sysfs::{Access::ReadWrite, Directory};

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
        let show = move |_: &Framework, out: &mut (dyn Write + Send)| {
            let (_, value) = reader.parameters.get(index).ok_or(ENOENT)?;
            show_value(out, field.kind, value.load(Relaxed))
        };
        let store = move |framework: &Framework, bytes: &[u8]| {
            let (_, value) = writer.parameters.get(index).ok_or(ENOENT)?;
            value.store(input::value(input::text(bytes)?, field.kind)?, Relaxed);
            framework.tasks.subscribers.notify_reconfigured();
            Ok(())
        };
        let file = (field.name, ReadWrite);
        add_raw_setting(&mut directory, framework, file, show, store)?;
    }

    for index in 0..plugin.files.len() {
        add_text_file(&mut directory, framework, plugin, index)?;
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
    for (index, (name, _)) in plugin.reports.iter().enumerate() {
        let reader = plugin.clone();
        add_private(&mut stats, name, move |out| {
            let (_, report) = reader.reports.get(index).ok_or(ENOENT)?;
            Ok(out.write_str(report.get().text().unwrap_or_default())?)
        })?;
    }
    Ok([stats, directory])
}

fn add_text_file(
    directory: &mut Directory,
    framework: &Arc<Framework>,
    plugin: &Arc<Plugin>,
    index: usize,
) -> Result {
    let (file, _) = *plugin.files.get(index).ok_or(ENOENT)?;
    let (reader, writer) = (plugin.clone(), plugin.clone());
    let show = move |_: &Framework, out: &mut (dyn Write + Send)| {
        let (_, text) = reader.files.get(index).ok_or(ENOENT)?;
        Ok(out.write_str(text.get().text().unwrap_or("none\n"))?)
    };
    let store = move |framework: &Framework, bytes: &[u8]| {
        let (_, stored) = writer.files.get(index).ok_or(ENOENT)?;
        let text = input::lines(bytes)?;
        if text.trim_ascii() == "none" {
            stored.set(TextSnapshot::default());
        } else {
            let snapshot = TextSnapshot::new(&|out| out.write_str(text))?;
            framework.host.validate(&writer, file, snapshot.clone())?;
            stored.set(snapshot);
        }
        framework.tasks.subscribers.notify_reconfigured();
        Ok(())
    };
    add_raw_setting(directory, framework, (file.name, ReadWrite), show, store)
}
