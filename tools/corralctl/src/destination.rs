// SPDX-License-Identifier: GPL-2.0

//! A file that is replaced whole or not at all.

use anyhow::{ensure, Context, Result};
use std::{
    fs,
    io::{self, Write},
    os::unix::fs::{chown, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};
use tempfile::NamedTempFile;

pub(crate) struct Destination(PathBuf);

impl Destination {
    /// If `path` is a link, it is its target that is replaced.
    pub(crate) fn new(path: &Path) -> Result<Self> {
        ensure!(
            !path.as_os_str().as_encoded_bytes().ends_with(b"/")
                && (path.is_file() || !path.exists()),
            "{path:?} is not a regular file; choose another --output"
        );
        Ok(Self(fs::canonicalize(path).unwrap_or_else(|_| path.into())))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn has_content(&self) -> bool {
        fs::metadata(&self.0).is_ok_and(|file| file.len() > 0)
    }

    /// A file beside it that holds `content`, with its owner and permissions.
    pub(crate) fn draft(&self, content: &[u8]) -> Result<NamedTempFile> {
        let draft = self.try_draft(content, false);
        draft.with_context(|| format!("cannot write {:?}", self.0))
    }

    /// The same, but only this user can read it.
    pub(crate) fn private_draft(&self, content: &[u8]) -> Result<NamedTempFile> {
        let draft = self.try_draft(content, true);
        draft.with_context(|| format!("cannot write {:?}", self.0))
    }

    pub(crate) fn replace_with(&self, draft: NamedTempFile) -> Result<()> {
        let replaced = draft.persist(&self.0).map(drop);
        replaced.with_context(|| format!("cannot write {:?}", self.0))
    }

    fn try_draft(&self, content: &[u8], is_private: bool) -> io::Result<NamedTempFile> {
        let folder = self.0.parent().filter(|it| *it != Path::new(""));
        let mode = if is_private { 0o600 } else { 0o666 };
        let mut draft = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(mode))
            .tempfile_in(folder.unwrap_or(Path::new(".")))?;
        if let (Ok(file), false) = (fs::metadata(&self.0), is_private) {
            chown(draft.path(), Some(file.uid()), Some(file.gid()))?;
            fs::set_permissions(draft.path(), file.permissions())?;
        }
        draft.write_all(content)?;
        draft.as_file().sync_all()?;
        Ok(draft)
    }
}
