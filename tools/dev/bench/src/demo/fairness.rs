// SPDX-License-Identifier: GPL-2.0

//! The demo's second scene: eight programs on two modelled caches, without and with `fair`.

use crate::contention::profiles::machine::{Machine, Outcome};
use crate::contention::profiles::mixes::{Scale, Source, Suite};
use crate::{contention::Variant, system};
use anyhow::Result;

/// The mix with two streaming, three sensitive and three light programs.
const MIX: usize = 2;

pub fn run() -> Result<()> {
    let suite = Suite::new(Source::Synthetic, Scale::SMALL)?;
    let names = &suite.mixes[MIX];
    println!("\nEight programs share two caches. This guest has no counters and no cache");
    println!("partitioning, so a module models them, and the programs follow synthetic");
    println!("profiles. The kernel, the drivers and the plugin are the real ones.\n");
    system::start_transcript();
    let mut machine = Machine::new(&suite)?;

    println!("\n== Without a plugin: whoever misses most takes the cache\n");
    let without = machine.run(Variant::Stock, names, |_| suite.scale.alone_seconds)?;
    println!("\n== With the plugin, which learns about the programs from their counters\n");
    machine.load(Variant::Fair)?;
    let with = machine.run(Variant::Fair, names, |_| suite.scale.alone_seconds)?;

    println!("\n== Result (modelled): slowdown against running alone, and who has which ways\n");
    let ways = suite.profiles.ways();
    println!("{:29}{:33}with corral_fair", "", "without");
    let columns = "slowdown  cache  ways";
    println!("  {:16}{:11}{columns:33}{columns}", "program", "class");
    for (index, name) in names.iter().enumerate() {
        let class = format!("{:?}", suite.class(name)?).to_lowercase();
        let [without, with] = [&without, &with].map(|outcome| cells(outcome, index, ways));
        println!("  {name:16}{class:11}{without:33}{with}");
    }
    let (before, after) = (without.score.unfairness, with.score.unfairness);
    println!(
        "\nUnfairness, the worst slowdown over the least: {before:.2} without, {after:.2} with."
    );
    println!(
        "Throughput, of at most 8: {:.2} without, {:.2} with.",
        without.score.stp, with.score.stp
    );
    println!("{}", super::verdict("unfairness", after / before));
    println!("This is one modelled trial; `make bench B=contention` has many.");
    Ok(())
}

fn cells(outcome: &Outcome, index: usize, ways: u32) -> String {
    let pid = outcome.programs[index].pid;
    let place = outcome.last_cache_and_mask.get(&pid);
    let place = place.map_or("not on a CPU".into(), |(cache, mask)| {
        let way = |way| if (mask >> way) & 1 == 1 { '#' } else { '.' };
        format!("{cache:5}  {}", String::from_iter((0..ways).map(way)))
    });
    format!("{:8.2}  {place}", outcome.slowdowns[index])
}
