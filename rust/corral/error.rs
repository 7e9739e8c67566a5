// SPDX-License-Identifier: GPL-2.0

//! Errors that carry a reason for `last_error`.

use core::fmt;
use kernel::{alloc::AllocError, prelude::*, str::CString};

/// The result of a request from the operator.
pub(crate) type MsgResult<T = ()> = Result<T, ErrorMsg>;

/// An errno and a message that says why, like netlink's extended ACK.
pub(crate) struct ErrorMsg {
    pub(crate) errno: Error,
    reason: Option<CString>,
}

/// `error_msg!(ESRCH, "there is no process {pid}")`
macro_rules! error_msg {
    ($errno:expr, $($reason:tt)*) => {
        $crate::error::ErrorMsg::new($errno, format_args!($($reason)*))
    };
}
pub(crate) use error_msg;

impl ErrorMsg {
    pub(crate) fn new(errno: Error, reason: fmt::Arguments<'_>) -> Self {
        let reason = CString::try_from_fmt(reason).ok();
        Self { errno, reason }
    }
}

impl fmt::Display for ErrorMsg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reason.as_ref().and_then(|reason| reason.to_str().ok()) {
            Some(reason) => f.write_str(reason),
            None => write!(f, "failed with {:?}", self.errno),
        }
    }
}

impl From<Error> for ErrorMsg {
    fn from(errno: Error) -> Self {
        Self {
            errno,
            reason: None,
        }
    }
}

impl From<AllocError> for ErrorMsg {
    fn from(error: AllocError) -> Self {
        Error::from(error).into()
    }
}

/// Prints the start of what a user wrote, in quotes.
pub(crate) struct Quoted<'a>(pub(crate) &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 80;
        let cut = self.0.chars().nth(SHOWN).map_or("", |_| "...");
        write!(f, "\"{:.SHOWN$}{cut}\"", self.0)
    }
}
