// SPDX-License-Identifier: GPL-2.0

//! The simulator's tests, in one program because each takes seconds to link.

mod baselines;
mod driving;
mod hybrid;
mod reading;
mod replaying;
mod timesharing;

use corral_sim::{
    profiles::{self, Profiles},
    Catalog, Choice,
};
use std::{fmt::Debug, fs};
use tempfile::NamedTempFile;

const SYNTHETIC: &str = "../../samples/profiles/synthetic.csv";
const MIXES: &str = "../../samples/profiles/mixes.csv";

fn synthetic() -> Profiles {
    profiles::read(SYNTHETIC).unwrap()
}

/// `words` are a policy of `catalog` and its settings.
fn choose(catalog: Catalog, words: &str) -> Choice {
    let mut words = words.split(' ');
    let mut choice = catalog.choose(words.next().unwrap()).unwrap();
    words.for_each(|setting| assert!(catalog.set(&mut choice, setting).unwrap()));
    choice
}

fn file_with(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

#[track_caller]
fn assert_fails(result: anyhow::Result<impl Debug>, message: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(message), "{error}");
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    let is_near = (actual - expected).abs() <= tolerance;
    assert!(is_near, "{actual} is not {expected}");
}
