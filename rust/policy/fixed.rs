// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Fractions without floating point.

use core::{fmt, iter, ops};

const FRACTION_BITS: u32 = 24;

/// A number below 2^39 in steps of 2^-24. Its operators saturate and never panic.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fixed(i64);

impl Fixed {
    /// 0.
    pub const ZERO: Self = Self(0);
    /// 1.
    pub const ONE: Self = Self(1 << FRACTION_BITS);
    /// The largest value, which is also what dividing a positive number by zero gives.
    pub const MAX: Self = Self(i64::MAX);

    /// The number whose steps of 2^-24 are `bits`.
    pub const fn from_bits(bits: i64) -> Self {
        Self(bits)
    }

    /// The number in steps of 2^-24.
    pub const fn to_bits(self) -> i64 {
        self.0
    }

    /// A whole number.
    pub const fn whole(number: u32) -> Self {
        Self((number as i64) << FRACTION_BITS)
    }

    /// `numerator / denominator`, rounded down.
    pub const fn ratio(numerator: u64, denominator: u64) -> Self {
        let (Some(whole), Some(rest)) = (
            numerator.checked_div(denominator),
            numerator.checked_rem(denominator),
        ) else {
            return if numerator == 0 {
                Self::ZERO
            } else {
                Self::MAX
            };
        };
        if whole >> 39 != 0 {
            return Self::MAX;
        }
        // The kernel has no 128-bit division, so a huge denominator gives up its low bits.
        let excess = FRACTION_BITS.saturating_sub(denominator.leading_zeros());
        match ((rest >> excess) << FRACTION_BITS).checked_div(denominator >> excess) {
            Some(fraction) => Self((whole << FRACTION_BITS) as i64).plus(fraction as i64),
            None => Self::MAX,
        }
    }

    const fn plus(self, bits: i64) -> Self {
        Self(self.0.saturating_add(bits))
    }

    /// The largest whole number that is not above it, within the range of the type.
    pub fn floor(self) -> u32 {
        u32::try_from((self.0 >> FRACTION_BITS).max(0)).unwrap_or(u32::MAX)
    }

    /// The smallest whole number that is not below it, within the range of the type.
    pub fn ceil(self) -> u32 {
        self.plus(Self::ONE.0.wrapping_sub(1)).floor()
    }

    /// The nearest whole number, within the range of the type.
    pub fn round(self) -> u32 {
        self.plus(Self::ONE.0 >> 1).floor()
    }

    /// What is left above the whole number below it.
    pub fn fraction(self) -> Self {
        Self(self.0 & Self::ONE.0.wrapping_sub(1))
    }

    /// The distance from zero.
    pub fn abs(self) -> Self {
        Self(self.0.saturating_abs())
    }

    /// The natural logarithm of a number of at least 1. A smaller one gives 0.
    pub fn ln(self) -> Self {
        const LN_2: Fixed = Fixed(11_629_080);
        let Some(doublings) = self.0.checked_ilog2() else {
            return Self::ZERO;
        };
        let Some(doublings) = doublings.checked_sub(FRACTION_BITS) else {
            return Self::ZERO;
        };
        // Squaring what is left, from 1 to 2, doubles its logarithm and so brings out one bit.
        let (mut rest, mut log2) = (Self(self.0 >> doublings), Self::whole(doublings));
        for bit in (0..FRACTION_BITS).rev() {
            rest = rest * rest;
            if rest >= Self::whole(2) {
                (rest, log2) = (Self(rest.0 >> 1), log2.plus(1 << bit));
            }
        }
        log2 * LN_2
    }

    /// That many times `count`, rounded down. A negative number gives 0.
    pub fn of(self, count: u64) -> u64 {
        let product = u128::from(self.0.max(0) as u64).wrapping_mul(count.into());
        (product >> FRACTION_BITS).try_into().unwrap_or(u64::MAX)
    }
}

impl ops::Add for Fixed {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.plus(other.0)
    }
}

impl ops::Sub for Fixed {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl ops::Mul for Fixed {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let product = i128::from(self.0).wrapping_mul(other.0.into());
        let product = product.wrapping_shr(FRACTION_BITS);
        let limit = if product < 0 { i64::MIN } else { i64::MAX };
        Self(product.try_into().unwrap_or(limit))
    }
}

impl ops::Div for Fixed {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let size = Self::ratio(self.0.unsigned_abs(), other.0.unsigned_abs());
        if (self.0 < 0) == (other.0 < 0) {
            size
        } else {
            Self(size.0.saturating_neg())
        }
    }
}

impl ops::AddAssign for Fixed {
    fn add_assign(&mut self, other: Self) {
        *self = self.plus(other.0);
    }
}

impl ops::SubAssign for Fixed {
    fn sub_assign(&mut self, other: Self) {
        self.0 = self.0.saturating_sub(other.0);
    }
}

impl iter::Sum for Fixed {
    fn sum<I: Iterator<Item = Self>>(numbers: I) -> Self {
        numbers.fold(Self::ZERO, ops::Add::add)
    }
}

/// Prints six decimals.
impl fmt::Debug for Fixed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let millionths = self.abs().plus(8).of(1_000_000);
        let (whole, rest) = (millionths / 1_000_000, millionths % 1_000_000);
        write!(f, "{sign}{whole}.{rest:06}")
    }
}

/// Conversions for user space.
#[cfg(not(MODULE))]
#[allow(clippy::float_arithmetic)]
mod floats {
    use super::Fixed;

    impl From<f64> for Fixed {
        fn from(number: f64) -> Self {
            Self((number * Self::ONE.0 as f64 + 0.5f64.copysign(number)) as i64)
        }
    }

    impl From<Fixed> for f64 {
        fn from(number: Fixed) -> Self {
            number.0 as f64 / Fixed::ONE.0 as f64
        }
    }
}
