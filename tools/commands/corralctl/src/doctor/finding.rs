// SPDX-License-Identifier: GPL-2.0

//! The result of one check.

use serde_json::{json, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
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

impl Status {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }

    pub(super) fn of(self, name: &'static str, detail: impl Into<String>) -> Finding {
        Finding {
            name,
            status: self,
            detail: detail.into(),
            cure: None,
        }
    }
}

#[derive(Debug)]
pub(super) struct Finding {
    pub(super) name: &'static str,
    pub(super) status: Status,
    pub(super) detail: String,
    pub(super) cure: Option<String>,
}

impl Finding {
    pub(super) fn cure(self, cure: impl Into<String>) -> Self {
        let cure = Some(cure.into());
        Self { cure, ..self }
    }

    pub(super) fn json(&self) -> Value {
        let status = self.status.name();
        json!({"name": self.name, "status": status, "detail": self.detail, "cure": self.cure})
    }
}
