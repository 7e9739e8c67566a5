// SPDX-License-Identifier: GPL-2.0

//! The output of `fit` and `train`, which replaces no file but an older model.

use crate::destination;
use anyhow::{ensure, Context, Result};
use corral_io::AtomicFile;
use std::{fs::File, io::Read, path::Path};

/// Finds, before any long work, what would stop a model from being written to `path`.
/// An older model is known by its `header`.
pub(crate) fn prepare(path: &Path, header: &str) -> Result<AtomicFile> {
    let output = destination::for_user(path)?;
    if output.has_content() {
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
        read.with_context(|| format!("cannot read {path:?}"))?;
        ensure!(
            start.trim_ascii_start().starts_with(header.as_bytes()),
            "{path:?} is not a model; choose another --output"
        );
    }
    output.draft(b"")?;
    Ok(output)
}
