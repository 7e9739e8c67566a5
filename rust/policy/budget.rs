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
}

impl Default for Budget {
    /// The budget of each decision in the kernel.
    fn default() -> Self {
        Self(10_000_000)
    }
}
