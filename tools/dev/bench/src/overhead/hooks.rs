// SPDX-License-Identifier: GPL-2.0

//! What the hooks add to a context switch and to a fork, in instructions.

mod rig;

use super::Figures;
use crate::schedule::{save, schedule};
use anyhow::{Context, Result};
use corral_stats::{flat_object, mean, Ratio};
use rig::{Cost, Variant};
use serde_json::json;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

const FULL_REPEATS: usize = 3;
/// Until the work that follows a boot has ended.
const AFTER_BOOT: Duration = Duration::from_secs(20);

/// The costs of one repeat, indexed by variant.
type Repeat = [Cost; Variant::ALL.len()];

pub(super) fn run(folder: Option<&Path>) -> Result<Figures> {
    let count = folder.map_or(1, |_| FULL_REPEATS);
    let mut repeats = vec![Repeat::default(); count];
    let mut runs = Vec::new();
    // Where the mappings fall decides how many page tables a fork copies.
    std::fs::write("/proc/sys/kernel/randomize_va_space", "0")?;
    sleep(AFTER_BOOT);
    let mut order = schedule(count, 1, &Variant::ALL);
    // Once sched_ext has run, every switch costs more until the next boot.
    order.sort_by_key(|&(_, _, variant)| variant == Variant::ScxSimple);
    for (repeat, _, variant) in order {
        let name = variant.name();
        let cost = variant.measure().context(name)?;
        let (round_trip, fork_exit) = (cost.round_trip, cost.fork_exit);
        println!(
            "{}/{count} {name:20}{round_trip:10.1}{fork_exit:10.0}",
            repeat + 1
        );
        repeats[repeat][variant as usize] = cost;
        runs.push(json!({
            "repeat": repeat,
            "variant": name,
            "round_trip_instructions": round_trip,
            "fork_exit_instructions": fork_exit,
        }));
        if let Some(folder) = folder {
            save(folder, "overhead-hooks-runs.json", &runs.clone().into())?;
        }
    }

    let mut figures = report(&repeats, "", "round_trip", |cost| cost.round_trip);
    figures.extend(report(&repeats, "fork_exit_", "fork_exit", |cost| {
        cost.fork_exit
    }));
    Ok(figures)
}

/// The cost of `variant` over that of the stock kernel, less all that `apart` adds to that.
fn ratio(repeats: &[Repeat], variant: Variant, apart: Variant, of: fn(Cost) -> f64) -> Ratio {
    let each = repeats.iter().map(|repeat| {
        let cost = |variant: Variant| of(repeat[variant as usize]);
        1.0 + (cost(variant) - cost(apart)) / cost(Variant::Stock)
    });
    Ratio::of(&Vec::from_iter(each))
}

fn report(repeats: &[Repeat], prefix: &str, step: &str, of: fn(Cost) -> f64) -> Figures {
    let whole = Variant::ALL[1..].iter().map(|&it| (it, Variant::Stock, ""));
    let net = [Variant::UnmanagedCounters, Variant::ManagedCounters];
    let net = net.map(|it| (it, Variant::Testbed, "_net"));
    let ratios = Vec::from_iter(whole.chain(net).map(|(variant, apart, suffix)| {
        let name = format!("{prefix}{}{suffix}", variant.name());
        (name, ratio(repeats, variant, apart, of))
    }));

    let stock = repeats.iter().map(|it| of(it[Variant::Stock as usize]));
    let stock = mean(&Vec::from_iter(stock)).round();
    println!("\nOver the stock kernel's {stock} instructions for a {step} (measured)\n");
    for (name, ratio) in &ratios {
        let interval = ratio
            .interval
            .map(|(low, high)| format!(" [{low:.4}, {high:.4}]"));
        println!(
            "{name:34}{:.4}{}",
            ratio.value,
            interval.unwrap_or_default()
        );
    }
    let mut figures = flat_object(ratios);
    figures.insert(format!("stock_{step}_instructions"), (stock as u64).into());
    figures
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_net_figures_leave_the_testbed_out() {
        let mut repeat = Repeat::default();
        repeat.iter_mut().for_each(|it| it.round_trip = 1000.0);
        repeat[Variant::Testbed as usize].round_trip = 1200.0;
        repeat[Variant::ManagedCounters as usize].round_trip = 1250.0;
        let figures = report(&[repeat], "", "round_trip", |cost| cost.round_trip);
        assert_eq!(figures["managed_counters"], 1.25);
        assert_eq!(figures["managed_counters_net"], 1.05);
        assert_eq!(figures["stock_round_trip_instructions"], 1000);
    }
}
