// SPDX-License-Identifier: GPL-2.0

//! Shows text from a file without letting it control a terminal.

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
    // Nearly every name is plain ASCII, for which the loop below is ten times as slow.
    let is_plain = |&byte| matches!(byte, b' '..=b'~') && byte != b'\\';
    if bytes.iter().all(is_plain) {
        return String::from_utf8_lossy(bytes).into();
    }
    let mut shown = String::new();
    for chunk in bytes.utf8_chunks() {
        // Unlike that of a `char`, the escape of a `str` keeps the marks that follow a letter.
        for piece in chunk.valid().split_inclusive(kept) {
            let text = piece.trim_end_matches(kept);
            shown.extend(text.escape_debug());
            shown += &piece[text.len()..];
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

#[test]
fn every_script_stays_legible_but_no_control_passes() {
    let legible = "हिन्दी ที่นี่ e\u{301} \"it's\" \\";
    assert_eq!(printable(legible), legible);
    let controls = "\u{301}\x1b\u{9b}'\n\u{202e}\u{200b}";
    let shown = r"\u{301}\u{1b}\u{9b}'\n\u{202e}\u{200b}";
    assert_eq!(printable(controls), shown);
    assert_eq!(printable_name(b"a\\'\xff"), r"a\\'\xff");
}
