// SPDX-License-Identifier: GPL-2.0

//! Shows text from a file without letting it control a terminal or a browser.

use std::{os::unix::ffi::OsStrExt, path::Path};

/// `text` with each unprintable character as an escape.
pub fn printable(text: &str) -> String {
    escaped(text.as_bytes(), &['"', '\'', '\\'])
}

/// The same for a `name` that any user can choose, and which need not be UTF-8. A backslash is
/// doubled, so that no name passes for another.
pub fn printable_name(name: &[u8]) -> String {
    escaped(name, &['"', '\''])
}

/// What a message calls the file at `path`.
pub fn printable_path(path: &Path) -> String {
    printable_name(path.as_os_str().as_bytes())
}

fn escaped(bytes: &[u8], kept: &[char]) -> String {
    let mut shown = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match kept.contains(&character) {
                true => shown.push(character),
                false => shown.extend(character.escape_debug()),
            }
        }
        shown.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    shown
}

/// At most `length` printable characters of `text`.
pub fn shortened(text: &str, length: usize) -> String {
    let shown = printable(text);
    match shown.chars().nth(length) {
        Some(_) => shown.chars().take(length - 1).chain(['…']).collect(),
        None => shown,
    }
}

/// `text` for an error message.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", shortened(text, 60))
}

/// Printable `text` as the content of an XML element.
pub fn xml(text: &str) -> String {
    let text = text.replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}
