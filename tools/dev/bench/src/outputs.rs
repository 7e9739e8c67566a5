// SPDX-License-Identifier: GPL-2.0

//! Holds what the programs print, and checks that each always prints the same.

use anyhow::{ensure, Result};
use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};

/// In the working directory, beside the inputs.
const FOLDER: &str = "outputs";

/// The hash of each program's first output.
#[derive(Default)]
pub struct Outputs {
    hashes: BTreeMap<&'static str, u64>,
}

impl Outputs {
    pub fn new() -> Result<Self> {
        fs::create_dir_all(FOLDER)?;
        Ok(Self::default())
    }

    pub fn file(&self, job: usize, attempt: usize) -> PathBuf {
        format!("{FOLDER}/{job}-{attempt}").into()
    }

    pub fn check(&mut self, program: &'static str, file: &Path) -> Result<()> {
        self.compare(program, &fs::read(file)?)
    }

    /// Removes the files, and keeps the hashes.
    pub fn clear(&self) -> Result<()> {
        fs::remove_dir_all(FOLDER)?;
        Ok(fs::create_dir(FOLDER)?)
    }

    pub fn hashes(&self) -> &BTreeMap<&'static str, u64> {
        &self.hashes
    }

    fn compare(&mut self, program: &'static str, output: &[u8]) -> Result<()> {
        ensure!(!output.is_empty(), "{program} printed nothing");
        let mut hasher = DefaultHasher::new();
        hasher.write(output);
        let hash = hasher.finish();
        let first = *self.hashes.entry(program).or_insert(hash);
        ensure!(hash == first, "{program}'s output differs from its first");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_or_empty_output_is_refused() {
        let mut outputs = Outputs::default();
        assert!(outputs.compare("a", b"1").is_ok());
        assert!(outputs.compare("b", b"2").is_ok());
        assert!(outputs.compare("a", b"1").is_ok());
        assert!(outputs.compare("a", b"2").is_err());
        assert!(outputs.compare("c", b"").is_err());
    }
}
