// SPDX-License-Identifier: GPL-2.0

//! A number that the self-test has measured, beside what it should be.

use serde::Serialize;
use std::fmt;

/// One without limits is only reported.
#[derive(Debug, Serialize)]
pub(super) struct Figure {
    pub(super) what: String,
    /// NaN, which is null in JSON, if it could not be measured.
    pub(super) measured: f64,
    pub(super) expected: Option<f64>,
    pub(super) min: Option<f64>,
    pub(super) max: Option<f64>,
}

impl Figure {
    pub(super) fn new(what: impl Into<String>, measured: f64) -> Self {
        Self {
            what: what.into(),
            measured,
            expected: None,
            min: None,
            max: None,
        }
    }

    pub(super) fn between(self, min: f64, max: f64) -> Self {
        let (min, max) = (Some(min), Some(max));
        Self { min, max, ..self }
    }

    /// It may differ from `expected` by the fraction `tolerance`.
    pub(super) fn near(self, expected: f64, tolerance: f64) -> Self {
        Self {
            expected: Some(expected),
            ..self.between(expected * (1.0 - tolerance), expected * (1.0 + tolerance))
        }
    }

    pub(super) fn passes(&self) -> bool {
        let measured = self.measured;
        self.min
            .is_none_or(|min| measured.is_finite() && measured >= min)
            && self.max.is_none_or(|max| measured <= max)
    }
}

fn number(value: f64) -> String {
    if !value.is_finite() {
        "unknown".into()
    } else if value.abs() < 100.0 {
        format!("{value:.2}")
    } else {
        format!("{value:.0}")
    }
}

/// The limits are shown only if it is outside them.
impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.what, number(self.measured))?;
        let limits = self.min.zip(self.max).filter(|_| !self.passes());
        let limits = limits.map(|(min, max)| format!("from {} to {}", number(min), number(max)));
        let wanted = Vec::from_iter(self.expected.map(number).into_iter().chain(limits));
        if !wanted.is_empty() {
            write!(f, " (expected {})", wanted.join(", "))?;
        }
        Ok(())
    }
}
