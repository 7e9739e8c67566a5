// SPDX-License-Identifier: GPL-2.0

//! The search for the fairest plan.

use kernel::prelude::*;

#[kunit_tests(corral_fair)]
mod tests {
    use crate::mix::{percent, sensitive, streaming, Kind, Mix, LIGHT};
    use corral_dc::DivideAndContent;
    use corral_fair::Fair;
    use corral_policy::{Facilities, Policy};

    const KINDS: [Kind; 8] = [
        sensitive(90, 8),
        sensitive(60, 5),
        sensitive(15, 11),
        sensitive(12, 9),
        streaming(50),
        streaming(30),
        streaming(12),
        LIGHT,
    ];

    fn started<P: Policy>(caches: u32, peak_mbps: u32) -> Mix<P> {
        let mut mix = Mix::new(caches, 8 / caches);
        mix.view
            .caches
            .iter_mut()
            .for_each(|cache| cache.peak_mbps = Some(peak_mbps));
        mix.start_all(KINDS);
        mix
    }

    #[test]
    fn is_fairer_than_divide_and_content_and_no_slower_than_nothing() {
        for caches in [1, 2] {
            let mut fair = started::<Fair>(caches, 76_000);
            let mut dc = started::<DivideAndContent>(caches, 76_000);
            let (_, undivided) = fair.score();
            fair.period();
            dc.period();
            assert!(fair.score().0 < dc.score().0 && fair.score().1 >= undivided);
            let predicted = fair.statistic("predicted_unfairness_permille");
            assert!(predicted.abs_diff(fair.score().0.of(1000)) <= 1);
        }
    }

    #[test]
    fn searches_again_only_when_something_has_changed() {
        let mut mix = started::<Fair>(2, 76_000);
        (0..12).for_each(|_| mix.period());
        let searches = mix.statistic("searches");
        (0..12).for_each(|_| mix.period());
        assert_eq!(mix.statistic("searches"), searches);
        assert_eq!(mix.statistic("changes"), 1);
        mix.stop(mix.view.applications[0].id);
        mix.period();
        assert_eq!(mix.statistic("searches"), searches + 1);
    }

    #[test]
    fn a_gain_must_outweigh_the_move() {
        let mut mix = started::<Fair>(2, 76_000);
        mix.parameters.move_cost_permille = 1000;
        mix.parameters.min_gain_permille = 1000;
        mix.period();
        assert_eq!(mix.plan.allotments().count(), 0);
        mix.parameters.min_gain_permille = 5;
        mix.period();
        assert!(mix.plan.allotments().count() > 0 && mix.statistic("migrations") == 0);
        mix.parameters.move_cost_permille = 3;
        mix.period();
        assert!(mix.statistic("migrations") > 0);
    }

    #[test]
    fn caps_only_saturated_memory_and_only_where_it_can() {
        let outcome = |peak_mbps, facility| {
            let mut mix = started::<Fair>(1, peak_mbps);
            mix.view.facilities = mix.view.facilities.and(facility);
            mix.period();
            (mix.statistic("caps"), mix.score().0)
        };
        assert_eq!(outcome(76_000, Facilities::BANDWIDTH_ALLOCATION).0, 0);
        let without = outcome(12_000, Facilities::NONE);
        let with = outcome(12_000, Facilities::BANDWIDTH_ALLOCATION);
        assert!(without.0 == 0 && with.0 > 0);
        assert!(with.1 < without.1 * percent(97));
    }
}
