// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Fixed point, curves, the contention model and the checks on a plan's memory.

use crate::mix::{percent, sensitive, streaming, Mix, LIGHT};
use corral_algorithms::contention::{predict, Tenant};
use corral_lfoc::Lfoc;
use corral_policy::{
    Allotment, ApplicationId, Budget, CacheId, Curve, Error, Fixed, Plan, Point, Profile,
    Resources, WayMask,
};
use fastrand::Rng;

#[track_caller]
fn assert_near(found: Fixed, expected: f64) {
    let error = (f64::from(found) - expected).abs();
    assert!(
        error <= 1e-5 * expected.abs().max(1.0),
        "{found:?} is not {expected}"
    );
}

#[test]
fn fixed_point_follows_floating_point() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..10_000 {
        let [a, b] = [(); 2].map(|()| Fixed::from_bits(rng.i64(..) >> rng.u32(24..44)));
        let (x, y) = (f64::from(a), f64::from(b));
        assert_near(a + b, x + y);
        assert_near(a - b, x - y);
        assert_near(a * b, x * y);
        assert_near(a / b, x / y);
        let (top, bottom) = (rng.u64(..), rng.u64(1 << 40..));
        assert_near(Fixed::ratio(top, bottom), top as f64 / bottom as f64);
    }
}

#[test]
fn fixed_point_saturates_and_rounds() {
    let minus_one = Fixed::ZERO - Fixed::ONE;
    assert_eq!(Fixed::MAX + Fixed::ONE, Fixed::MAX);
    assert_eq!(Fixed::MAX * Fixed::whole(2), Fixed::MAX);
    assert_eq!(Fixed::ONE / Fixed::ZERO, Fixed::MAX);
    assert_eq!(Fixed::ZERO / Fixed::ZERO, Fixed::ZERO);
    assert_eq!(Fixed::ratio(u64::MAX, 1), Fixed::MAX);
    let numbers = [minus_one, percent(249), percent(250), Fixed::MAX];
    assert_eq!(numbers.map(Fixed::floor), [0, 2, 2, u32::MAX]);
    assert_eq!(numbers.map(Fixed::round), [0, 2, 3, u32::MAX]);
    assert_eq!([minus_one.of(10), percent(250).of(11)], [0, 27]);
    assert_eq!(format!("{:?}", minus_one * percent(125)), "-1.250000");
}

#[test]
fn a_curve_is_extended_to_no_ways_and_flat_past_its_end() {
    let curve = Curve::new([8, 5, 4].map(Fixed::whole)).unwrap();
    assert_eq!(
        [0, 1, 3, 32].map(|ways| curve.at(ways).round()),
        [11, 8, 4, 4]
    );
    assert_near(curve.between(percent(50)), 9.5);
    assert_near(curve.between(percent(225)), 4.75);
    let rising = Curve::new([1, 5].map(Fixed::whole)).unwrap();
    assert!(rising.at(0) > Fixed::ZERO);
}

#[test]
fn curves_and_profiles_refuse_nonsense() {
    assert!(Curve::new([]).is_err());
    assert!(Curve::new([Fixed::ONE; 33]).is_err());
    assert!(Profile::new([Point::default()].into_iter()).is_err());
}

fn predicted<const N: usize>(
    tenants: [(&Profile, u32, Allotment); N],
    peak_mbps: Option<u32>,
) -> [Tenant<&Profile>; N] {
    let mut tenants = tenants.map(|(profile, threads, held)| Tenant::new(profile, threads, held));
    predict(&mut tenants, peak_mbps);
    tenants
}

#[test]
fn ways_are_split_by_misses_and_only_within_a_mask() {
    let [slow, fast, hungry] =
        [streaming(10), streaming(30), sensitive(50, 11)].map(|kind| kind.profile(11));
    let (shared, private) = (WayMask(0xff).into(), WayMask(0x700).into());
    let tenants = predicted(
        [
            (&slow, 2, shared),
            (&fast, 2, shared),
            (&hungry, 1, private),
        ],
        None,
    );
    for (tenant, ways) in tenants.iter().zip([2.0, 6.0, 3.0]) {
        assert_near(tenant.occupied_ways, ways);
    }
    assert_near(tenants[0].bandwidth_mbps, 2560.0);
    assert_near(tenants[2].slowdown, 1.4);
}

#[test]
fn beyond_the_peak_the_hungriest_lose_most() {
    let [slow, fast] = [10, 30].map(|misses| {
        crate::mix::Kind {
            loss: 0,
            ..streaming(misses)
        }
        .profile(11)
    });
    let all = WayMask(0x7ff).into();
    let [a, b] = predicted([(&slow, 1, all), (&fast, 1, all)], Some(3840));
    // 1,280 MB/s too many, taken in the ratio of 1 to 9.
    assert_near(a.slowdown, 1280.0 / 1152.0);
    assert_near(b.slowdown, 3840.0 / 2688.0);
    assert_near(a.bandwidth_mbps + b.bandwidth_mbps, 3840.0);

    let capped = Allotment {
        cap_mbps: Some(2560),
        ..all
    };
    let [a, b] = predicted([(&slow, 1, all), (&fast, 1, capped)], Some(3840));
    assert_near(a.slowdown, 1.0);
    assert_near(b.slowdown, 1.5);
}

#[test]
fn a_plan_may_allot_only_what_the_hardware_takes() {
    let mut mix = Mix::<Lfoc>::new(1, 2);
    let app = mix.start(LIGHT, 1);
    let fault = |mix: &Mix<Lfoc>, app, cache, ways, cap_mbps, owns| {
        let (mut plan, ways) = (Plan::default(), WayMask(ways));
        plan.allot(app, CacheId(cache), Allotment { ways, cap_mbps })
            .unwrap();
        match plan.check(&mix.view, owns) {
            Err(Error::BadPlan(fault)) => fault,
            other => other.map(|()| "").unwrap(),
        }
    };
    let memory = Resources::MEMORY;
    assert_eq!(fault(&mix, app, 0, 0x7ff, Some(1), memory), "");
    assert!(fault(&mix, app, 0, 1, None, Resources::PLACEMENT).contains("does not own memory"));
    assert!(fault(&mix, ApplicationId(99), 0, 1, None, memory).contains("unknown application"));
    assert!(fault(&mix, app, 1, 1, None, memory).contains("unknown cache"));
    assert!(fault(&mix, app, 0, 1, Some(0), memory).contains("at 0"));
    for ways in [0, 0x800, 0b101] {
        assert!(fault(&mix, app, 0, ways, None, memory).contains("mask"));
    }
    mix.view.caches[0].sparse_masks = true;
    assert_eq!(fault(&mix, app, 0, 0b101, None, memory), "");
}

#[test]
fn a_part_of_a_budget_returns_what_it_does_not_spend() {
    let mut budget = Budget::new(10);
    assert_eq!(
        budget.with_part(4, |part| part.spend(5)),
        Err(Error::OutOfBudget)
    );
    assert_eq!(budget.with_part(4, |part| part.spend(3)), Ok(()));
    assert_eq!(budget.with_part(99, |part| part.left()), 7);
}
