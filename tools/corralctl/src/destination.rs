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
        let draft = self.try_draft(content);
        draft.with_context(|| format!("cannot write {:?}", self.0))
    }

    pub(crate) fn replace_with(&self, draft: NamedTempFile) -> Result<()> {
        let replaced = draft.persist(&self.0).map(drop);
        replaced.with_context(|| format!("cannot write {:?}", self.0))
    }

    fn try_draft(&self, content: &[u8]) -> io::Result<NamedTempFile> {
        let folder = self.0.parent().filter(|it| *it != Path::new(""));
        let mut draft = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(folder.unwrap_or(Path::new(".")))?;
        if let Ok(file) = fs::metadata(&self.0) {
            chown(draft.path(), Some(file.uid()), Some(file.gid()))?;
            fs::set_permissions(draft.path(), file.permissions())?;
        }
        draft.write_all(content)?;
        draft.as_file().sync_all()?;
        Ok(draft)
    }
}
