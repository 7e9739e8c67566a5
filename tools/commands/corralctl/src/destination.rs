// SPDX-License-Identifier: GPL-2.0

//! The files that the commands write, and whose they are.

pub(crate) use corral_io::AtomicFile;

use anyhow::Result;
use corral_harness::account::Account;
use std::path::Path;

/// For a result that is the user's, such as a report. A file that configures the machine is not.
pub(crate) fn for_user(path: &Path) -> Result<AtomicFile> {
    let destination = AtomicFile::new(path)?;
    Ok(match Account::of_sudo_user()? {
        Some(user) => destination.owned_by(user.credentials.uid, user.credentials.gid),
        None => destination,
    })
}
