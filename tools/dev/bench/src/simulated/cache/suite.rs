// SPDX-License-Identifier: GPL-2.0

//! The mixes, machines and settings.

use super::variant::Variant::{self, BestMapping, Exact, Noisy, Online};
use anyhow::{ensure, Result};
use corral_sim::workloads::{self, Workload};
use corral_sim::{profiles::Profiles, Catalog, Choice, Setup};
use std::path::Path;

const MIX_SEED: u64 = 1;
/// The peak bandwidth of a socket of the thesis's machine.
const PEAK_MBPS: u32 = 76_000;
/// The sizes of PBBCache's large mixes, which the drawn ones take in turn.
const LARGE_SIZES: [usize; 5] = [6, 8, 12, 16, 20];

/// Mixes on one machine, and what is compared on them.
pub struct Suite<'a> {
    pub title: String,
    /// Goes into the name of each figure.
    pub infix: String,
    /// The same for the ratios to the references.
    pub ratio_infix: String,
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

/// The suites for PBBCache's `profiles`, whose mixes are in the folder `data`.
pub fn of_pbbcache<'a>(
    data: &Path,
    profiles: &'a Profiles,
    random_mixes: usize,
) -> Result<Vec<Suite<'a>>> {
    let set = Set {
        name: "PBBCache",
        infix: "",
        profiles,
    };
    let large = set.large(workloads::read(data.join("mixes-large.csv"), profiles)?);
    let saturated = Suite {
        title: "PBBCache: small mixes on one cache at 10,000 MB/s".into(),
        infix: "_saturated".into(),
        ratio_infix: "_saturated".into(),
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
        ratio_infix: String::new(),
        ..set.numa(random_mixes)?
    };
    Ok(vec![large, saturated, numa, set.full(random_mixes)?])
}

/// The suites for the `profiles` from the University of Zaragoza, which come without mixes.
pub fn of_zaragoza(profiles: &Profiles, random_mixes: usize) -> Result<Vec<Suite<'_>>> {
    let set = Set {
        name: "Zaragoza",
        infix: "_zaragoza",
        profiles,
    };
    let large = set.large(draw(profiles, &LARGE_SIZES, random_mixes / 6)?);
    Ok(vec![
        large,
        set.numa(random_mixes)?,
        set.full(random_mixes)?,
    ])
}

/// A set of measured profiles.
struct Set<'a> {
    name: &'static str,
    infix: &'static str,
    profiles: &'a Profiles,
}

impl<'a> Set<'a> {
    fn large(&self, mixes: Vec<Workload<'a>>) -> Suite<'a> {
        Suite {
            variants: &[
                Exact("none"),
                Exact("lfoc"),
                Exact("fair"),
                Noisy("lfoc"),
                Noisy("fair"),
                Online("lfoc"),
                Online("fair"),
            ],
            references: &[Exact("lfoc")],
            ..self.suite("large mixes on one cache", "", 1, mixes)
        }
    }

    fn numa(&self, random_mixes: usize) -> Result<Suite<'a>> {
        let mixes = draw(self.profiles, &[8], random_mixes)?;
        Ok(Suite {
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
            ..self.suite("mixes of 8 on two caches", "_numa", 2, mixes)
        })
    }

    /// As many programs as the thesis's machine has cores.
    fn full(&self, random_mixes: usize) -> Result<Suite<'a>> {
        let mixes = draw(self.profiles, &[40], random_mixes / 6)?;
        Ok(Suite {
            variants: &[
                Exact("none"),
                Exact("lfoc"),
                Exact("dc"),
                Exact("fair"),
                Noisy("fair"),
            ],
            references: &[Exact("none")],
            ..self.suite("mixes of 40 on two caches", "_full", 2, mixes)
        })
    }

    /// A suite that compares nothing yet.
    fn suite(&self, title: &str, infix: &str, groups: u32, mixes: Vec<Workload<'a>>) -> Suite<'a> {
        let infix = format!("{}{infix}", self.infix);
        Suite {
            title: format!("{}: {title} at 76,000 MB/s", self.name),
            ratio_infix: infix.clone(),
            infix,
            mixes,
            setup: setup(groups, PEAK_MBPS),
            variants: &[],
            references: &[],
            streaming_ways: 2,
        }
    }
}

fn setup(groups: u32, peak_mbps: u32) -> Setup {
    Setup {
        groups,
        peak_mbps: Some(peak_mbps),
        ..Setup::default()
    }
}

/// Mixes of different programs, each as likely as any other. They take the `sizes` in turn.
fn draw<'a>(profiles: &'a Profiles, sizes: &[usize], count: usize) -> Result<Vec<Workload<'a>>> {
    let mut programs = Vec::from_iter(profiles.iter());
    let mut rng = fastrand::Rng::with_seed(MIX_SEED);
    let mixes = (1..=count).zip(sizes.iter().cycle()).map(|(line, &size)| {
        ensure!(programs.len() >= size, "a mix needs {size} programs");
        rng.shuffle(&mut programs);
        let (names, programs) = (programs[..size].iter())
            .map(|&(name, profile)| (name.to_owned(), profile))
            .unzip();
        Ok(Workload {
            line,
            names,
            programs,
        })
    });
    mixes.collect()
}
