// SPDX-License-Identifier: GPL-2.0

//! The figures of the batches.

use super::{batches::Batch, offline, Runs, Variant, CPUS};
use crate::stats::{geometric_means, lowest, ratio_of};
use crate::{figures::Figures, options::Choice};
use clap::ValueEnum;
use corral_stats::Ratio;

pub const TITLE: &str = "Against one job on each core (modelled; offline ones are simulated)";
/// A kernel overflows the cache if a large job on each core slows them all by this much.
const OVERFLOWING: f64 = 1.1;

/// The gain that the best offline schedule has for each seed.
fn offline_gains(runs: &Runs, batch: Batch) -> Vec<f64> {
    let slowdowns = &runs.timings.of(&batch.name()).slowdowns;
    let gain = |repeat| {
        let jobs = batch.jobs(&runs.timings, repeat);
        let seconds = |are_large| {
            let chosen = jobs.iter().filter(|job| job.is_large == are_large);
            Vec::from_iter(chosen.map(|job| job.alone_s))
        };
        let (large, small) = (seconds(true), seconds(false));
        offline::gain(&offline::Jobs { large, small }, slowdowns)
    };
    Vec::from_iter((0..runs.trials.select(&[batch], Variant::Batch).len()).map(gain))
}

fn throughput(runs: &Runs, batches: &[Batch], variant: Variant) -> Option<Ratio> {
    let baselines = [Variant::Batch];
    (runs.trials).speed_ratio(batches, variant, &baselines, |trial| {
        trial.outcome.seconds.recip()
    })
}

/// Adds the figures of `batches` together, each under a name that begins with `prefix`.
fn add(figures: &mut Figures, runs: &Runs, prefix: &str, batches: &[Batch]) {
    for (name, variant) in [
        ("throughput", Variant::Beacon),
        ("bare", Variant::Bare),
        ("reactive", Variant::Reactive),
    ] {
        figures.add(
            format!("{prefix}{name}_vs_batch"),
            throughput(runs, batches, variant),
        );
    }
    let mean = |gains: &dyn Fn(Batch) -> Vec<f64>| {
        ratio_of(geometric_means(&Vec::from_iter(
            batches.iter().copied().map(gains),
        )))
    };
    let bounds =
        |batch| (runs.trials).values(batch, Variant::Batch, |time| time.seconds / time.ideal_s);
    figures.add(format!("{prefix}bound_vs_batch"), mean(&bounds));
    if batches
        .iter()
        .all(|&batch| full_slowdown(runs, batch).is_some())
    {
        let offline = mean(&|batch| offline_gains(runs, batch));
        figures.add(format!("{prefix}offline_vs_batch"), offline);
    }
}

/// How large jobs on all cores slow each other, if that was measured.
fn full_slowdown(runs: &Runs, batch: Batch) -> Option<f64> {
    let has_run = Batch::of_one_kernel().contains(&batch) && runs.trials.has(batch, Variant::Batch);
    has_run.then(|| runs.timings.of(&batch.name()).slowdowns.get(&CPUS).copied())?
}

pub fn of(runs: &Runs) -> Figures {
    let (mut figures, all) = (Figures::default(), Batch::value_variants());
    let overflows = |&batch: &Batch| full_slowdown(runs, batch) >= Some(OVERFLOWING);
    let overflowing = Vec::from_iter(all.iter().copied().filter(overflows));
    add(&mut figures, runs, "", &overflowing);
    for (name, variant) in [("throughput", Variant::Beacon), ("bare", Variant::Bare)] {
        let each = all
            .iter()
            .filter_map(|&batch| throughput(runs, &[batch], variant));
        figures.add(format!("worst_{name}_vs_batch"), lowest(each));
    }
    for &batch in all {
        add(&mut figures, runs, &format!("{}_", batch.name()), &[batch]);
        if let Some(slowdown) = full_slowdown(runs, batch) {
            figures.add_number(format!("{}_slowdown", batch.name()), slowdown);
        }
    }
    figures
}
