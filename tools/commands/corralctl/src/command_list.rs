// SPDX-License-Identifier: GPL-2.0

//! Reads a file of shell commands, for `batch` and `train`.
//!
//! The commands stay bytes, since decoding them would change the paths that they name.

use anyhow::{bail, ensure, Result};
use std::io::{BufRead, Read};

/// Linux takes twice as much as one argument.
const MAX_COMMAND_BYTES: usize = 64 << 10;
const MAX_LIST_BYTES: usize = 1 << 30;

/// Calls `each` with every command and the number of its first line. Blank lines and comments
/// are skipped. A backslash continues a line, and is left for the shell to remove.
pub(crate) fn read(
    mut source: impl BufRead,
    mut each: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let (mut buffer, mut command, mut first_line, mut bytes) = (Vec::new(), Vec::new(), 0, 0);
    for number in 1u64.. {
        buffer.clear();
        let mut limited = source.by_ref().take(MAX_COMMAND_BYTES as u64 + 1);
        bytes += limited.read_until(b'\n', &mut buffer)?;
        ensure!(bytes <= MAX_LIST_BYTES, "it has more than 1 GiB");
        if command.is_empty() {
            first_line = number;
        }
        let line = text_of(&buffer, number)?;
        ensure!(
            command.len() + buffer.len() <= MAX_COMMAND_BYTES,
            "line {first_line} has more than 64 KiB"
        );

        if matches!(line.trim_ascii_start(), [] | [b'#', ..]) {
            ensure!(
                command.is_empty(),
                "line {} ends in a backslash, but the next line does not continue it",
                number - 1
            );
            if buffer.is_empty() {
                break;
            }
            continue;
        }
        command.extend(line);
        let is_continued = |line| ends_in_backslash(line) && !ends_in_comment(&command);
        if is_continued(line) {
            command.push(b'\n');
        } else if is_continued(without_trailing_blanks(line)) {
            bail!("line {number} has blanks after its last backslash; remove or quote them");
        } else {
            each(first_line, &command)?;
            command.clear();
        }
    }
    Ok(())
}

/// A line without its ending, and without the byte-order mark that an editor may have added.
fn text_of(line: &[u8], number: u64) -> Result<&[u8]> {
    ensure!(
        !line.contains(&0),
        "line {number} has a NUL; the list must be text such as UTF-8"
    );
    let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let text = text.strip_suffix(b"\n").unwrap_or(text);
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    ensure!(
        !text.contains(&b'\r'),
        "line {number} has a carriage return within it"
    );
    Ok(text)
}

/// Two backslashes stand for a plain one, and continue nothing.
fn ends_in_backslash(line: &[u8]) -> bool {
    line.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// Text that was copied from a web page may end in no-break spaces.
fn without_trailing_blanks(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = line.trim_ascii_end().strip_suffix("\u{a0}".as_bytes()) {
        line = rest;
    }
    line.trim_ascii_end()
}

/// Whether `command` has an unquoted `#` that starts a word. The shell continues no comment.
fn ends_in_comment(command: &[u8]) -> bool {
    let (mut bytes, mut quote, mut starts_word) = (command.iter(), None, true);
    while let Some(&byte) = bytes.next() {
        match (quote, byte) {
            (None, b'#') if starts_word => return true,
            (None | Some(b'"'), b'\\') => _ = bytes.next(),
            (None, b'"' | b'\'') => quote = Some(byte),
            (Some(opening), _) if byte == opening => quote = None,
            _ => {}
        }
        starts_word = b" \t;&|".contains(&byte);
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commands(list: &[u8]) -> Result<Vec<(u64, Vec<u8>)>> {
        let mut commands = Vec::new();
        read(list, |line, command| {
            commands.push((line, command.to_vec()));
            Ok(())
        })?;
        Ok(commands)
    }

    #[test]
    fn a_backslash_continues_a_command() {
        let found = commands(b"# no \\\na \\\r\n b \\\n c\nd \\\\\ne").unwrap();
        let expected = [(2, "a \\\n b \\\n c"), (5, "d \\\\"), (6, "e")];
        assert_eq!(found, expected.map(|(line, text)| (line, text.into())));
    }

    #[test]
    fn a_backslash_continues_no_comment() {
        assert_eq!(commands(b"false # C:\\\ntrue").unwrap().len(), 2);
        assert_eq!(commands(b"echo ' # ' a#b \\ # \\\nc").unwrap().len(), 1);
    }

    #[test]
    fn a_command_that_would_be_cut_short_is_refused() {
        for list in [
            "a\\",
            "a\\\n",
            "a\\\n\nb",
            "a\\\n# b\\\nc",
            "a\\ \nb",
            "a\\\u{a0}\nb",
        ] {
            let refusal = commands(list.as_bytes()).unwrap_err().to_string();
            assert!(refusal.starts_with("line 1 "), "{list:?}: {refusal}");
        }
    }

    #[test]
    fn the_limit_is_on_a_whole_command() {
        let list = "true \\\n".repeat(10_000) + "true";
        let refusal = commands(list.as_bytes()).unwrap_err().to_string();
        assert_eq!(refusal, "line 1 has more than 64 KiB");
    }
}
