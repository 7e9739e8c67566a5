// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A bound on the work of one decision.

use crate::{Error, Result};

/// The steps that a decision has left. Long loops spend from it and return early with `?`.
#[derive(Debug)]
pub struct Budget(usize);

impl Budget {
    /// A budget of `steps`.
    pub const fn new(steps: usize) -> Self {
        Self(steps)
    }

    /// Spends `steps`, or fails if fewer are left.
    pub fn spend(&mut self, steps: usize) -> Result {
        self.0 = self.0.checked_sub(steps).ok_or(Error::OutOfBudget)?;
        Ok(())
    }

    /// The steps that are left.
    pub fn left(&self) -> usize {
        self.0
    }

    /// Lets `work` spend at most `steps` of those that are left.
    pub fn with_part<T>(&mut self, steps: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let kept = self.0.saturating_sub(steps);
        let mut part = Self(self.0.min(steps));
        let result = work(&mut part);
        self.0 = kept.saturating_add(part.0);
        result
    }
}

/// Turns a lack of steps into `None`, for work that a decision can do without.
pub fn if_affordable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::OutOfBudget) => Ok(None),
        result => result.map(Some),
    }
}

impl Default for Budget {
    /// The budget of each decision in the kernel.
    fn default() -> Self {
        Self(10_000_000)
    }
}
