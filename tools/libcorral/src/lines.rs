// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads the files of `/proc` without allocating.

use std::io::{self, Read};

/// Enough of a line of `/proc/self/maps` for the start of its path.
const LINE_BYTES: usize = 128;

/// Calls `visit` with each line until it returns `None`. Long lines are cut short.
pub fn each_line(mut input: impl Read, mut visit: impl FnMut(&[u8]) -> Option<()>) -> Option<()> {
    let (mut block, mut line, mut length) = ([0; 1024], [0; LINE_BYTES], 0);
    loop {
        let count = match input.read(&mut block) {
            Ok(0) => return Some(()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => result.ok()?,
        };
        for &byte in &block[..count] {
            if byte == b'\n' {
                visit(&line[..std::mem::take(&mut length)])?;
            } else if length < LINE_BYTES {
                line[length] = byte;
                length += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_path_does_not_hide_the_next_line() {
        let (text, mut lengths) = (format!("{}\nabc\n", "x".repeat(5000)), Vec::new());
        each_line(text.as_bytes(), |line| {
            lengths.push(line.len());
            Some(())
        });
        assert_eq!(lengths, [LINE_BYTES, 3]);
    }
}
