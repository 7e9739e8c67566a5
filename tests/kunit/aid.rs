// SPDX-License-Identifier: GPL-2.0

//! The shares of AID-static.

use kernel::prelude::*;

#[kunit_tests(corral_aid)]
mod tests {
    use corral_algorithms::aid::CoreMix;
    use corral_policy::{
        CoreType::{Big, Small},
        Fixed,
    };

    fn shares(iterations: u64, factor: Fixed) -> [u64; 4] {
        let (big, small) = (2, 2);
        let mix = CoreMix { big, small, factor };
        [Big, Big, Small, Small].map(|core| mix.share(iterations, core))
    }

    #[test]
    fn the_example_of_the_thesis() {
        assert!(shares(120, Fixed::whole(2)) == [40, 40, 20, 20]);
    }

    #[test]
    fn extreme_factors_and_counts_stay_in_bounds() {
        assert!(shares(120, Fixed::ZERO) == [30; 4]);
        assert!(shares(180, Fixed::MAX) == [80, 80, 10, 10]);
        let (third, sixth) = (u64::MAX / 3, u64::MAX / 6);
        assert!(shares(u64::MAX, Fixed::whole(2)) == [third, third, sixth, sixth]);
    }
}
