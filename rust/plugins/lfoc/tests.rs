// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Cargo tests of `lfoc`, which are built as part of `tests/policies`.

use crate::{
    live::Live,
    mix::{sensitive, streaming, Mix, LIGHT, WAYS},
    sharing::contention_properties,
    sleepers::set_asleep,
};
use corral_lfoc::Lfoc;
use corral_policy::{CacheId, Facilities};

contention_properties!(Lfoc);

#[test]
fn curves_survive_a_sleep() {
    let mut live = Live::new(Mix::<Lfoc>::new(1, 4));
    let [sleeper, _] = [streaming(30), sensitive(60, 9)].map(|kind| live.start(kind, 1));
    live.run_until(10_000, |live| live.mix.statistic("samplings") == 2);
    live.run_ms(1000);
    let mask = live.mix.mask(sleeper);
    assert_eq!(mask.count(), 2);

    set_asleep(&mut live.mix.view, sleeper, true);
    live.run_ms(2000);
    assert_eq!(live.mix.plan.window(sleeper), None);
    assert_eq!(live.mix.plan.allotments_of(sleeper).count(), 0);

    set_asleep(&mut live.mix.view, sleeper, false);
    live.run_until(1000, |live| {
        assert!(!live.is_sampled(sleeper));
        live.mix.statistic("streaming") == 1 && live.mix.mask(sleeper) == mask
    });
}

#[test]
fn a_borrower_gives_way_in_the_cache_only_to_a_lender_that_needs_it() {
    for (kind, is_known, ways) in [
        (sensitive(60, 9), true, 2),
        (sensitive(60, 9), false, 2),
        (LIGHT, true, WAYS),
    ] {
        let mut mix = Mix::<Lfoc>::new(1, 4);
        let [lender, borrower] = mix.start_all([kind, sensitive(90, 9)]);
        mix.app_mut(borrower).yields = true;
        mix.app_mut(borrower).profile.take_if(|_| !is_known);
        mix.period();
        let counts = [lender, borrower].map(|id| mix.mask(id).count());
        assert_eq!(counts, [WAYS, ways], "{kind:?} {is_known}");
    }
}

#[test]
fn borrowers_share_the_bandwidth_that_a_lender_leaves() {
    // A streaming program has 128 MB/s for each miss.
    for (misses, cap_mbps) in [(1, None), (50, Some(1800)), (100, Some(500))] {
        let mut mix = Mix::<Lfoc>::new(1, 4);
        mix.view.facilities = mix.view.facilities.and(Facilities::BANDWIDTH_ALLOCATION);
        mix.parameters.peak_mbps = 10_000;
        let apps = mix.start_all([streaming(misses), streaming(40), streaming(40), LIGHT]);
        apps[1..]
            .iter()
            .for_each(|&id| mix.app_mut(id).yields = true);
        mix.app_mut(apps[2]).profile = None;
        mix.app_mut(apps[3]).bandwidth_mbps = Some(50);
        mix.period();
        let cap = |id| mix.plan.allotment(id, CacheId(0))?.cap_mbps;
        assert_eq!(apps.map(cap), [None, cap_mbps, cap_mbps, None]);
    }
}
