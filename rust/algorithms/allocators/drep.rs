// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Distributed random equipartitioning, after Agrawal et al. (IPDPS 2019).
//!
//! Each core chooses its job at random, and chooses again only when a job comes or its own ends.
//! So shares are even on average, and few cores ever move.

use super::Share;
use corral_policy::{List, Result};

/// The state of the random number generator. The seed is fixed, so that a recording replays.
#[derive(Clone, Debug, Default)]
pub struct Drep(u64);

impl Drep {
    /// Takes each core away with the probability that it prefers one of the last `newcomers` of
    /// `shares`, and gives it to one of those.
    pub fn admit(&mut self, shares: &mut [Share], newcomers: usize) {
        let old = shares.len().saturating_sub(newcomers);
        for holder in 0..old {
            for _ in 0..shares.get(holder).map_or(0, |share| share.cores) {
                let choice = self.random_below(shares.len());
                if let Some([from, .., to]) = shares.get_mut(holder..=choice.max(holder)) {
                    if choice >= old && to.cores < to.max {
                        from.cores = from.cores.saturating_sub(1);
                        to.cores = to.cores.saturating_add(1);
                    }
                }
            }
        }
    }

    /// Makes the shares add up to `cores`, if they can use that many. A core without a job picks
    /// one at random; one too many is taken at random.
    pub fn fit(&mut self, shares: &mut [Share], cores: u32) -> Result {
        let mut held = 0u32;
        for share in shares.iter_mut() {
            share.cores = share.cores.min(share.max);
            held = held.saturating_add(share.cores);
        }
        let grows = held < cores;
        let can_change = |share: &Share| share.cores != if grows { share.max } else { 0 };
        let mut open = List::collect(shares.iter_mut())?;
        open.retain(|share| can_change(share));
        for _ in 0..held.abs_diff(cores) {
            let index = self.random_below(open.len());
            let Some(share) = open.get_mut(index) else {
                break;
            };
            share.cores = (share.cores).saturating_add_signed(if grows { 1 } else { -1 });
            if !can_change(share) {
                open.remove(index);
            }
        }
        Ok(())
    }

    /// A number below `limit`, from SplitMix64.
    fn random_below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) as usize)
            .checked_rem(limit)
            .unwrap_or(0)
    }
}
