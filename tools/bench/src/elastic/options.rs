// SPDX-License-Identifier: GPL-2.0

//! The command line. Only a quick run can be narrowed or tuned, so that a file of
//! figures always comes from the whole benchmark with default parameters.

use super::pairs::{self, Pair};
use super::variant::Variant;
use crate::mix::FULL_RUNS;
use crate::plugin::parse_setting;
use std::path::PathBuf;

const FULL_REPEATS: usize = 5;
const QUICK_RUNS: usize = 2;

#[derive(clap::Args)]
pub struct Options {
    /// Run the whole benchmark, and write its figures and runs into this folder.
    #[arg(long, value_name = "FOLDER", required_unless_present = "quick")]
    #[arg(conflicts_with_all = ["quick", "pairs", "variants", "repeats", "settings", "profile"])]
    pub results: Option<PathBuf>,
    /// Run shorter mixes, once, and write no file.
    #[arg(long)]
    quick: bool,
    /// Run only these pairs.
    #[arg(long, value_delimiter = ',', value_parser = parse_pair)]
    pairs: Vec<String>,
    /// Run only these variants.
    #[arg(long, value_delimiter = ',')]
    variants: Vec<Variant>,
    /// Repeat a quick run, which gives it intervals.
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    repeats: Option<u8>,
    /// Set a parameter of the plugin.
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_setting)]
    pub settings: Vec<(String, String)>,
    /// Run each program alone instead, to show its parallelism.
    #[arg(long)]
    pub profile: bool,
}

impl Options {
    pub fn pairs(&self) -> Vec<Pair> {
        let mut pairs = pairs::all();
        pairs.retain(|pair| self.pairs.is_empty() || self.pairs.contains(&pair.name()));
        pairs
    }

    pub fn variants(&self) -> Vec<Variant> {
        let mut variants = Variant::ALL.to_vec();
        variants.retain(|variant| self.variants.is_empty() || self.variants.contains(variant));
        variants
    }

    pub fn repeats(&self) -> usize {
        if self.quick {
            self.repeats.map_or(1, usize::from)
        } else {
            FULL_REPEATS
        }
    }

    /// How often the slower program of a mix runs.
    pub fn runs(&self) -> usize {
        if self.quick {
            QUICK_RUNS
        } else {
            FULL_RUNS
        }
    }
}

fn parse_pair(name: &str) -> Result<String, String> {
    let names: Vec<String> = pairs::all().iter().map(Pair::name).collect();
    if names.iter().any(|known| known == name) {
        Ok(name.into())
    } else {
        Err(format!("choose from {}", names.join(", ")))
    }
}
