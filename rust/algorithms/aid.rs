// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Asymmetric iteration distribution: how a loop is shared between big and small cores.

use corral_policy::{CoreType, Fixed};

/// No big core gains more. A larger factor is a sample that was disturbed.
pub const MAX_FACTOR: Fixed = Fixed::whole(8);

/// A small core's performance. It is coarse enough that no product below can overflow.
const UNIT: u64 = 1 << 10;

/// How many threads run a loop on each type of core.
#[derive(Clone, Copy, Debug)]
pub struct CoreMix {
    /// How many are on big cores.
    pub big: u32,
    /// How many are on small cores.
    pub small: u32,
    /// The loop's speedup factor.
    pub factor: Fixed,
}

impl CoreMix {
    /// How many times faster than a small core this kind of core runs the loop.
    pub fn performance(&self, core: CoreType) -> Fixed {
        match core {
            CoreType::Big => self.factor.max(Fixed::ONE).min(MAX_FACTOR),
            CoreType::Small => Fixed::ONE,
        }
    }

    /// A thread's part of `iterations`, in proportion to its core's performance and rounded down.
    pub fn share(&self, iterations: u64, core: CoreType) -> u64 {
        let weight = |core, threads: u32| {
            let one = self.performance(core).of(UNIT);
            one.saturating_mul(threads.into())
        };
        let own = weight(core, 1);
        let all = weight(CoreType::Big, self.big)
            .saturating_add(weight(CoreType::Small, self.small))
            .max(own);
        // In two parts, because the kernel has no 128-bit division.
        let whole = iterations.checked_div(all).unwrap_or(0);
        let rest = iterations.checked_rem(all).unwrap_or(0);
        let of_rest = rest.saturating_mul(own).checked_div(all).unwrap_or(0);
        whole.saturating_mul(own).saturating_add(of_rest)
    }
}

/// How many threads of a team belong on the `big` cores, if each thread has the same work and the
/// rest share the `small` CPUs evenly. It is the number with which the last thread finishes first.
///
/// # Examples
///
/// ```
/// # use corral_algorithms::aid::threads_on_big;
/// # use corral_policy::Fixed;
/// assert_eq!(threads_on_big(24, 4, 4, Fixed::whole(2)), 16);
/// ```
pub fn threads_on_big(threads: u32, big: u32, small: u32, factor: Fixed) -> u32 {
    let big_speed = factor.max(Fixed::ONE).min(MAX_FACTOR) * Fixed::whole(big.max(1));
    let on_big = |on_each_small: u32| threads.saturating_sub(on_each_small.saturating_mul(small));
    let time = |each: u32| Fixed::whole(each).max(Fixed::whole(on_big(each)) / big_speed);
    let fewer = (Fixed::whole(threads) / (big_speed + Fixed::whole(small))).floor();
    let more = fewer.saturating_add(1);
    on_big(if time(more) <= time(fewer) {
        more
    } else {
        fewer
    })
}
