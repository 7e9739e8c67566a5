// SPDX-License-Identifier: GPL-2.0

//! Reads a snapshot that `--json` has printed, perhaps on someone else's machine.

use super::{Role, Snapshot, VERSION};
use anyhow::{anyhow, ensure, Result};
use corral_io::{escape::shortened, read_text};
use serde::Deserialize;
use std::path::Path;

const MAX_MIB: u64 = 64;
/// Each group and each cache has a CPU of its own.
const MAX_GROUPS: usize = 1024;

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Snapshot {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path, MAX_MIB)?).map_err(|reason| {
            let reason = shortened(&reason.to_string(), 200);
            anyhow!("{path:?} is not a snapshot: {reason}; to make one: corralctl top --json >FILE")
        })
    }

    fn parse(text: &str) -> Result<Self> {
        let Versioned { version } = serde_json::from_str(text)?;
        ensure!(
            version == VERSION,
            "it has version {version}, and this corralctl reads {VERSION}"
        );
        let mut snapshot: Self = serde_json::from_str(text)?;
        ensure!(
            snapshot.groups.len().max(snapshot.caches.len()) <= MAX_GROUPS,
            "it has more than {MAX_GROUPS} groups or caches"
        );
        let mut ways = snapshot.caches.iter().map(|cache| cache.ways);
        ensure!(
            ways.all(|ways| (1..=u32::BITS).contains(&ways)),
            "a cache must have 1 to 32 ways"
        );
        for app in &mut snapshot.applications {
            // The first release wrote no roles. Its borrowers were the malleable applications.
            if app.malleable {
                app.role = Role::Borrower;
            }
        }
        Ok(snapshot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{format::ascii_json, snapshot::samples};

    #[test]
    fn a_snapshot_survives_being_saved_even_by_an_editor() {
        let (snapshot, file) = (samples::server(), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, format!("\u{feff}{}\r\n", ascii_json(&snapshot))).unwrap();
        assert_eq!(Snapshot::load(file.path()).unwrap(), snapshot);
    }

    #[test]
    fn what_the_first_release_wrote_is_read() {
        let saved = r#"{"version": 1, "plugins": ["elastic"], "state": "running", "last_exit": "",
            "scope": "attached", "cpus": [0, 1], "big_cpus": [0, 1], "slow_cpus": [], "managed": 5,
            "features": {}, "events": {}, "statistics": {}, "groups": [], "caches": [],
            "applications": [{"id": 1, "name": "primecount", "origin": "pid", "pid": 412,
             "threads": 5, "runnable": 3, "malleable": true, "has_runtime": true, "confined": true,
             "cpus": [1], "thread_cpus": [], "running_cpus": [1], "thread_target": 3, "class": null,
             "speedup_factor": null, "efficiency": null, "moves": 0, "last_move": null,
             "occupancy_bytes": null, "bandwidth_mbps": null,
             "allotment": {"cache": 0, "mask": "1c", "cap_mbps": null},
             "allotments": [{"cache": 0, "mask": "1c", "cap_mbps": null}]}]}"#;
        let app = &Snapshot::parse(saved).unwrap().applications[0];
        assert_eq!((app.allotments[0].mask, app.role), (0x1c, Role::Borrower));
    }

    #[test]
    fn damage_is_named() {
        let saved = ascii_json(&samples::desktop());
        for (from, to, reason) in [
            (r#""version":1"#, r#""version":2"#, "it has version 2"),
            (r#""cpus":[0,"#, r#""cpus":[1024,"#, "no CPU 1024 at line 1"),
            (r#""ways":11"#, r#""ways":33"#, "1 to 32 ways"),
            (r#""mask":"1ff""#, r#""mask":"x""#, "hexadecimal digits"),
            (r#""groups""#, r#""grapes""#, "missing field `groups`"),
        ] {
            let error = Snapshot::parse(&saved.replace(from, to)).unwrap_err();
            assert!(error.to_string().contains(reason), "{error}");
        }
        let endless = Snapshot::load("/dev/zero".as_ref()).unwrap_err();
        assert!(endless.to_string().contains("larger than 64 MiB"));
    }
}
