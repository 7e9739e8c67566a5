// SPDX-License-Identifier: GPL-2.0

//! The mixes, machines and settings.

use super::variant::Variant::{self, BestMapping, Exact, Noisy, Online};
use anyhow::{ensure, Result};
use corral_sim::workloads::{self, Workload};
use corral_sim::{profiles::Profiles, Catalog, Choice, Setup};
use std::path::Path;

const MIX_SEED: u64 = 1;
const MIX_SIZE: usize = 8;

/// Mixes on one machine, and what is compared on them.
pub struct Suite<'a> {
    pub title: &'static str,
    /// Goes into the name of each figure.
    pub infix: &'static str,
    pub mixes: Vec<Workload<'a>>,
    pub setup: Setup,
    pub variants: &'static [Variant],
    /// Each variant's unfairness is also given as a ratio to that of these.
    pub references: &'static [Variant],
    streaming_ways: u32,
}

impl Suite<'_> {
    /// `policy` with the settings of PBBCache's reference results, and told the machine's peak
    /// bandwidth as its manual asks.
    pub fn choose(&self, policy: &str) -> Result<Choice> {
        let catalog = Catalog::builtin();
        let mut choice = catalog.choose(policy)?;
        let ways = format!("streaming_ways={}", self.streaming_ways);
        catalog.set(&mut choice, &ways)?;
        catalog.set(&mut choice, "streaming_threshold=14")?;
        let peak = self.setup.peak_mbps.unwrap_or(0);
        catalog.set(&mut choice, &format!("peak_mbps={peak}"))?;
        Ok(choice)
    }
}

pub fn all<'a>(data: &Path, profiles: &'a Profiles, random_mixes: usize) -> Result<[Suite<'a>; 3]> {
    let setup = |groups, peak_mbps| Setup {
        groups,
        peak_mbps: Some(peak_mbps),
        ..Setup::default()
    };
    let large = Suite {
        title: "Large mixes on one cache at 76,000 MB/s",
        infix: "",
        mixes: workloads::read(data.join("mixes-large.csv"), profiles)?,
        setup: setup(1, 76_000),
        variants: &[
            Exact("none"),
            Exact("lfoc"),
            Exact("fair"),
            Noisy("lfoc"),
            Noisy("fair"),
            Online("lfoc"),
            Online("fair"),
        ],
        references: &[],
        streaming_ways: 2,
    };
    let saturated = Suite {
        title: "Small mixes on one cache at 10,000 MB/s",
        infix: "_saturated",
        mixes: workloads::read(data.join("mixes-small.csv"), profiles)?,
        setup: setup(1, 10_000),
        variants: &[
            Exact("none"),
            Exact("lfoc"),
            Exact("optimal"),
            Exact("fair"),
            Noisy("lfoc"),
            Noisy("fair"),
            Online("lfoc"),
            Online("fair"),
        ],
        references: &[],
        streaming_ways: 1,
    };
    let numa = Suite {
        title: "Random mixes of 8 on two caches of 4 cores, each at 76,000 MB/s",
        infix: "_numa",
        mixes: draw(profiles, random_mixes)?,
        setup: setup(2, 76_000),
        variants: &[
            Exact("none"),
            Exact("dino"),
            Exact("lfoc"),
            Exact("dino+lfoc"),
            Variant::ThesisDc,
            Exact("dc"),
            BestMapping,
            Exact("optimal"),
            Exact("fair"),
            Noisy("dc"),
            Noisy("fair"),
        ],
        references: &[BestMapping, Exact("optimal")],
        streaming_ways: 2,
    };
    Ok([large, saturated, numa])
}

/// Mixes of different programs, each as likely as any other.
fn draw(profiles: &Profiles, count: usize) -> Result<Vec<Workload<'_>>> {
    let mut programs = Vec::from_iter(profiles.iter());
    ensure!(
        programs.len() >= MIX_SIZE,
        "a mix needs {MIX_SIZE} programs"
    );
    let mut rng = fastrand::Rng::with_seed(MIX_SEED);
    let mixes = (1..=count).map(|line| {
        rng.shuffle(&mut programs);
        let chosen = programs[..MIX_SIZE].iter();
        let (names, programs) = chosen
            .map(|&(name, profile)| (name.to_owned(), profile))
            .unzip();
        Workload {
            line,
            names,
            programs,
        }
    });
    Ok(mixes.collect())
}
