// SPDX-License-Identifier: GPL-2.0

//! Writes the configuration in force into the text of a file, and leaves the rest as it is.

use super::{
    live::{self, Live},
    File, VERSION,
};
use crate::{failure::warn, subject::Subject, sysfs};
use anyhow::{Context, Result};
use corral_control::{rules::KINDS, toml};
use toml_edit::{Array, DocumentMut, Item, RawString, Table, TableLike, Value};

/// A new list of more entries than this has a line for each.
const MAX_INLINE_ENTRIES: usize = 2;
const INDENT: &str = "    ";

/// The configuration `old`, which errors call `name`, changed to say what is `live`. Comments,
/// names of units and the tables of plugins that are not loaded stay.
pub(super) fn update(name: &str, old: &str, live: &Live) -> Result<String> {
    let file = File::new(&toml::parse(name, old)?)?;
    let mut document: DocumentMut = old.parse()?;
    let unchanged = document.to_string();
    // New keys would go above the comments of a file that has nothing else.
    let mut heading = String::new();
    if document.is_empty() {
        heading = take_last_comments(&mut document);
        document["version"] = toml_edit::value(VERSION);
    }

    let active = Vec::from_iter(live.active.iter().map(String::as_str));
    let was_active = file.active_plugins();
    let is_same =
        was_active.len() == active.len() && active.iter().all(|name| was_active.contains(name));
    if file.active.is_none() || !is_same {
        update_list(&mut document, "plugin", &active, |entry| Some(entry.into()));
    }
    for kind in KINDS {
        let paths = live.paths(kind);
        if !paths.is_empty() || document.contains_key(kind) {
            update_list(&mut document, kind, &paths, |entry| {
                Subject::parse(entry)
                    .ok()?
                    .resolve_or_keep(&live.rules)
                    .ok()
            });
        }
    }
    update_values(document.as_table_mut(), &live.settings);
    for (plugin, parameters) in &live.plugins {
        let has_table = document
            .get("plugins")
            .is_some_and(|all| all.get(plugin).is_some());
        if !has_table && parameters.iter().all(|parameter| parameter.is_default) {
            continue;
        } else if !has_table {
            add_table(&mut document, plugin)?;
        }
        let table = document["plugins"][plugin].as_table_like_mut();
        update_values(
            table.context("a plugin's parameters are not a table")?,
            parameters,
        );
    }

    let text = heading + &document.to_string();
    // Through sysfs, parameters can be given values that contradict each other.
    if let Err(error) = toml::parse(name, &text).and_then(|top| File::new(&top)) {
        warn(format!("`corralctl apply` would refuse this: {error:#}"));
    }
    // The printer would drop a byte order mark and carriage returns.
    Ok(if text == unchanged { old.into() } else { text })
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
        table
            .decor_mut()
            .set_prefix(take_last_comments(document) + "\n");
    }
    let plugins = document["plugins"].as_table_like_mut();
    plugins
        .context("plugins is not a table")?
        .insert(plugin, table.into());
    Ok(())
}

/// A key that is back at its default stays with that value, since comments may go with it.
fn update_values(table: &mut dyn TableLike, items: &[live::Item]) {
    for item in items {
        let mut new = match &item.value {
            serde_json::Value::Bool(flag) => Value::from(*flag),
            serde_json::Value::String(text) => Value::from(text),
            number => number
                .as_i64()
                .map_or_else(|| number.to_string().into(), Value::from),
        };
        match table.get_mut(&item.key).and_then(Item::as_value_mut) {
            Some(old) if sysfs::is_same_value(&item.key, &sysfs_text(old), &sysfs_text(&new)) => {}
            Some(old) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            None if item.is_default => {}
            None => _ = table.insert(&item.key, Item::Value(new)),
        }
    }
}

fn sysfs_text(value: &Value) -> String {
    match value {
        Value::Boolean(flag) => u8::from(*flag.value()).to_string(),
        Value::Integer(number) => number.value().to_string(),
        value => value.as_str().unwrap_or_default().into(),
    }
}

/// Makes the list `key` stand for `wanted`. `resolve` says what an entry of it stands for.
fn update_list(
    top: &mut Table,
    key: &str,
    wanted: &[&str],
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
    let resolved = Vec::from_iter(list.iter().map(|entry| resolve(entry.as_str()?)));
    let is_wanted = |entry: &Option<String>| {
        entry
            .as_deref()
            .is_some_and(|entry| wanted.contains(&entry))
    };
    let is_listed = |wanted: &str| resolved.iter().flatten().any(|entry| entry == wanted);
    let missing = Vec::from_iter(wanted.iter().filter(|wanted| !is_listed(wanted)));
    if missing.is_empty() && resolved.iter().all(is_wanted) {
        return;
    }

    let is_multiline = wanted.len() > MAX_INLINE_ENTRIES && list.is_empty();
    for (index, entry) in resolved.iter().enumerate().rev() {
        if !is_wanted(entry) {
            remove_entry(&mut list, index);
        }
    }
    for entry in missing {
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
    let before = [entry.decor().prefix(), entry.decor().suffix()]
        .map(text_of)
        .concat();
    let after = match list.get(index) {
        Some(next) => text_of(next.decor().prefix()),
        None => text_of(Some(list.trailing())),
    };
    let rest = after.trim_start_matches([' ', '\t', '\r']);
    let joined = if rest.starts_with('\n') {
        // The entry ended its line, so the blanks before it go too.
        format!("{}{rest}", before.trim_end())
    } else if before.contains('\n') || !rest.starts_with('#') {
        // What followed on its line takes its place.
        format!("{before}{rest}")
    } else {
        after.into()
    };
    match list.get_mut(index) {
        Some(next) => next.decor_mut().set_prefix(joined),
        None => list.set_trailing(joined),
    }
}

/// The entry gets a line of its own if `is_multiline`, or if the closing bracket has one.
fn append_entry(list: &mut Array, entry: &str, is_multiline: bool) {
    let mut end = String::new();
    if let Some(last) = list.iter_mut().last() {
        end += text_of(last.decor().suffix());
        last.decor_mut().set_suffix("");
    }
    end += text_of(Some(list.trailing()));
    if is_multiline || end.contains('\n') {
        let prefix = format!("{}\n{INDENT}", end.trim_end());
        list.push_formatted(Value::from(entry).decorated(prefix, ""));
        list.set_trailing("\n");
        list.set_trailing_comma(true);
    } else {
        let prefix = if list.is_empty() { "" } else { " " };
        list.push_formatted(Value::from(entry).decorated(prefix, ""));
    }
}
