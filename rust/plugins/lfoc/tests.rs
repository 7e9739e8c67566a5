// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Cargo tests of `lfoc`, which are built as part of `tests/policies`.

use crate::{
    live::Live,
    mix::{sensitive, streaming, Mix},
    sharing::contention_properties,
    sleepers::set_asleep,
};
use corral_lfoc::Lfoc;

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
