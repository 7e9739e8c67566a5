// SPDX-License-Identifier: GPL-2.0

//! Divide&Content and DINO: contention balancing.

use kernel::prelude::*;

#[kunit_tests(corral_dc)]
mod tests {
    use crate::mix::{sensitive, streaming, Kind, Mix, LIGHT};
    use corral_dc::DivideAndContent;
    use corral_dino::Dino;
    use corral_policy::{ApplicationId, Policy};

    const HUNGRY: Kind = sensitive(60, 9);
    const STREAM: Kind = streaming(30);

    /// How many threads of `apps` are on the first cache.
    fn on_first<P: Policy>(mix: &Mix<P>, apps: &[ApplicationId]) -> u32 {
        let residents = mix.residents(&mix.view.caches[0]);
        residents
            .filter(|resident| apps.contains(&resident.0.id))
            .map(|resident| resident.1)
            .sum()
    }

    fn enter_phase(mix: &mut Mix<DivideAndContent>, app: ApplicationId, kind: Kind) {
        mix.app_mut(app).profile = Some(kind.profile(crate::mix::WAYS));
    }

    /// The thesis's figure 3.6.
    #[test]
    fn parts_the_sensitive_and_spreads_the_streaming() {
        let mut mix = Mix::<DivideAndContent>::new(2, 4);
        let [a, b, c, d] = mix.start_all([STREAM, STREAM, STREAM, LIGHT]);
        let [e, f, g, h] = mix.start_all([HUNGRY, STREAM, LIGHT, HUNGRY]);
        mix.period();
        assert_eq!(
            [&[a, b, c, f][..], &[e, h], &[d, g]].map(|apps| on_first(&mix, apps)),
            [2, 1, 1]
        );
        assert_eq!([e, h].map(|app| mix.mask(app).count()), [9; 2]);
        assert_eq!([a, b, c, d, f, g].map(|app| mix.mask(app).count()), [2; 6]);
        assert_eq!(mix.statistic("migrations"), 2);
    }

    #[test]
    fn pinned_applications_stay_and_the_others_make_way() {
        let mut mix = Mix::<DivideAndContent>::new(2, 2);
        let [free, pinned, ..] = mix.start_all([sensitive(90, 10), HUNGRY, LIGHT, LIGHT]);
        mix.pin(pinned);
        mix.period();
        assert_eq!([free, pinned].map(|app| mix.site(app)), [1, 0]);
    }

    #[test]
    fn a_fragile_light_application_is_kept_from_streaming_ones() {
        let mut mix = Mix::<DivideAndContent>::new(2, 2);
        let [stream, fragile, ..] = mix.start_all([STREAM, sensitive(15, 2), LIGHT, LIGHT]);
        mix.period();
        assert_eq!([stream, fragile].map(|app| mix.site(app)), [0, 1]);
    }

    #[test]
    fn later_moves_need_a_clear_imbalance() {
        let mut mix = Mix::<DivideAndContent>::new(2, 2);
        let [one, other, ..] = mix.start_all([LIGHT; 4]);
        mix.period();
        // LLC loads of 10 and 2 are uneven, but both fit in the cache.
        for (kind, together) in [(sensitive(60, 5), 2), (sensitive(60, 6), 1)] {
            enter_phase(&mut mix, one, kind);
            enter_phase(&mut mix, other, kind);
            mix.period();
            assert_eq!(on_first(&mix, &[one, other]), together);
        }
    }

    #[test]
    fn bandwidth_is_judged_against_the_peak() {
        let mut mix = Mix::<DivideAndContent>::new(2, 2);
        let [one, other, ..] = mix.start_all([LIGHT; 4]);
        mix.period();
        enter_phase(&mut mix, one, STREAM);
        enter_phase(&mut mix, other, STREAM);
        for (peak_mbps, together) in [(0, 2), (23_000, 2), (6_000, 1)] {
            mix.parameters.peak_mbps = peak_mbps;
            mix.period();
            assert_eq!(on_first(&mix, &[one, other]), together);
        }
    }

    #[test]
    fn a_moved_application_stays_for_the_migration_period() {
        let mut mix = Mix::<DivideAndContent>::new(2, 2);
        let [_, moved, ..] = mix.start_all([HUNGRY, HUNGRY, LIGHT, LIGHT]);
        mix.period();
        let residents = mix
            .residents(&mix.view.caches[1])
            .map(|resident| resident.0.id);
        let neighbour = residents.max().unwrap();
        let first = mix.view.applications[0].id;
        enter_phase(&mut mix, first, LIGHT);
        enter_phase(&mut mix, neighbour, HUNGRY);
        mix.pin(neighbour);
        for _ in 1..8 {
            mix.period();
            assert_eq!(mix.site(moved), 1);
        }
        mix.period();
        assert_eq!(mix.site(moved), 0);
    }

    #[test]
    fn threads_are_packed_only_where_cache_is_short() {
        for (kind, split_off) in [(LIGHT, 3), (HUNGRY, 0)] {
            let mut mix = Mix::<DivideAndContent>::new(2, 4);
            mix.start(kind, 1);
            let team = mix.start(kind, 4);
            mix.period();
            assert_eq!(on_first(&mix, &[team]) % 4, split_off);
        }
    }

    #[test]
    fn threads_are_split_if_their_bandwidth_must_be() {
        for (peak_mbps, threads_on_first) in [(0, 4), (10_000, 2)] {
            let mut mix = Mix::<DivideAndContent>::new(2, 4);
            mix.parameters.peak_mbps = peak_mbps;
            let team = mix.start(STREAM, 4);
            mix.start(LIGHT, 4);
            mix.period();
            assert_eq!(on_first(&mix, &[team]), threads_on_first);
        }
    }

    #[test]
    fn an_oversubscribed_machine_is_balanced_but_not_divided() {
        let mut mix = Mix::<DivideAndContent>::new(2, 2);
        let [one, other, ..] = mix.start_all([HUNGRY, HUNGRY, LIGHT, LIGHT, LIGHT, LIGHT]);
        mix.period();
        assert_eq!(on_first(&mix, &[one, other]), 1);
        assert_eq!(mix.residents(&mix.view.caches[0]).count(), 3);
        assert_eq!(mix.plan.allotments().count(), 0);
    }

    #[test]
    fn dino_evens_out_the_classes_with_the_fewest_moves() {
        let mut mix = Mix::<Dino>::new(2, 4);
        let superdevils = mix.start_all([streaming(40); 2]);
        let devils = mix.start_all([streaming(10); 2]);
        mix.start_all([LIGHT; 4]);
        mix.period();
        mix.period();
        assert_eq!(
            [superdevils, devils].map(|apps| on_first(&mix, &apps)),
            [1, 1]
        );
        assert_eq!(mix.statistic("migrations"), 4);
    }
}
