// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Ways to divide a number of cores, between processes in the kernel or jobs in a server.

mod deadline;
mod drep;

pub use deadline::{compress, Task};
pub use drep::Drep;

use corral_policy::{List, Result};

/// One job's part of the cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Share {
    /// The most that it should get.
    pub max: u32,
    /// What it has.
    pub cores: u32,
}

/// Dynamic equipartitioning (DEQ): a job that wants less than an even share gets what it wants,
/// and the others divide the rest. Earlier jobs get the odd cores.
pub fn equipartition(shares: &mut [Share], cores: u32) -> Result {
    let mut wants = List::collect(shares.iter().map(|share| share.max))?;
    wants.sort_by_key(|&max| max);
    let (mut left, mut level) = (cores, u32::MAX);
    for (&max, remaining) in wants.iter().zip((1..=wants.len() as u32).rev()) {
        let even = left.checked_div(remaining).unwrap_or(0);
        if max > even {
            (level, left) = (even, left.checked_rem(remaining).unwrap_or(0));
            break;
        }
        left = left.saturating_sub(max);
    }
    for share in shares {
        let odd = u32::from(share.max > level && left > 0);
        left = left.saturating_sub(odd);
        share.cores = share.max.min(level).saturating_add(odd);
    }
    Ok(())
}
