// SPDX-License-Identifier: GPL-2.0

//! What is compared.

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Variant {
    Stock,
    Dino,
    DinoLfoc,
    Dc,
    Fair,
}

impl Variant {
    pub const ALL: [Self; 5] = [
        Self::Stock,
        Self::Dino,
        Self::DinoLfoc,
        Self::Dc,
        Self::Fair,
    ];

    pub fn plugins(self) -> &'static [&'static str] {
        match self {
            Self::Stock => &[],
            Self::Dino => &["dino"],
            Self::DinoLfoc => &["dino", "lfoc"],
            Self::Dc => &["dc"],
            Self::Fair => &["fair"],
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Stock => "stock".into(),
            _ => self.plugins().join("_"),
        }
    }
}

/// The thesis's machine has 76,000 MB/s for the 20 cores of a socket. This is the share of four.
pub const PEAK_MBPS: u32 = 15_200;

/// The plugins that are told the peak, as an operator would tell them.
pub const TOLD_THE_PEAK: [&str; 2] = ["dc", "fair"];
