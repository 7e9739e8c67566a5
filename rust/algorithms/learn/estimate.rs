// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Turns the samples of one application into its curves.

use super::{counts::Counts, miss_ratio::MissRatios, phase::Change, stalls::Stalls};
use corral_policy::{Application, Fixed, PerfEvent, Point, Profile, Result, Sample};

/// The usual rates forget half of what they cover once that is this much time.
const MEMORY_NS: u64 = 2_000_000_000;
/// The bounds of the traffic for each byte that misses, beyond which the monitor is not believed.
const TRAFFIC_RANGE: (Fixed, Fixed) = (Fixed::ratio(1, 2), Fixed::whole(4));
/// The part of a program's hits that is taken to come from phases which no sweep has seen, and to
/// turn into misses as its cache shrinks. So spare ways go to those who have something to lose.
const UNSEEN_PHASES: Fixed = Fixed::ratio(1, 20);

#[derive(Default)]
pub(super) struct Estimate {
    pub(super) miss_ratios: MissRatios,
    pub(super) stalls: Stalls,
    /// What the reference thread has done lately, at whatever size.
    pub(super) usual: Counts,
    traffic: Traffic,
}

/// An application's monitored traffic, which has its write-backs, beside that of its misses.
#[derive(Default)]
struct Traffic {
    last_ns: Option<u64>,
    elapsed_ns: u64,
    monitored_bytes: u64,
    missed_bytes: u64,
}

impl Estimate {
    pub(super) fn add_to_usual(&mut self, counts: Counts) {
        if self.usual.run_time_ns >= MEMORY_NS {
            self.usual = self.usual.halved();
        }
        self.usual = self.usual.and(counts);
    }

    /// Forgets what a `change` puts in doubt, for a program that holds that many `ways`.
    pub(super) fn doubt(&mut self, change: Change, ways: Fixed) {
        match change {
            Change::Unseen(span) if !self.stalls.has_cheap_misses(&span) => {
                self.miss_ratios.forget_above(ways)
            }
            // Cheap misses that go on for so long are no burst.
            Change::Unseen(span) | Change::Lasting(span) => {
                *self = Self {
                    usual: span,
                    ..Self::default()
                };
            }
        }
    }

    /// Takes in what `app` has moved since the last call.
    pub(super) fn add_traffic(&mut self, now_ns: u64, app: &Application) {
        let traffic = &mut self.traffic;
        let (Some(last_ns), Some(mbps)) = (traffic.last_ns.replace(now_ns), app.bandwidth_mbps)
        else {
            return;
        };
        let elapsed_ns = now_ns.saturating_sub(last_ns).min(MEMORY_NS);
        let samples = app.samples.iter();
        let misses = samples.filter_map(|sample| sample.count(PerfEvent::CacheMisses));
        let misses = misses.fold(0, u64::saturating_add);
        let forgets = traffic.elapsed_ns >= MEMORY_NS;
        for (sum, part) in [
            (&mut traffic.elapsed_ns, elapsed_ns),
            (
                &mut traffic.monitored_bytes,
                elapsed_ns.saturating_mul(mbps.into()) / 1000,
            ),
            (
                &mut traffic.missed_bytes,
                misses.saturating_mul(Sample::LINE_BYTES),
            ),
        ] {
            *sum = if forgets { *sum / 2 } else { *sum }.saturating_add(part);
        }
    }

    /// The curves for a cache of that many `ways`, if any size has been seen. Their bandwidth is in
    /// the unit of the monitors, in which caps are enforced.
    pub(super) fn profile(&self, ways: u32) -> Result<Option<Profile>> {
        let ratios = self.miss_ratios.curve(ways)?;
        if ratios.is_empty() {
            return Ok(None);
        }
        let references = self.usual.references_per_kiloinstruction();
        let cpi_with = self.stalls.cpi_at(references);
        let line_bytes = Fixed::ratio(Sample::LINE_BYTES, 1) * self.traffic.for_each_missed_byte();
        let mbps_per_miss = self.usual.gigahertz() * line_bytes;
        let hits = Fixed::ONE - ratios.last().copied().unwrap_or_default().min(Fixed::ONE);
        let points = ratios.iter().zip(1..).map(|(&ratio, size)| {
            let shortage = Fixed::ratio(1, size) - Fixed::ratio(1, ways.into());
            let ratio = ratio
                + (hits * UNSEEN_PHASES * shortage)
                    .min(Fixed::ONE - ratio)
                    .max(Fixed::ZERO);
            let ipc = (Fixed::ONE / cpi_with(references * ratio)).max(Fixed::from_bits(1));
            let misses_per_kilocycle = references * ratio * ipc;
            Point {
                ipc,
                misses_per_kilocycle,
                bandwidth_mbps: misses_per_kilocycle * mbps_per_miss,
            }
        });
        Profile::new(points).map(Some)
    }
}

impl Traffic {
    fn for_each_missed_byte(&self) -> Fixed {
        // A monitor's figure lags by a quarter of a second, which a shorter time would show.
        if self.elapsed_ns < MEMORY_NS / 4 || self.missed_bytes == 0 {
            return Fixed::ONE;
        }
        let ratio = Fixed::ratio(self.monitored_bytes, self.missed_bytes);
        ratio.max(TRAFFIC_RANGE.0).min(TRAFFIC_RANGE.1)
    }
}
