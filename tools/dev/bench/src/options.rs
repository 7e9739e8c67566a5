// SPDX-License-Identifier: GPL-2.0

//! The command line of a benchmark of workloads `W` and variants `V`.
//!
//! Only a quick run can be narrowed or tuned, so that a file of
//! figures always comes from the whole benchmark with default parameters.

use crate::mix::FULL_RUNS;
use crate::plugin::parse_setting;
use crate::schedule::schedule;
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

    /// The mixes of one repeat, in the order in which they run.
    ///
    /// Real cores drift, so there a workload's variants run back to back. Lockstep ones do not,
    /// so the variants with a plugin come last, and it is loaded only once.
    pub fn schedule(&self, repeat: usize, has_plugin: impl Fn(&V) -> bool) -> Vec<(W, V)>
    where
        V: Copy,
    {
        let workloads = self.workloads();
        let mut mixes = schedule(self.repeats(), workloads.len(), &self.variants());
        mixes.retain(|&(own_repeat, ..)| own_repeat == repeat);
        if self.is_lockstep() {
            mixes.sort_by_key(|(.., variant)| has_plugin(variant));
        }
        let named = |(_, workload, variant): (_, usize, V)| (workloads[workload].clone(), variant);
        mixes.into_iter().map(named).collect()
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

#[cfg(test)]
mod tests {
    use super::*;
    use clap::Parser;

    #[derive(Clone, Copy, PartialEq, ValueEnum)]
    enum Letter {
        A,
        B,
    }

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        options: Options<Letter, Letter>,
    }

    /// Each mix as its workload and its variant. Variant `b` has the plugin.
    fn order(arguments: &str, repeat: usize) -> Vec<String> {
        let Command { options } = Command::parse_from(arguments.split(' '));
        let mixes = options.schedule(repeat, |&variant| variant == Letter::B);
        Vec::from_iter(
            mixes
                .into_iter()
                .map(|(workload, variant)| name(workload) + &name(variant)),
        )
    }

    #[test]
    fn only_real_cores_interleave_the_plugin_with_its_baselines() {
        assert_eq!(order("bench --results .", 1), ["aa", "ba", "ab", "bb"]);
        assert_eq!(
            order("bench --results . --speed 16", 1),
            ["ab", "aa", "ba", "bb"]
        );
    }

    #[test]
    fn pairs_is_another_name_for_mixes() {
        assert_eq!(order("bench --quick --pairs=b", 0), ["ba", "bb"]);
    }
}
