// SPDX-License-Identifier: GPL-2.0

//! The command line. Only a quick run can be narrowed or tuned, so that a file of
//! figures always comes from the whole benchmark with default parameters.

use super::mixes::COMPOSITIONS;
use super::variant::Variant;
use std::path::PathBuf;

const FULL_REPEATS: usize = 5;
const QUICK_MIXES: [usize; 3] = [1, 3, 5];

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Run the whole benchmark, and write its figures and runs into this folder.
    #[arg(long, value_name = "FOLDER", required_unless_present = "quick")]
    #[arg(conflicts_with_all = ["quick", "mixes", "variants", "repeats", "settings"])]
    pub results: Option<PathBuf>,
    /// Run every second mix, once, and write no file.
    #[arg(long)]
    quick: bool,
    /// Run these mixes, counted from 1.
    #[arg(long, value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=COMPOSITIONS.len() as i64))]
    mixes: Vec<u8>,
    /// Run only these variants.
    #[arg(long, value_delimiter = ',')]
    variants: Vec<Variant>,
    /// Repeat a quick run, which gives it intervals.
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    repeats: Option<u8>,
    /// Set a parameter of a plugin.
    #[arg(long = "set", value_name = "PLUGIN.NAME=VALUE", value_parser = parse_setting)]
    pub settings: Vec<(String, String, String)>,
}

impl Options {
    /// Their indices.
    pub fn mixes(&self) -> Vec<usize> {
        let is_chosen = |&mix: &usize| match self.mixes.is_empty() {
            true => !self.quick || QUICK_MIXES.contains(&mix),
            false => self.mixes.contains(&(mix as u8 + 1)),
        };
        (0..COMPOSITIONS.len()).filter(is_chosen).collect()
    }

    pub fn variants(&self) -> Vec<Variant> {
        let mut variants = Variant::ALL.to_vec();
        variants.retain(|variant| self.variants.is_empty() || self.variants.contains(variant));
        variants
    }

    pub fn repeats(&self) -> usize {
        match self.quick {
            true => self.repeats.map_or(1, usize::from),
            false => FULL_REPEATS,
        }
    }
}

fn parse_setting(setting: &str) -> Result<(String, String, String), &'static str> {
    let parts = setting.split_once('=').and_then(|(key, value)| {
        let (plugin, name) = key.split_once('.').filter(|_| !key.contains('/'))?;
        Some((plugin.into(), name.into(), value.into()))
    });
    parts.ok_or("write it as in dc.period_ms=200")
}
