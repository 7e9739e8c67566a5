// SPDX-License-Identifier: GPL-2.0

//! The command line of a benchmark of workloads `W` and variants `V`.
//!
//! Only a quick run can be narrowed or tuned, so that a file of
//! figures always comes from the whole benchmark with default parameters.

use crate::mix::FULL_RUNS;
use crate::plugin::parse_setting;
use clap::ValueEnum;
use std::path::PathBuf;

/// Lockstep runs differ only by their seeds. Those on real cores also differ by the host's noise.
const LOCKSTEP_REPEATS: usize = 3;
const REAL_CORE_REPEATS: usize = 5;
const QUICK_RUNS: usize = 1;

pub trait Choice: ValueEnum + PartialEq + Send + Sync + 'static {}
impl<T: ValueEnum + PartialEq + Send + Sync + 'static> Choice for T {}

/// The name of a workload or variant on the command line, which is also its name in the results.
pub fn name(choice: impl Choice) -> String {
    let value = choice.to_possible_value();
    value.map_or_else(String::new, |value| value.get_name().into())
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Options<W: Choice, V: Choice> {
    /// Run the whole benchmark, and write its figures and runs into this folder.
    #[arg(long, value_name = "FOLDER", required_unless_present = "quick")]
    #[arg(conflicts_with_all = ["quick", "mixes", "variants", "repeats", "settings"])]
    pub results: Option<PathBuf>,
    /// Run everything once, and write no file.
    #[arg(long)]
    quick: bool,
    /// Run only these workloads.
    #[arg(long, visible_alias = "pairs", value_delimiter = ',')]
    mixes: Vec<W>,
    /// Run only these variants.
    #[arg(long, value_delimiter = ',')]
    variants: Vec<V>,
    /// Repeat a quick run, which gives it intervals.
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    repeats: Option<u8>,
    /// Set a parameter of the plugin.
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_setting)]
    pub settings: Vec<(String, String)>,
    /// Multiply the work by this, for real cores that are so much faster than lockstep ones.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    speed: u8,
}

fn chosen<T: Choice>(named: &[T]) -> Vec<T> {
    let mut all = T::value_variants().to_vec();
    all.retain(|choice| named.is_empty() || named.contains(choice));
    all
}

impl<W: Choice, V: Choice> Options<W, V> {
    pub fn workloads(&self) -> Vec<W> {
        chosen(&self.mixes)
    }

    /// Whether `workload` was asked for by name.
    pub fn names(&self, workload: W) -> bool {
        self.mixes.contains(&workload)
    }

    pub fn variants(&self) -> Vec<V> {
        chosen(&self.variants)
    }

    pub fn is_quick(&self) -> bool {
        self.quick
    }

    pub fn is_lockstep(&self) -> bool {
        self.speed == 1
    }

    pub fn repeats(&self) -> usize {
        if self.quick {
            self.repeats.map_or(1, usize::from)
        } else if self.is_lockstep() {
            LOCKSTEP_REPEATS
        } else {
            REAL_CORE_REPEATS
        }
    }

    /// The factor by which a benchmark multiplies its work.
    pub fn speed(&self) -> u64 {
        self.speed.into()
    }

    /// How often the slowest program of the mix runs.
    pub fn runs(&self) -> usize {
        if self.is_quick() {
            QUICK_RUNS
        } else {
            FULL_RUNS
        }
    }
}
