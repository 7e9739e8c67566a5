// SPDX-License-Identifier: GPL-2.0

//! A socket that only its owner can use.

use anyhow::{bail, ensure, Result};
use rustix::{fs::Mode, net::sockopt::socket_peercred, process};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::{fs, io, path::Path};
use tempfile::{NamedTempFile, TempPath};

/// A listening socket, whose file is removed on drop.
pub type Socket = NamedTempFile<UnixListener>;

/// Call this before there are other threads, since it changes the umask for a moment.
pub fn bind(path: &Path) -> Result<Socket> {
    remove_if_stale(path)?;
    let umask = process::umask(Mode::from_raw_mode(0o177));
    let listener = UnixListener::bind(path);
    process::umask(umask);
    // A file that could not be bound is not ours to remove.
    let listener = listener?;
    Ok(Socket::from_parts(listener, TempPath::try_from_path(path)?))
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
