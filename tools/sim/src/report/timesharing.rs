// SPDX-License-Identifier: GPL-2.0

//! What the report of a simulation of programs that share CPUs says.

use super::{count, Reportable};
use crate::{
    timesharing::{Figures, Outcome, Setup},
    Record,
};

pub(crate) fn title(policy: &str, setup: &Setup) -> String {
    let mut title = format!("Simulated: {policy} on {}", count(setup.cores, "core"));
    if let Some(percent) = setup.smt_percent {
        title += &format!(" of 2 hyperthreads at {percent}%");
    }
    if setup.groups > 1 {
        title += &format!(" in {} groups", setup.groups);
    }
    format!("{title}, for {} s", setup.seconds)
}

impl Reportable for Outcome {
    type Program = Figures;

    const TITLES: &[&str] = &[
        "RUNNING",
        "WAITING",
        "THROUGHPUT",
        "P50 US",
        "P99 US",
        "WAIT P99",
        "PROGRAM",
    ];

    fn row(figures: &Figures, mut name: String) -> Vec<String> {
        let (unfinished, requests) = (figures.unfinished, figures.requests);
        // The few that are in service at the end do not show in the percentiles.
        if unfinished > requests / 100 {
            name += &format!(" ({unfinished} of {requests} requests unfinished)");
        }
        let time = |us: Option<f64>| us.map_or("-".into(), |us| format!("{us:.0}"));
        vec![
            format!("{:.3}", figures.running),
            format!("{:.3}", figures.waiting),
            format!("{:.3}", figures.throughput),
            time(figures.latency.map(|latency| latency.p50_us)),
            time(figures.latency.map(|latency| latency.p99_us)),
            time(figures.wait.map(|wait| wait.p99_us)),
            name,
        ]
    }

    fn lists(&self) -> (&[Figures], &[Record]) {
        (&self.programs, &self.records)
    }
}
