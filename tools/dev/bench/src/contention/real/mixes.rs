// SPDX-License-Identifier: GPL-2.0

//! The workloads: mixes that a seed draws from the programs by class, and one program by itself.

use super::programs;
use crate::contention::{draw_mixes, COMPOSITIONS, ORDER_SEED};
use crate::testbed::start_order;
use anyhow::Result;
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mix {
    #[value(name = "1")]
    M1,
    #[value(name = "2")]
    M2,
    #[value(name = "3")]
    M3,
    #[value(name = "4")]
    M4,
    #[value(name = "5")]
    M5,
    #[value(name = "6")]
    M6,
    #[value(name = "7")]
    M7,
    #[value(name = "8")]
    M8,
    Pigz4,
    Pigz8,
}

impl Mix {
    /// Those of eight single-threaded programs.
    pub fn drawn() -> &'static [Self] {
        &Self::value_variants()[..COMPOSITIONS.len()]
    }

    /// The names of its programs.
    pub fn members(self) -> Result<Vec<&'static str>> {
        Ok(match self {
            Self::Pigz4 => vec!["pigz4"],
            Self::Pigz8 => vec!["pigz8"],
            _ => {
                let programs = programs::single_threaded().into_iter();
                let classes = programs.map(|(class, program)| (program.name, class));
                draw_mixes(&Vec::from_iter(classes), COMPOSITIONS.into_iter())?
                    .remove(self as usize)
            }
        })
    }

    pub fn start_order(self, repeat: usize) -> Result<Vec<&'static str>> {
        let members = self.members()?;
        Ok(start_order(&members, ORDER_SEED, self as usize, repeat))
    }
}

/// Figures can be compared between commits only while this holds.
#[test]
fn the_mixes_are_those_that_were_drawn_before_any_plugin_ran() {
    let expected = [
        "perl_find cksum wc zstd bc primecount sha512sum b2sum",
        "tail perl_find zstd xz bc md5sum primecount b2sum",
        "perl_find cmp bzip2 xz grep sha512sum md5sum bc",
        "cmp tail cksum zstd mawk bzip2 primecount bc",
        "tail cmp perl_find grep sqlite mawk b2sum sha512sum",
        "tail cmp perl_find tail sqlite sort grep b2sum",
        "tail cmp perl_find perl_words sqlite md5sum bc sha512sum",
        "tail cmp perl_find bzip2 zstd sort gzip primecount",
    ];
    let members = |mix: &Mix| mix.members().unwrap().join(" ");
    assert_eq!(Vec::from_iter(Mix::drawn().iter().map(members)), expected);
}
