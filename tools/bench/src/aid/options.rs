// SPDX-License-Identifier: GPL-2.0

//! The command line. Only a quick run can be narrowed or tuned, so that a file of
//! figures always comes from the whole benchmark with default parameters.

use super::workload::{Variant, Workload};
use crate::mix::FULL_RUNS;
use crate::plugin::parse_setting;
use clap::ValueEnum;
use std::path::PathBuf;

const FULL_REPEATS: usize = 5;
const QUICK_RUNS: usize = 2;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Run the whole benchmark, and write its figures and runs into this folder.
    #[arg(long, value_name = "FOLDER", required_unless_present = "quick")]
    #[arg(conflicts_with_all = ["quick", "mixes", "variants", "repeats", "settings"])]
    pub results: Option<PathBuf>,
    /// Run everything once, and write no file.
    #[arg(long)]
    quick: bool,
    /// Run only these workloads.
    #[arg(long, value_delimiter = ',')]
    mixes: Vec<Workload>,
    /// Run only these variants.
    #[arg(long, value_delimiter = ',')]
    variants: Vec<Variant>,
    /// Repeat a quick run, which gives it intervals.
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    repeats: Option<u8>,
    /// Set a parameter of the plugin.
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_setting)]
    pub settings: Vec<(String, String)>,
}

fn chosen<T: ValueEnum + PartialEq>(named: &[T]) -> Vec<T> {
    let mut all = T::value_variants().to_vec();
    all.retain(|it| named.is_empty() || named.contains(it));
    all
}

impl Options {
    pub fn workloads(&self) -> Vec<Workload> {
        chosen(&self.mixes)
    }

    pub fn variants(&self) -> Vec<Variant> {
        chosen(&self.variants)
    }

    pub fn repeats(&self) -> usize {
        match self.quick {
            true => self.repeats.map_or(1, usize::from),
            false => FULL_REPEATS,
        }
    }

    /// How often the slowest program of the mix runs.
    pub fn runs(&self) -> usize {
        match self.quick {
            true => QUICK_RUNS,
            false => FULL_RUNS,
        }
    }
}
