// SPDX-License-Identifier: GPL-2.0

//! LFOC+: classification and clustering.

use kernel::prelude::*;

#[kunit_tests(corral_lfoc)]
mod tests {
    use crate::mix::{sensitive, streaming, Kind, Mix, LIGHT, WAYS};
    use corral_algorithms::{class::critical_ways, lookahead, Class};
    use corral_lfoc::Lfoc;
    use corral_policy::{Budget, Curve, Fixed, WayMask};

    #[test]
    fn classes_follow_the_thresholds() {
        let class = |kind: Kind, threshold| Class::of(&kind.profile(WAYS), threshold);
        assert_eq!(class(streaming(12), 10), Class::Streaming);
        assert_eq!(class(streaming(12), 14), Class::Light);
        assert_eq!(
            class(
                Kind {
                    loss: 7,
                    ..streaming(30)
                },
                10
            ),
            Class::Sensitive
        );
        assert_eq!(class(sensitive(50, 3), 10), Class::Sensitive);
        // A program that suffers only with one way is light.
        assert_eq!(class(sensitive(50, 2), 10), Class::Light);
        assert_eq!(class(LIGHT, 10), Class::Light);
    }

    #[test]
    fn the_critical_size_is_the_first_below_five_percent() {
        let critical = |kind: Kind| critical_ways(&kind.profile(WAYS));
        assert_eq!(
            [LIGHT, sensitive(60, 6), sensitive(20, 11)].map(critical),
            [1, 6, 9]
        );
    }

    #[test]
    fn lookahead_sees_past_a_plateau() {
        let curve = |values: [u32; 4]| Curve::new(values.map(Fixed::whole)).unwrap();
        let (cliff, slope) = (curve([20, 20, 20, 2]), curve([20, 16, 12, 8]));
        let divide = |ways| lookahead(&[&slope, &cliff], ways, &mut Budget::default());
        assert_eq!(*divide(4).unwrap(), [3, 1]);
        assert_eq!(*divide(5).unwrap(), [1, 4]);
        assert_eq!(*divide(11).unwrap(), [6, 5]);
        assert!(divide(1).is_err());
    }

    #[test]
    fn nothing_is_divided_without_a_sensitive_program() {
        let mut mix = Mix::<Lfoc>::new(1, 4);
        mix.start_all([streaming(30), LIGHT, streaming(20)]);
        mix.period();
        assert_eq!(mix.plan.allotments().count(), 0);
    }

    #[test]
    fn streaming_programs_get_the_ways_that_devices_fill() {
        let mut mix = Mix::<Lfoc>::new(1, 4);
        let apps = mix.start_all([streaming(30), sensitive(60, 7), LIGHT, sensitive(40, 3)]);
        mix.view.caches[0].shareable = WayMask(0x600);
        mix.period();
        assert_eq!(
            apps.map(|app| mix.mask(app).0),
            [0x600, 0x03f, 0x600, 0x1c0]
        );
        mix.view.caches[0].shareable = WayMask(0x003);
        mix.period();
        assert_eq!(
            apps.map(|app| mix.mask(app).0),
            [0x003, 0x7e0, 0x003, 0x01c]
        );
    }

    #[test]
    fn light_programs_overflow_into_the_sensitive_clusters() {
        let mut mix = Mix::<Lfoc>::new(1, 12);
        mix.parameters.streaming_ways = 1;
        let [first, second] = mix.start_all([sensitive(60, 7), sensitive(40, 3)]);
        let [stream, ..] = mix.start_all([streaming(30); 4]);
        let light = mix.start_all([LIGHT; 5]);
        mix.period();
        assert_eq!(mix.mask(stream).count(), 1);
        let expected = [stream, stream, first, second, first];
        assert_eq!(
            light.map(|app| mix.mask(app)),
            expected.map(|app| mix.mask(app))
        );
    }

    #[test]
    fn two_mild_programs_share_a_way_to_free_one() {
        let mut mix = Mix::<Lfoc>::new(1, 4);
        let [hungry, mild, other] =
            mix.start_all([sensitive(150, 11), sensitive(8, 11), sensitive(8, 11)]);
        mix.period();
        assert_eq!(mix.mask(hungry).count(), 10);
        assert_eq!(mix.mask(mild), mix.mask(other));
    }

    #[test]
    fn more_sensitive_programs_than_ways_form_two_tiers() {
        let mut mix = Mix::<Lfoc>::new(1, 14);
        let mild = mix.start_all([sensitive(8, 11); 12]);
        let hungry = mix.start_all([sensitive(90, 5); 2]);
        let (undivided, _) = mix.score();
        mix.period();
        let (lower, upper) = (mix.mask(mild[0]), mix.mask(hungry[0]));
        assert!(mild.iter().all(|&app| mix.mask(app) == lower) && mix.mask(hungry[1]) == upper);
        assert!(lower.0 ^ upper.0 == 0x7ff && upper.count() > lower.count());
        assert!(mix.score().0 < undivided);
    }
}
