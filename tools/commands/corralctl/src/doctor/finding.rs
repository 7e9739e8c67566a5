// SPDX-License-Identifier: GPL-2.0

//! The result of one check.

use super::Figure;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Ok,
    /// Worth knowing, and no obstacle.
    Note,
    /// Corral works, but not all of it, or at a risk.
    Warning,
    /// Corral does not work, or the hardware did not do as it should.
    Failed,
    /// A self-test for which the machine lacks something.
    Skipped,
}

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    pub(super) status: Status,
    pub(super) detail: String,
    /// What the user can do about it.
    pub(super) cure: Option<String>,
    /// What a self-test has measured.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) figures: Vec<Figure>,
}

#[derive(Debug, Serialize)]
pub(super) struct Check {
    pub(super) name: &'static str,
    #[serde(flatten)]
    pub(super) finding: Finding,
}

impl Status {
    pub(super) fn with(self, detail: impl Into<String>) -> Finding {
        Finding {
            status: self,
            detail: detail.into(),
            cure: None,
            figures: Vec::new(),
        }
    }
}

impl Finding {
    pub(super) fn cure(self, cure: impl Into<String>) -> Self {
        let cure = Some(cure.into());
        Self { cure, ..self }
    }
}

impl Check {
    pub(super) fn new(name: &'static str, finding: Finding) -> Self {
        Self { name, finding }
    }
}
