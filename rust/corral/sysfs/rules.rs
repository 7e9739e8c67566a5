// SPDX-License-Identifier: GPL-2.0

//! `rules`, which lists up to a megabyte.
//!
//! sysfs hands out a page for each `read`, and jobs add and remove rules meanwhile. So a read at
//! offset 0 takes a snapshot, from which the later reads of that open file are served.

use crate::{framework::Framework, users::PRIVILEGE};
use core::fmt::{self, Write};
use kernel::{new_mutex, prelude::*, sync::Arc};
use kernel_ext::sysfs::{Access, Directory, OpenFileId};

/// sysfs does not say when a file is closed, so a snapshot stays until its place is needed.
const MAX_SNAPSHOTS: usize = 16;

struct Snapshot {
    reader: OpenFileId,
    text: KVVec<u8>,
    /// The reader has seen the end of the file, so this snapshot is the first to go.
    is_finished: bool,
}

impl Write for Snapshot {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let written = self.text.extend_from_slice(text.as_bytes(), GFP_KERNEL);
        written.map_err(|_| fmt::Error)
    }
}

impl Snapshot {
    fn take(framework: &Framework, reader: OpenFileId) -> Result<Self> {
        let mut snapshot = Self {
            reader,
            text: KVVec::new(),
            is_finished: false,
        };
        framework.catch_up_for(&framework.users.caller()?);
        framework.membership.list_rules(&mut snapshot)?;
        Ok(snapshot)
    }

    fn read(&mut self, offset: usize, buffer: &mut [u8]) -> usize {
        let rest = self.text.get(offset..).unwrap_or_default();
        self.is_finished = rest.is_empty();
        let length = rest.len().min(buffer.len());
        buffer[..length].copy_from_slice(&rest[..length]);
        length
    }
}

pub(super) fn add_file(root: &mut Directory, framework: &Arc<Framework>) -> Result {
    let framework = framework.clone();
    // Oldest first. No other lock of Corral's is held with this one.
    let snapshots = KBox::pin_init(new_mutex!(KVec::<Snapshot>::new()), GFP_KERNEL)?;
    root.add_binary("rules", Access::Private, move |reader, offset, buffer| {
        PRIVILEGE.require()?;
        let fresh = (offset == 0).then(|| Snapshot::take(&framework, reader));
        let mut snapshots = snapshots.lock();
        if let Some(fresh) = fresh.transpose()? {
            snapshots.retain(|old| old.reader != reader);
            if snapshots.len() >= MAX_SNAPSHOTS {
                let finished = snapshots.iter().position(|old| old.is_finished);
                snapshots.remove(finished.unwrap_or(0))?;
            }
            snapshots.push(fresh, GFP_KERNEL)?;
        }
        let snapshot = snapshots.iter_mut().find(|own| own.reader == reader);
        Ok(snapshot.ok_or(ESPIPE)?.read(offset, buffer))
    })
}
