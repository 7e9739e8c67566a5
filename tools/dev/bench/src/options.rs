// SPDX-License-Identifier: GPL-2.0

//! The command line of a benchmark of workloads `W` and variants `V`.
//!
//! Only a quick run can be narrowed or tuned, so that a file of
//! figures always comes from the whole benchmark with default parameters.

use crate::results::ResultsFolder;
use crate::trials::{interleave, Case};
use clap::ValueEnum;
use corral_harness::mix::FULL_RUNS;

/// Lockstep runs differ only by their seeds. Those on real cores also differ by the host's noise.
pub const LOCKSTEP_REPEATS: usize = 3;
const REAL_CORE_REPEATS: usize = 5;
const QUICK_RUNS: usize = 1;

/// A workload or a variant.
pub trait Choice: ValueEnum + Copy + PartialEq + Send + Sync + 'static {
    /// Its name on the command line, which is also its name in the results.
    fn name(self) -> String {
        let value = self.to_possible_value();
        value.map_or_else(String::new, |value| value.get_name().into())
    }
}

impl<T: ValueEnum + Copy + PartialEq + Send + Sync + 'static> Choice for T {}

#[derive(clap::Args)]
#[group(skip)]
pub struct Options<W: Choice, V: Choice> {
    #[command(flatten)]
    pub results: ResultsFolder,
    /// Run everything once, and write no file.
    #[arg(long, required_unless_present = "results", conflicts_with = "results")]
    pub quick: bool,
    /// Run only these workloads.
    #[arg(long, visible_alias = "pairs", value_delimiter = ',')]
    #[arg(conflicts_with = "results")]
    mixes: Vec<W>,
    /// Run only these variants.
    #[arg(long, value_delimiter = ',', conflicts_with = "results")]
    variants: Vec<V>,
    /// Repeat a quick run, which gives it intervals.
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..), conflicts_with = "results")]
    repeats: Option<u8>,
    /// Set a parameter of the plugin.
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_setting)]
    #[arg(conflicts_with = "results")]
    pub settings: Vec<(String, String)>,
    /// Multiply the work by this, for real cores that are so much faster than lockstep ones.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..256))]
    pub speed: u64,
}

fn parse_setting(setting: &str) -> Result<(String, String), &'static str> {
    match setting.split_once('=') {
        Some((name, value)) if !name.is_empty() && !name.contains('/') => {
            Ok((name.into(), value.into()))
        }
        _ => Err("write it as in period_ms=20"),
    }
}

/// Those that were `named`, or else the `default` ones, in the order of their declaration.
fn chosen<T: Choice>(named: &[T], default: &[T]) -> Vec<T> {
    let wanted = if named.is_empty() { default } else { named };
    let all = T::value_variants().iter().copied();
    all.filter(|choice| wanted.contains(choice)).collect()
}

impl<W: Choice, V: Choice> Options<W, V> {
    pub fn workloads(&self) -> Vec<W> {
        chosen(&self.mixes, W::value_variants())
    }

    /// The same, for a benchmark that does not run them all unless they are named.
    pub fn workloads_or(&self, whole: &[W], quick: &[W]) -> Vec<W> {
        chosen(&self.mixes, if self.quick { quick } else { whole })
    }

    pub fn variants(&self) -> Vec<V> {
        self.variants_or(V::value_variants())
    }

    /// The same, for a benchmark that runs only the `default` ones unless others are named.
    pub fn variants_or(&self, default: &[V]) -> Vec<V> {
        chosen(&self.variants, default)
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

    /// The cases of all repeats, in the order in which they run.
    ///
    /// Real cores drift, so there a workload's variants run back to back. Lockstep ones do not,
    /// so the variants with a plugin come last in a repeat, and it is loaded only once.
    pub fn schedule(&self, has_plugin: fn(V) -> bool) -> Vec<Case<W, V>> {
        let mut cases = interleave(self.repeats(), &self.workloads(), &self.variants());
        if self.is_lockstep() {
            cases.sort_by_key(|&(repeat, _, variant)| (repeat, has_plugin(variant)));
        }
        cases
    }

    /// How often the slowest program of a mix runs.
    pub fn runs(&self) -> usize {
        if self.quick {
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

    /// Each case of one repeat as its workload and its variant. Variant `b` has the plugin.
    fn order(arguments: &str, wanted_repeat: usize) -> Vec<String> {
        let Command { options } = Command::parse_from(arguments.split(' '));
        let mut cases = options.schedule(|variant| variant == Letter::B);
        cases.retain(|&(repeat, ..)| repeat == wanted_repeat);
        let name = |(_, workload, variant): Case<Letter, Letter>| workload.name() + &variant.name();
        cases.into_iter().map(name).collect()
    }

    #[test]
    fn only_real_cores_interleave_the_plugin_with_its_baselines() {
        assert_eq!(order("bench --results .", 1), ["aa", "ba", "ab", "bb"]);
        let on_real_cores = order("bench --results . --speed 16", 1);
        assert_eq!(on_real_cores, ["ab", "aa", "ba", "bb"]);
    }

    #[test]
    fn pairs_is_another_name_for_mixes() {
        assert_eq!(order("bench --quick --pairs=b", 0), ["ba", "bb"]);
    }
}
