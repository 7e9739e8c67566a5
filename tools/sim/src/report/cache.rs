// SPDX-License-Identifier: GPL-2.0

//! What the report of a simulation on shared caches says.

use super::{count, Reportable, Runs, Scores};
use crate::{Mode, Outcome, Program, Record, Setup};
use corral_policy::Profile;
use corral_stats::metrics::Metrics;
use serde::Serialize;

/// All that is printed or plotted. Its JSON keys are those of the setup.
#[derive(Serialize)]
pub(crate) struct Report<'a> {
    #[serde(skip)]
    pub(crate) policy: &'a str,
    #[serde(flatten)]
    pub(crate) setup: Setup,
    pub(crate) ways: u32,
    #[serde(skip)]
    pub(crate) runs: Runs<'a, Profile, Outcome>,
}

impl Report<'_> {
    pub(super) fn outcomes(&self) -> impl ExactSizeIterator<Item = &Outcome> + Clone {
        self.runs.iter().map(|(_, outcome)| outcome)
    }

    pub(super) fn mean(&self) -> Metrics {
        Metrics::mean(self.outcomes().map(|outcome| outcome.metrics))
    }

    /// Says what was simulated, in one line.
    pub(crate) fn title(&self) -> String {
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

impl Reportable for Outcome {
    type Program = Program;

    const TITLES: &[&str] = &["SLOWDOWN", "GROUP", "MASK", "WAYS", "CAP MB/s", "PROGRAM"];

    fn row(program: &Program, name: String) -> Vec<String> {
        let (ways, cap) = (program.allotment.ways, program.allotment.cap_mbps);
        vec![
            format!("{:.3}", program.slowdown),
            program.group.to_string(),
            ways.to_string(),
            ways.count().to_string(),
            cap.map_or("-".into(), |cap| cap.to_string()),
            name,
        ]
    }

    fn lists(&self) -> (&[Program], &[Record]) {
        (&self.programs, &self.records)
    }

    fn scores(&self) -> Option<Scores> {
        let metrics = self.metrics;
        Some(Scores { asp: None, metrics })
    }

    fn footer(&self) -> Option<String> {
        (self.migrations > 0).then(|| format!("migrations {}", self.migrations))
    }
}
