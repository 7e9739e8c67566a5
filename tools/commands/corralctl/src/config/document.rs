// SPDX-License-Identifier: GPL-2.0

//! Writes the configuration in force into the text of a file, and leaves the rest as it is.

use super::{live::LiveValue, peak, File, Live, VERSION};
use crate::{failure::warn, rule_target::RuleTarget};
use anyhow::{Context, Result};
use corral_control::{sysfs, toml};
use indexmap::IndexSet;
use serde::{de::IntoDeserializer, Deserialize, Serialize};
use std::collections::BTreeSet;
use toml_edit::{
    ser::ValueSerializer, Array, DocumentMut, Item, RawString, Table, TableLike, Value,
};

/// A new list of more entries than this has a line for each.
const MAX_INLINE_ENTRIES: usize = 2;
const INDENT: &str = "    ";

/// The configuration `old`, which errors call `name`, changed to say what is `live`. Comments,
/// names of units and the tables of plugins that are not loaded stay.
pub(super) fn update(name: &str, old: &str, live: &Live) -> Result<String> {
    let file = File::new(toml::parse(name, old)?)?;
    let mut document: DocumentMut = old.parse()?;
    let unchanged = document.to_string();
    // New keys would go above the comments of a file that has nothing else.
    let mut heading = String::new();
    if document.is_empty() {
        heading = take_last_comments(&mut document);
        document["version"] = toml_edit::value(VERSION);
    }

    let is_same = BTreeSet::from_iter(&file.active) == BTreeSet::from_iter(&live.active);
    if !file.has("plugin") || !is_same {
        let itself = |name: &str| Some(name.into());
        update_list(&mut document, "plugin", &live.active, itself);
    }
    let known = Vec::from_iter(live.paths.values().flatten());
    let resolve = |entry: &str| RuleTarget::parse(entry).ok()?.resolve_or_keep(&known).ok();
    for (kind, paths) in &live.paths {
        if !paths.is_empty() || file.has(kind) {
            update_list(&mut document, kind, paths, resolve);
        }
    }
    update_values(document.as_table_mut(), &live.settings)?;
    update_peak_machine(&mut document, &file, live)?;
    for (plugin, parameters) in &live.plugins {
        let table = document.get("plugins").and_then(|all| all.get(plugin));
        if table.is_none() {
            if parameters.values().all(|parameter| parameter.is_default) {
                continue;
            }
            add_table(&mut document, plugin)?;
        }
        let table = document["plugins"][plugin].as_table_like_mut();
        update_values(table.context("parameters are not a table")?, parameters)?;
    }

    let text = heading + &document.to_string();
    // Through sysfs, parameters can be given values that contradict each other.
    if let Err(error) = toml::parse(name, &text).and_then(File::new) {
        warn(format!("`corralctl apply` would refuse this: {error:#}"));
    }
    // The printer does not reproduce every text: it drops carriage returns, for one.
    Ok(if text == unchanged { old.into() } else { text })
}

/// A peak that the file already has for any machine stays so. Any other is tied to this one.
fn update_peak_machine(document: &mut DocumentMut, file: &File, live: &Live) -> Result<()> {
    let in_force = live.settings.get(peak::SETTING);
    let in_force = in_force.and_then(|peak| peak.value.sysfs_text());
    if file.peak_machine.is_empty() && file.setting(peak::SETTING) == in_force.as_deref() {
        return Ok(());
    }
    let machine = LiveValue {
        value: toml::Value::Text(live.peak_machine.clone()),
        is_default: live.peak_machine.is_empty(),
    };
    update_values(
        document.as_table_mut(),
        &[(peak::MACHINE.into(), machine)].into(),
    )
}

/// Removes and returns the lines after the last key.
fn take_last_comments(document: &mut DocumentMut) -> String {
    let mut comments = text_of(Some(document.trailing())).to_owned();
    document.set_trailing("");
    if !comments.is_empty() && !comments.ends_with('\n') {
        comments.push('\n');
    }
    comments
}

fn add_table(document: &mut DocumentMut, plugin: &str) -> Result<()> {
    let plugins = document.entry("plugins").or_insert_with(|| {
        let mut plugins = Table::new();
        plugins.set_implicit(true);
        plugins.into()
    });
    let mut table = Table::new();
    if plugins.is_table() {
        let comments = take_last_comments(document);
        table.decor_mut().set_prefix(comments + "\n");
    }
    let plugins = document["plugins"].as_table_like_mut();
    let plugins = plugins.context("plugins is not a table")?;
    plugins.insert(plugin, table.into());
    Ok(())
}

/// A key that is back at its default stays with that value, since comments may go with it.
fn update_values(table: &mut dyn TableLike, values: &toml::Table<LiveValue>) -> Result<()> {
    for (key, LiveValue { value, is_default }) in values {
        let mut new = value.serialize(ValueSerializer::new())?;
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                let written = toml::Value::deserialize(old.clone().into_deserializer())?;
                let texts = written.sysfs_text().zip(value.sysfs_text());
                if !texts.is_some_and(|(old, new)| sysfs::is_same_value(key, &old, &new)) {
                    *new.decor_mut() = old.decor().clone();
                    *old = new;
                }
            }
            None if *is_default => {}
            None => _ = table.insert(key, Item::Value(new)),
        }
    }
    Ok(())
}

/// Makes the list `key` stand for `wanted`. `resolve` says what an entry of it stands for.
fn update_list(
    top: &mut Table,
    key: &str,
    wanted: &[String],
    resolve: impl Fn(&str) -> Option<String>,
) {
    let value = top.entry(key).or_insert(toml_edit::value(Array::new()));
    let Some(value) = value.as_value_mut() else {
        return;
    };
    let mut list = value.as_array().cloned().unwrap_or_else(|| {
        // One string may stand in for a list.
        let mut list = Array::from_iter(value.as_str());
        *list.decor_mut() = value.decor().clone();
        list
    });
    let wanted = IndexSet::<_>::from_iter(wanted.iter().cloned().map(Some));
    let listed = Vec::from_iter(list.iter().map(|entry| resolve(entry.as_str()?)));
    let listed_once = IndexSet::<_>::from_iter(listed.iter().cloned());
    if listed_once == wanted {
        return;
    }

    let is_multiline = wanted.len() > MAX_INLINE_ENTRIES && list.is_empty();
    for (index, entry) in listed.iter().enumerate().rev() {
        if !wanted.contains(entry) {
            remove_entry(&mut list, index);
        }
    }
    for entry in wanted.difference(&listed_once).flatten() {
        append_entry(&mut list, entry, is_multiline);
    }
    *value = list.into();
}

fn text_of(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

/// The comments around the entry pass to what follows it.
fn remove_entry(list: &mut Array, index: usize) {
    let entry = list.remove(index);
    if let Some(next) = list.get_mut(index) {
        let prefix = close_gap(&entry, next.decor().prefix());
        next.decor_mut().set_prefix(prefix);
    } else {
        list.set_trailing(close_gap(&entry, Some(list.trailing())));
    }
}

/// Joins the blanks and comments around a `removed` entry with those `after` its comma.
fn close_gap(removed: &Value, after: Option<&RawString>) -> String {
    let (decor, after) = (removed.decor(), text_of(after));
    let before = [decor.prefix(), decor.suffix()].map(text_of).concat();
    let rest = after.trim_start_matches([' ', '\t', '\r']);
    if rest.starts_with('\n') {
        // The entry ended its line, so the blanks before it go too.
        format!("{}{rest}", before.trim_end())
    } else if before.contains('\n') || !rest.starts_with('#') {
        // What followed on its line takes its place.
        format!("{before}{rest}")
    } else {
        after.into()
    }
}

/// The entry gets a line of its own if `is_multiline`, or if the closing bracket has one.
fn append_entry(list: &mut Array, entry: &str, is_multiline: bool) {
    let mut end = String::new();
    if let Some(last) = list.get_mut(list.len().saturating_sub(1)) {
        end += text_of(last.decor().suffix());
        last.decor_mut().set_suffix("");
    }
    end += text_of(Some(list.trailing()));
    let mut prefix = String::from(if list.is_empty() { "" } else { " " });
    if is_multiline || end.contains('\n') {
        prefix = format!("{}\n{INDENT}", end.trim_end());
        list.set_trailing("\n");
        list.set_trailing_comma(true);
    }
    list.push_formatted(Value::from(entry).decorated(prefix, ""));
}
