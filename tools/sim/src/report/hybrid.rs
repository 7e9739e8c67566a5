// SPDX-License-Identifier: GPL-2.0

//! What the report of a simulation on big and small cores says.

use super::{count, Reportable, Scores};
use crate::{
    hybrid::{Outcome, Program, Setup},
    traces::Estimates,
    Record,
};
use serde::Serialize;

/// What was simulated.
#[derive(Serialize)]
pub(crate) struct Conditions {
    #[serde(flatten)]
    pub(crate) setup: Setup,
    pub(crate) estimates: Estimates,
}

impl Conditions {
    pub(crate) fn title(&self, policy: &str) -> String {
        format!(
            "Simulated: {policy} on {} big and {}, with {} as the estimate and {} us a migration",
            self.setup.big,
            count(self.setup.small, "small core"),
            self.estimates.title(),
            self.setup.migration_us
        )
    }
}

impl Reportable for Outcome {
    type Program = Program;

    const TITLES: &[&str] = &["SLOWDOWN", "SPEEDUP", "ON BIG", "RUNS", "PROGRAM"];

    fn row(program: &Program, name: String) -> Vec<String> {
        vec![
            format!("{:.3}", program.slowdown),
            format!("{:.3}", program.speedup),
            format!("{:.1}%", 100.0 * program.big_share),
            program.runs.to_string(),
            name,
        ]
    }

    fn lists(&self) -> (&[Program], &[Record]) {
        (&self.programs, &self.records)
    }

    fn scores(&self) -> Option<Scores> {
        let (asp, metrics) = (Some(self.asp), self.metrics);
        Some(Scores { asp, metrics })
    }

    fn footer(&self) -> Option<String> {
        let (migrations, seconds) = (self.migrations(), self.seconds);
        Some(format!("migrations {migrations} in {seconds:.1} s"))
    }
}
