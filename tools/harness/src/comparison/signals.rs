// SPDX-License-Identifier: GPL-2.0

//! Which signals end a comparison.

use anyhow::Result;
use corral_control::Interruption;

pub(super) fn catch() -> Result<Interruption> {
    // The programs would run on while their clocks were not being read.
    ignore(libc::SIGTSTP);
    let is_under_nohup = ignore(libc::SIGHUP);
    let interruption = Interruption::catch()?;
    if is_under_nohup {
        ignore(libc::SIGHUP);
    }
    Ok(interruption)
}

/// Returns whether `signal` was ignored already.
fn ignore(signal: libc::c_int) -> bool {
    // SAFETY: This installs no handler, so no code runs in a signal's context.
    unsafe { libc::signal(signal, libc::SIG_IGN) == libc::SIG_IGN }
}
