// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Why a policy gave up.

use core::fmt;

/// The result of a policy's callback.
pub type Result<T = ()> = core::result::Result<T, Error>;

/// Why a callback gave up. The text appears in `last_error` or `last_exit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// An allocation failed.
    OutOfMemory,
    /// The decision used all its steps.
    OutOfBudget,
    /// The plan cannot be applied.
    BadPlan(&'static str),
    /// Hardware that the policy needs does not work.
    Missing {
        /// Its file under `features/`.
        facility: &'static str,
        /// What that file says.
        reason: &'static str,
    },
    /// A reason of the policy's own.
    Other(&'static str),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OutOfMemory => f.write_str("out of memory"),
            Self::OutOfBudget => f.write_str("the step budget ran out"),
            Self::BadPlan(fault) => write!(f, "the plan {fault}"),
            Self::Missing { facility, reason } => write!(f, "it needs {facility}, but {reason}"),
            Self::Other(reason) => f.write_str(reason),
        }
    }
}

#[cfg(MODULE)]
impl From<Error> for kernel::error::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::OutOfMemory => kernel::error::code::ENOMEM,
            Error::Missing { .. } => kernel::error::code::ENODEV,
            _ => kernel::error::code::EINVAL,
        }
    }
}
