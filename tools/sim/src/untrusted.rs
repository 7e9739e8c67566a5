// SPDX-License-Identifier: GPL-2.0

//! Shows text from a file without letting it control a terminal or a browser.

/// `text` with each unprintable character as an escape.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// At most `length` printable characters of `text`.
pub(crate) fn shortened(text: &str, length: usize) -> String {
    let shown = printable(text);
    match shown.chars().nth(length) {
        Some(_) => shown.chars().take(length - 1).chain(['…']).collect(),
        None => shown,
    }
}

/// `text` for an error message.
pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", shortened(text, 60))
}

/// Printable `text` as the content of an XML element.
pub(crate) fn xml(text: &str) -> String {
    let text = text.replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}
