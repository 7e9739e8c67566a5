// SPDX-License-Identifier: GPL-2.0

//! Reads a snapshot that `--json` has printed, perhaps on someone else's machine.

use super::{Role, Snapshot, VERSION};
use anyhow::{anyhow, ensure, Context, Result};
use corral_io::escape::printable;
use serde::Deserialize;
use std::{fs::File, io::Read, path::Path};

const MAX_MIB: u64 = 64;
/// Each group and each cache has a CPU of its own.
const MAX_GROUPS: usize = 1024;

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Snapshot {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let file = File::open(path).map(|file| file.take((MAX_MIB << 20) + 1));
        let length = file.and_then(|mut file| file.read_to_end(&mut bytes));
        let length = length.with_context(|| format!("cannot read {path:?}"))?;
        ensure!(
            length as u64 <= MAX_MIB << 20,
            "{path:?} is larger than {MAX_MIB} MiB, the most for a snapshot"
        );
        Self::parse(&bytes).map_err(|reason| {
            let reason = printable(&format!("{reason:.200}"));
            anyhow!("{path:?} is not a snapshot: {reason}; to make one: corralctl top --json >FILE")
        })
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let text = std::str::from_utf8(bytes).context("it is not in UTF-8")?;
        let text = text.trim_start_matches('\u{feff}');
        let Versioned { version } = from_json(text)?;
        ensure!(
            version == VERSION,
            "it has version {version}, and this corralctl reads {VERSION}"
        );
        let mut snapshot: Self = from_json(text)?;
        ensure!(
            snapshot.groups.len().max(snapshot.caches.len()) <= MAX_GROUPS,
            "it has more than {MAX_GROUPS} groups or caches"
        );
        ensure!(
            (snapshot.caches.iter()).all(|it| (1..=u32::BITS).contains(&it.ways)),
            "a cache must have 1 to 32 ways"
        );
        for application in &mut snapshot.applications {
            // A file without roles has no other borrowers.
            if application.malleable {
                application.role = Role::Borrower;
            }
            if application.allotments.is_empty() {
                application.allotments.extend(application.allotment);
            }
        }
        Ok(snapshot)
    }
}

fn from_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| anyhow!(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::{super::samples, *};

    #[test]
    fn a_snapshot_survives_being_saved_even_by_an_editor() {
        let snapshot = samples::server();
        let saved = format!("\u{feff}{}\r\n", snapshot.to_json());
        assert_eq!(Snapshot::parse(saved.as_bytes()).unwrap(), snapshot);
    }

    #[test]
    fn the_first_form_of_version_1_is_read() {
        let saved = r#"{"version": 1, "plugins": ["elastic"], "state": "running",
            "scope": "attached", "cpus": [0, 1], "groups": [], "applications": [
            {"id": 1, "name": "primecount", "origin": "pid", "pid": 412, "threads": 5,
             "runnable": 3, "malleable": true, "has_runtime": true, "confined": true,
             "cpus": [1], "thread_target": 3,
             "allotment": {"cache": 0, "mask": "1c", "cap_mbps": null}}]}"#;
        let snapshot = Snapshot::parse(saved.as_bytes()).unwrap();
        assert_eq!(snapshot.applications[0].allotments[0].mask, 0x1c);
    }

    #[test]
    fn damage_is_named() {
        let saved = samples::desktop().to_json();
        for (from, to, reason) in [
            (r#""version":1"#, r#""version":2"#, "it has version 2"),
            (r#""cpus":[0,"#, r#""cpus":[1024,"#, "no CPU 1024 at line 1"),
            (r#""ways":11"#, r#""ways":33"#, "1 to 32 ways"),
            (r#""mask":"1ff""#, r#""mask":"x""#, "hexadecimal digits"),
            (r#""groups""#, r#""grapes""#, "missing field `groups`"),
        ] {
            let error = Snapshot::parse(saved.replace(from, to).as_bytes()).unwrap_err();
            assert!(error.to_string().contains(reason), "{error}");
        }
        let endless = Snapshot::load("/dev/zero".as_ref()).unwrap_err();
        assert!(endless.to_string().contains("larger than 64 MiB"));
    }
}
