// SPDX-License-Identifier: GPL-2.0

//! A socket that only its owner can use.

use anyhow::{bail, ensure, Context, Result};
use rustix::{fs::Mode, net::sockopt::socket_peercred, process};
use std::{
    fs, io,
    os::unix::{
        fs::FileTypeExt,
        net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
};

/// A listening socket, whose file is removed on drop.
pub struct Socket {
    pub listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    /// Call this before there are other threads, since it changes the umask for a moment.
    pub fn bind(path: &Path) -> Result<Self> {
        let bind = || {
            remove_if_stale(path)?;
            let umask = process::umask(Mode::from_raw_mode(0o177));
            let listener = UnixListener::bind(path);
            process::umask(umask);
            anyhow::Ok(listener?)
        };
        let listener = bind().with_context(|| format!("cannot listen on {}", path.display()))?;
        let path = std::path::absolute(path)?;
        Ok(Self { listener, path })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn remove_if_stale(path: &Path) -> Result<()> {
    let Ok(metadata) = fs::symlink_metadata(path) else {
        return Ok(());
    };
    let is_socket = metadata.file_type().is_socket();
    ensure!(is_socket, "it exists, and is not a socket");
    match UnixStream::connect(path) {
        Ok(_) => bail!("another server listens there"),
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
            Ok(fs::remove_file(path)?)
        }
        Err(error) => Err(error.into()),
    }
}

/// Checks the peer's user. The file's mode is not enough: it can change, and does not stop root.
pub fn is_same_user(stream: &UnixStream) -> bool {
    socket_peercred(stream).is_ok_and(|peer| peer.uid == process::geteuid())
}
