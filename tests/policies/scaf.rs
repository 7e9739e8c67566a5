// SPDX-License-Identifier: GPL-2.0 OR MIT

//! SCAF's arithmetic, against the same in floating point.

#![allow(clippy::disallowed_methods, reason = "a test may panic")]

use corral_algorithms::scaf::{apportion, Efficiency, Filter, Period, ScaledShare, Scaling};
use corral_policy::{Budget, Fixed};
use fastrand::Rng;

const MS: u64 = 1_000_000;

fn float(number: Fixed) -> f64 {
    number.of(1 << 30) as f64 / f64::from(1 << 30)
}

#[track_caller]
fn assert_near(found: Fixed, expected: f64) {
    let found = float(found);
    assert!((found - expected).abs() < 1e-4, "{found} is not {expected}");
}

fn period(serial_ms: u64, parallel_ms: u64, percent: u64, threads: u32) -> Period {
    let value = Fixed::ratio(percent, 100);
    Period {
        serial_ns: serial_ms * MS,
        parallel_ns: parallel_ms * MS,
        parallel: Efficiency { value, threads },
    }
}

fn filtered(periods: &[Period]) -> Fixed {
    let mut filter = Filter::default();
    periods.iter().for_each(|period| filter.add(period));
    filter.estimate().unwrap().value
}

#[test]
fn logarithms_are_accurate() {
    for number in 1..=4096 {
        assert_near(Fixed::whole(number).ln(), f64::from(number).ln());
    }
    assert_eq!(Fixed::ratio(1, 2).ln(), Fixed::ZERO);
    assert_eq!(Fixed::ZERO.ln(), Fixed::ZERO);
}

#[test]
fn the_curve_goes_through_the_report() {
    let (value, threads) = (Fixed::ratio(2, 3), 12);
    let scaling = Scaling::fit(Efficiency { value, threads }).unwrap();
    assert_near(scaling.0, 7.0 / 12f64.ln());
    assert_near(scaling.efficiency(12).value, 2.0 / 3.0);
    assert_eq!(Scaling::fit(Efficiency { value, threads: 1 }), None);
}

#[test]
fn serial_time_counts_as_one_thread_in_use() {
    assert_near(
        filtered(&[period(100, 300, 80, 4)]),
        0.25 * 0.25 + 0.75 * 0.8,
    );
}

#[test]
fn the_filter_weighs_a_period_by_its_length() {
    let settled = period(0, 5000, 100, 4);
    assert_near(filtered(&[settled, period(0, 250, 50, 4)]), 0.9);
    assert_near(filtered(&[settled, period(0, 1000, 50, 4)]), 0.75);
    assert_near(filtered(&[settled, period(0, 9000, 10, 1)]), 1.0);
}

#[test]
fn a_new_allocation_does_not_look_like_a_new_program() {
    // No speedup at all, on 2 threads and then on 10.
    let periods = [period(0, 5000, 50, 2), period(0, 250, 10, 10)];
    assert_near(filtered(&periods), 0.1);
}

#[test]
fn shares_use_every_core_and_are_proportional_between_their_bounds() {
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let (count, cores) = (rng.u32(1..10), rng.u32(1..200));
        let mut shares = Vec::from_iter((0..count).map(|_| ScaledShare {
            scaling: Scaling(Fixed::ratio(rng.u64(1..5000), 100)),
            max: if rng.bool() { rng.u32(1..20) } else { 1024 },
            cores: 0,
        }));
        apportion(&mut shares, cores, &mut Budget::default()).unwrap();

        let sum = |field: fn(&ScaledShare) -> u32| shares.iter().map(field).sum::<u32>();
        let expected = cores.max(count).min(sum(|share| share.max));
        assert_eq!(sum(|share| share.cores), expected, "seed {seed}");
        for giver in &shares {
            assert!((1..=giver.max).contains(&giver.cores), "seed {seed}");
            for taker in shares.iter().filter(|share| share.cores < share.max) {
                let kept = f64::from(giver.cores - 1) / float(giver.scaling.0);
                let raised = f64::from(taker.cores + 1) / float(taker.scaling.0);
                assert!(kept <= raised + 1e-4, "seed {seed}");
            }
        }
    }
}
