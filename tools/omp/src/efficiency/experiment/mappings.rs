// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps the copy from reaching anything through memory. Nothing here allocates.

use corral::each_line;
use libc::{c_int, PROT_EXEC, PROT_NONE, PROT_READ};
use std::{fs::File, ops::Range, os::fd::FromRawFd, str};

/// Merely reading a device's memory can have an effect.
fn is_device(path: &[u8]) -> bool {
    let starts = |prefixes: &[&[u8]]| prefixes.iter().any(|it| path.starts_with(it));
    starts(&[b"/dev/", b"/sys/", b"anon_inode:"]) && !starts(&[b"/dev/zero", b"/dev/shm/"])
}

/// The addresses of a line, and the access that they may keep if that is not all they have.
fn limit(line: &[u8]) -> Option<(Range<usize>, Option<c_int>)> {
    let mut fields = line.split(|&byte| byte == b' ').filter(|it| !it.is_empty());
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let [start, end] = [start, end].map(|it| usize::from_str_radix(it, 16).ok());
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

/// Makes all shared memory read-only, but for the mapping at `spared`, and devices unreachable.
///
/// # Safety
///
/// A later access of that kind must do no harm by raising `SIGSEGV`.
pub(super) unsafe fn protect(spared: usize) -> Option<()> {
    // SAFETY: The path is a C string.
    let fd = unsafe { libc::open(c"/proc/self/maps".as_ptr(), libc::O_RDONLY) };
    // SAFETY: The descriptor is new, so nothing else owns it.
    let maps = (fd >= 0).then(|| unsafe { File::from_raw_fd(fd) })?;
    each_line(maps, |line| match limit(line)? {
        (range, Some(access)) if range.start != spared => {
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
        let (range, access) = limit(line.as_bytes()).unwrap();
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
    fn devices_do_not() {
        for path in [
            "/dev/mem",
            "/sys/bus/pci/resource0",
            "anon_inode:[io_uring]",
        ] {
            assert_eq!(access("r--p", path), Some(PROT_NONE));
        }
    }
}
