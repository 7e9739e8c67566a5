// SPDX-License-Identifier: GPL-2.0

//! A file that is replaced whole or not at all.

use anyhow::{ensure, Context, Result};
use rustix::process::geteuid;
use std::{
    env, fs,
    io::{self, Write},
    os::unix::fs::{fchown, MetadataExt, PermissionsExt},
    path::{self, Component, Path, PathBuf},
};
use tempfile::NamedTempFile;

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// Where an output goes.
pub struct AtomicFile {
    path: PathBuf,
    /// The user and group of a new file, if they are not this process's.
    owner: Option<(u32, u32)>,
}

impl AtomicFile {
    /// If `path` is a link, it is its target that is replaced. Another user's link is refused.
    pub fn new(path: &Path) -> Result<Self> {
        ensure!(
            !path.as_os_str().as_encoded_bytes().ends_with(b"/")
                && (path.is_file() || !path.exists()),
            "{path:?} is not a regular file; choose another file"
        );
        let sudo_user = env::var("SUDO_UID").ok().and_then(|uid| uid.parse().ok());
        let trusted = [0, geteuid().as_raw(), sudo_user.unwrap_or(0)];
        let target = follow_links(path, &trusted)?;
        let path = if target.exists() { target } else { path.into() };
        Ok(Self { path, owner: None })
    }

    /// Gives a new or private file to this user and group.
    pub fn owned_by(mut self, uid: u32, gid: u32) -> Self {
        self.owner = Some((uid, gid));
        self
    }

    /// The file that will be replaced.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether there is an old file that is not empty.
    pub fn has_content(&self) -> bool {
        self.old_file().is_some_and(|file| file.len() > 0)
    }

    /// A link that has been put in its place since is not followed.
    fn old_file(&self) -> Option<fs::Metadata> {
        fs::symlink_metadata(&self.path)
            .ok()
            .filter(fs::Metadata::is_file)
    }

    /// Replaces the file's content.
    pub fn write(&self, content: &[u8]) -> Result<()> {
        self.replace_with(self.draft(content)?)
    }

    /// A temporary file beside it that holds `content`, with its owner and permissions.
    pub fn draft(&self, content: &[u8]) -> Result<NamedTempFile> {
        self.explain(self.try_draft(content, false))
    }

    /// The same, but only its owner can read it.
    pub fn private_draft(&self, content: &[u8]) -> Result<NamedTempFile> {
        self.explain(self.try_draft(content, true))
    }

    /// Puts `draft` in the file's place.
    pub fn replace_with(&self, draft: NamedTempFile) -> Result<()> {
        self.explain(draft.persist(&self.path)).map(drop)
    }

    fn explain<T, E>(&self, result: impl Context<T, E>) -> Result<T> {
        result.with_context(|| format!("cannot write {:?}", self.path))
    }

    fn try_draft(&self, content: &[u8], is_private: bool) -> io::Result<NamedTempFile> {
        let path = path::absolute(&self.path)?;
        let mode = if is_private { 0o600 } else { 0o666 };
        let mut draft = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(mode))
            .tempfile_in(path.parent().unwrap_or(&path))?;
        if let (Some(file), false) = (self.old_file(), is_private) {
            // Not by name: whoever may write the directory could make that a link.
            fchown(draft.as_file(), Some(file.uid()), Some(file.gid()))?;
            draft.as_file().set_permissions(file.permissions())?;
        } else if let Some((uid, gid)) = self.owner {
            // Some file systems have no owners, and the content matters more.
            let _ = fchown(draft.as_file(), Some(uid), Some(gid));
        }
        draft.write_all(content)?;
        draft.as_file().sync_all()?;
        Ok(draft)
    }
}

/// `path` from the root and without links, each of which must belong to a `trusted` user.
///
/// Linux's own protection of links in `/tmp` does not cover those that a program reads itself.
fn follow_links(path: &Path, trusted: &[u32]) -> Result<PathBuf> {
    let context = || format!("cannot write {path:?}");
    let mut rest = path::absolute(path).with_context(context)?;
    let (mut followed, mut links) = (PathBuf::new(), 0);
    loop {
        let mut components = rest.components();
        match components.next() {
            None => return Ok(followed),
            Some(Component::ParentDir) if followed.is_dir() => _ = followed.pop(),
            Some(component) => followed.push(component),
        }
        rest = components.as_path().into();
        let link = fs::symlink_metadata(&followed).ok();
        let Some(owner) = link.filter(fs::Metadata::is_symlink).map(|link| link.uid()) else {
            continue;
        };
        ensure!(
            trusted.contains(&owner),
            "{followed:?} is a link that belongs to another user (uid {owner}); \
             choose another file, or name the link's target"
        );
        links += 1;
        ensure!(
            links <= MAX_LINKS,
            "{path:?} leads through too many links; choose another file"
        );
        rest = fs::read_link(&followed).with_context(context)?.join(rest);
        followed.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn only_the_links_of_trusted_users_are_followed() {
        let folder = tempfile::tempdir().unwrap();
        let root = fs::canonicalize(folder.path()).unwrap();
        let file = root.join("real/file");
        fs::create_dir(root.join("real")).unwrap();
        fs::write(&file, "old").unwrap();
        symlink(root.join("real"), root.join("folder")).unwrap();
        symlink("../folder/file", root.join("real/link")).unwrap();
        symlink("loop", root.join("loop")).unwrap();

        assert_eq!(follow_links(&file, &[]).unwrap(), file);
        for path in ["real/link", "folder/file"].map(|name| root.join(name)) {
            assert_eq!(AtomicFile::new(&path).unwrap().path(), file);
            let refusal = follow_links(&path, &[]).unwrap_err().to_string();
            assert!(refusal.contains("another user"), "{refusal}");
        }
        assert!(AtomicFile::new(&root.join("loop")).is_err());
    }
}
