// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Cargo tests of `profiler`, which are built as part of `tests/policies`.

use crate::{
    mix::{Mix, LIGHT},
    sleepers,
};
use corral_policy::WayMask;
use corral_profiler::Profiler;

#[test]
fn sleepers_cost_nothing() {
    sleepers::sleepers_cost_nothing::<Profiler>(|mix| mix.parameters.application = 1);
}

#[test]
fn the_subject_keeps_its_ways_while_it_sleeps() {
    let mut mix = Mix::<Profiler>::new(1, 2);
    let [subject, other] = mix.start_all([LIGHT; 2]);
    (mix.parameters.application, mix.parameters.ways) = (subject.0, 3);
    sleepers::set_asleep(&mut mix.view, subject, true);
    mix.period();
    assert_eq!(mix.mask(subject), WayMask::span(0, 3));
    assert_eq!(mix.mask(other), WayMask::span(3, 8));
}
