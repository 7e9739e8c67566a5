// SPDX-License-Identifier: GPL-2.0

//! The results of a file of workloads, for people and for programs.

pub(crate) mod hybrid;
pub(crate) mod json;
pub(crate) mod plot;
pub(crate) mod text;
pub(crate) mod timesharing;

use crate::{workloads::Workload, Mode, Outcome, Record, Setup};
use corral_stats::metrics::Metrics;

pub(crate) struct Report<'a> {
    pub(crate) policy: &'a str,
    pub(crate) setup: Setup,
    pub(crate) ways: u32,
    /// Without wall times, the same input gives the same bytes.
    pub(crate) shows_times: bool,
    pub(crate) runs: Vec<(&'a Workload<'a>, Outcome)>,
}

/// The wall time of a decision.
struct Times {
    mean_ns: u64,
    longest_ns: u64,
}

impl Times {
    fn of<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let (mut decisions, mut total_ns, mut longest_ns) = (0, 0, 0);
        for record in records {
            decisions += record.decisions;
            total_ns += record.total_ns;
            longest_ns = longest_ns.max(record.longest_ns);
        }
        Self {
            mean_ns: total_ns / decisions.max(1),
            longest_ns,
        }
    }
}

impl Report<'_> {
    fn outcomes(&self) -> impl ExactSizeIterator<Item = &Outcome> + Clone {
        self.runs.iter().map(|(_, outcome)| outcome)
    }

    fn times(&self) -> Times {
        Times::of(self.outcomes().flat_map(|it| &it.records))
    }

    fn mean(&self) -> Metrics {
        Metrics::mean(self.outcomes().map(|it| it.metrics))
    }

    /// Says what was simulated, in one line.
    fn title(&self) -> String {
        let setup = &self.setup;
        let (groups, ways) = (count(setup.groups, "cache"), count(self.ways, "way"));
        let mut title = format!("Simulated: {} on {groups} of {ways}", self.policy);
        if let Some(peak) = setup.peak_mbps {
            title += &format!(" and {peak} MB/s");
        }
        if let Mode::Online { seconds } = setup.mode {
            title += &format!(", online for {seconds} s");
        }
        if setup.noise_percent > 0.0 {
            title += &format!(", with {}% noise", setup.noise_percent);
        }
        title
    }
}

fn count(number: u32, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn figures(metrics: &Metrics) -> String {
    format!(
        "unfairness {:.3}, STP {:.3}, ANTT {:.3}, CoV {:.3}, Jain {:.3}",
        metrics.unfairness, metrics.stp, metrics.antt, metrics.cov, metrics.jain
    )
}
