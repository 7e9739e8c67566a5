// SPDX-License-Identifier: GPL-2.0

//! What the hooks add to a context switch and to a fork, in instructions.

mod variant;

use crate::figures::{print_table, row, Figures};
use crate::trials::interleave;
use crate::{options::Choice, results::ResultsFolder, stats::ratio_of};
use anyhow::Result;
use clap::ValueEnum;
use corral_stats::mean;
use std::time::Duration;
use variant::{Cost, Variant};

const FULL_REPEATS: usize = 3;
/// Until the work that follows a boot has ended.
const AFTER_BOOT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    Exchange,
}

type Trials = crate::trials::Trials<Workload, Variant, Cost>;

pub fn run(results: &ResultsFolder) -> Result<Figures> {
    // Where the mappings fall decides how many page tables a fork copies.
    std::fs::write("/proc/sys/kernel/randomize_va_space", "0")?;
    std::thread::sleep(AFTER_BOOT);
    let repeats = results.repeats(FULL_REPEATS);
    let mut cases = interleave(repeats, &[Workload::Exchange], Variant::value_variants());
    // Once sched_ext has run, every switch costs more until the next boot.
    cases.sort_by_key(|&(_, _, variant)| variant == Variant::ScxSimple);
    let mut trials = Trials::new(cases.len());
    let measured = trials.run(&cases, |(_, _, variant)| variant.measure());
    results.save_runs("overhead-hooks", &trials).and(measured)?;
    report(&trials)
}

fn report(trials: &Trials) -> Result<Figures> {
    let round_trip: fn(&Cost) -> f64 = |cost| cost.round_trip_instructions;
    let fork_exit: fn(&Cost) -> f64 = |cost| cost.fork_exit_instructions;
    let mut figures = Figures::default();
    for (prefix, step, value) in [
        ("", "round_trip", round_trip),
        ("fork_exit_", "fork_exit", fork_exit),
    ] {
        let costs = |variant| trials.values(Workload::Exchange, variant, value);
        let (stock, first_row) = (costs(Variant::Stock), figures.ratios.len());
        // The cost of `variant` over that of the stock kernel, less all that `apart` adds to that.
        let mut add = |variant: Variant, apart, suffix| {
            let each = costs(variant).into_iter().zip(costs(apart)).zip(&stock);
            let ratio = ratio_of(each.map(|((own, apart), stock)| 1.0 + (own - apart) / stock));
            figures.add(format!("{prefix}{}{suffix}", variant.name()), ratio);
        };
        for &variant in &Variant::value_variants()[1..] {
            add(variant, Variant::Stock, "");
        }
        add(Variant::UnmanagedCounters, Variant::Testbed, "_net");
        add(Variant::ManagedCounters, Variant::Testbed, "_net");
        let stock = mean(&stock).round();
        figures.add_exact(format!("stock_{step}_instructions"), stock as u64);

        // Some hooks show only in the fourth decimal.
        let rows = figures.ratios[first_row..].iter().map(|(name, ratio)| {
            let interval = |(low, high)| format!("[{low:.4}, {high:.4}]");
            let interval = ratio.interval.map(interval).unwrap_or_default();
            row![name, format!("{:.4}", ratio.value), interval]
        });
        let title = format!("Over the stock kernel's {stock} instructions for a {step} (measured)");
        print_table(&title, rows)?;
    }
    Ok(figures)
}

#[test]
fn only_the_net_figures_leave_the_testbed_out() {
    let rows = [
        (Workload::Exchange, Variant::Stock, 1000.0),
        (Workload::Exchange, Variant::Testbed, 1200.0),
        (Workload::Exchange, Variant::ManagedCounters, 1250.0),
    ];
    let trials = Trials::with(rows, |round_trip_instructions| Cost {
        round_trip_instructions,
        fork_exit_instructions: 1.0,
    });
    let figures = report(&trials).unwrap().json();
    assert_eq!(figures["managed_counters"], 1.25);
    assert_eq!(figures["managed_counters_net"], 1.05);
    assert_eq!(figures["stock_round_trip_instructions"], 1000);
}
