// SPDX-License-Identifier: GPL-2.0

//! The one place where the bytes of a user's file become text.

use crate::escape::printable_path;
use anyhow::{bail, ensure, Context, Result};
use std::{fs::File, io::Read, path::Path};

/// How the workbooks of spreadsheets begin: as a zip archive, or as a compound file.
const WORKBOOK_SIGNATURES: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

/// The text of the file at `path`, with `\n` ending its lines. It is UTF-8, or what its
/// byte-order mark says.
pub fn read_text(path: &Path, max_mebibytes: u64) -> Result<String> {
    let name = printable_path(path);
    let (mut bytes, limit) = (Vec::new(), max_mebibytes << 20);
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| name.clone())?;
    ensure!(
        bytes.len() as u64 <= limit,
        "{name}: it is larger than {max_mebibytes} MiB"
    );
    if WORKBOOK_SIGNATURES
        .iter()
        .any(|start| bytes.starts_with(start))
    {
        bail!("{name}: it is a workbook or an archive; save it as text, such as CSV");
    }
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    // DOS programs end a file with Ctrl-Z.
    let text = text.trim_end_matches('\x1a').replace("\r\n", "\n");
    let text = text.replace('\r', "\n");
    let is_binary = |line: &str| {
        line.contains('\0') || (is_malformed && line.contains(char::REPLACEMENT_CHARACTER))
    };
    if let Some(index) = text.lines().position(is_binary) {
        let (line, encoding) = (index + 1, encoding.name());
        bail!("{name}, line {line}: it is not text in {encoding}; save the file as UTF-8");
    }
    Ok(text)
}
