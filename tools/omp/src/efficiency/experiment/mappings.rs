// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps the copy from reaching anything through memory. Nothing here allocates.

use corral::{each_line, sys};
use libc::{c_int, PROT_EXEC, PROT_NONE, PROT_READ};
use std::{fs::File, ops::Range, str};

/// Merely reading a device's memory can have an effect.
fn is_device(path: &[u8]) -> bool {
    let starts = |prefixes: &[&[u8]]| prefixes.iter().any(|prefix| path.starts_with(prefix));
    starts(&[b"/dev/", b"/sys/", b"anon_inode:"]) && !starts(&[b"/dev/zero", b"/dev/shm/"])
}

/// Parses a line of `maps`: its addresses, and their new protection if that must be reduced.
fn parse_line(line: &[u8]) -> Option<(Range<usize>, Option<c_int>)> {
    let fields = line.split(|&byte| byte == b' ');
    let mut fields = fields.filter(|field| !field.is_empty());
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
    let &[read, write, execute, sharing] = fields.next()? else {
        return None;
    };
    let flag = |letter, flag| if letter == b'-' { PROT_NONE } else { flag };
    let access = match fields.nth(3) {
        Some(path) if is_device(path) => Some(PROT_NONE),
        _ => (write == b'w' && sharing == b's')
            .then(|| flag(read, PROT_READ) | flag(execute, PROT_EXEC)),
    };
    Some((start?..end?, access))
}

/// Makes all shared memory read-only, but for the mapping at `exempt`, and devices unreachable.
///
/// # Safety
///
/// A later access of that kind must do no harm by raising `SIGSEGV`.
pub(super) unsafe fn protect(exempt: usize) -> Option<()> {
    let maps = File::from(sys::open(c"/proc/self/maps", libc::O_RDONLY).ok()?);
    each_line(maps, |line| match parse_line(line)? {
        (range, Some(access)) if range.start != exempt => {
            // SAFETY: The caller accepts the loss of access.
            (unsafe { libc::mprotect(range.start as _, range.len(), access) } == 0).then_some(())
        }
        _ => Some(()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(flags: &str, path: &str) -> Option<c_int> {
        let line = format!("7f00-7fa0 {flags} 00000000 00:01 12      {path}");
        let (range, access) = parse_line(line.as_bytes()).unwrap();
        assert_eq!(range, 0x7f00..0x7fa0);
        access
    }

    #[test]
    fn shared_memory_stays_readable() {
        for path in ["", "/a file", "/dev/zero (deleted)", "/dev/shm/x", "/SYSV0"] {
            assert_eq!(access("rw-s", path), Some(PROT_READ));
            assert_eq!(access("rwxs", path), Some(PROT_READ | PROT_EXEC));
            assert_eq!(access("rw-p", path), None);
        }
    }

    #[test]
    fn devices_become_unreachable() {
        for path in [
            "/dev/mem",
            "/sys/bus/pci/resource0",
            "anon_inode:[io_uring]",
        ] {
            assert_eq!(access("r--p", path), Some(PROT_NONE));
        }
    }
}
