// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whether the process could afford to have all its memory copied.

use std::{fs, path::Path};

/// Copying the page tables of a larger process would hold it up for too long.
const MAX_RESIDENT_BYTES: u64 = 2 << 30;

pub(super) fn can_afford_copy() -> bool {
    can_afford_copy_by(|path| fs::read_to_string(path).ok())
}

/// The value of a line such as `VmRSS: 12 kB`.
fn bytes(text: &str, key: &str) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(key))?;
    let kilobytes: u64 = value.split_whitespace().next()?.parse().ok()?;
    kilobytes.checked_mul(1024)
}

fn can_afford_copy_by(read: impl Fn(&Path) -> Option<String>) -> bool {
    let text = |path: &str| read(path.as_ref()).unwrap_or_default();
    let status = text("/proc/self/status");
    let Some(resident) = bytes(&status, "VmRSS:") else {
        return false;
    };
    let number = |cgroup: &Path, file| read(&cgroup.join(file))?.trim().parse::<u64>().ok();
    let fits = |cgroup: &Path| {
        let used = number(cgroup, "memory.current").unwrap_or(0);
        number(cgroup, "memory.max").is_none_or(|max| max.saturating_sub(used) >= resident)
    };
    let cgroups = text("/proc/self/cgroup");
    let own = cgroups.lines().find_map(|line| line.strip_prefix("0::/"));
    let cgroup = Path::new("/sys/fs/cgroup").join(own.unwrap_or(""));
    // A write to a huge page that cannot be copied raises `SIGBUS`.
    bytes(&status, "HugetlbPages:").unwrap_or(0) == 0
        && resident <= MAX_RESIDENT_BYTES
        && bytes(&text("/proc/meminfo"), "MemAvailable:") >= Some(resident)
        && cgroup.ancestors().all(fits)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(path: &str, text: &str) -> bool {
        let files = [
            (path, text),
            (
                "/proc/self/status",
                "VmRSS:\t 1000 kB\nHugetlbPages:\t 0 kB",
            ),
            ("/proc/self/cgroup", "0::/job/step\n"),
            ("/proc/meminfo", "MemAvailable: 9000000 kB"),
            ("/sys/fs/cgroup/job/memory.current", "2000000\n"),
        ];
        let find = |wanted: &Path| files.iter().find(|file| wanted == Path::new(file.0));
        can_afford_copy_by(|wanted| Some(find(wanted)?.1.into()))
    }

    #[test]
    fn every_limit_counts() {
        assert!(with("/sys/fs/cgroup/job/memory.max", "max\n"));
        assert!(with("/sys/fs/cgroup/job/memory.max", "3024000\n"));
        assert!(!with("/sys/fs/cgroup/job/memory.max", "3023999\n"));
        assert!(!with("/proc/meminfo", "MemAvailable: 999 kB"));
        assert!(!with("/proc/self/status", "VmRSS: 3000000 kB"));
        let huge_pages = "VmRSS: 1 kB\nHugetlbPages: 2048 kB";
        assert!(!with("/proc/self/status", huge_pages));
    }
}
