// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Arithmetic for the model's inner loops, at a quarter of the cost of [`Fixed`]'s own.
//!
//! It does not check for overflow, so products and dividends must stay below 2^21. Absurd curves
//! that break this bound get a poor plan, but still a valid one.

use corral_policy::Fixed;

/// The bits of a fraction that [`times`] and [`over`] keep.
const PRECISION: u32 = 18;
/// The bits of a [`Fixed`] below those.
const DROPPED: u32 = Fixed::ONE.to_bits().trailing_zeros() - PRECISION;

pub(super) fn plus(one: Fixed, other: Fixed) -> Fixed {
    Fixed::from_bits(one.to_bits().wrapping_add(other.to_bits()))
}

pub(super) fn times(value: Fixed, factor: Fixed) -> Fixed {
    Fixed::from_bits(value.to_bits().wrapping_mul(factor.to_bits() >> DROPPED) >> PRECISION)
}

/// The quotient of two positive numbers, or 0.
pub(super) fn over(value: Fixed, divisor: Fixed) -> Fixed {
    let quotient = ((value.to_bits() as u64) << PRECISION).checked_div(divisor.to_bits() as u64);
    Fixed::from_bits((quotient.unwrap_or(0) << DROPPED) as i64)
}

/// The whole part of a positive number.
pub(super) fn floor(value: Fixed) -> usize {
    (value.to_bits() >> (PRECISION + DROPPED)) as usize
}
