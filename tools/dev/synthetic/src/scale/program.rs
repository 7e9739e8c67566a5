// SPDX-License-Identifier: GPL-2.0

//! What the counters show of a scene's programs. No program slows another.

use corral_algorithms::contention::references_per_instruction;
use corral_policy::{ApplicationId, CoreType, PerfEvent, Point, Profile, Result, Sample};
use corral_sim::CYCLES_PER_NS;
use fastrand::Rng;

const INSTRUCTIONS: f64 = 100_000_000.0;

pub(super) struct Program {
    pub(super) profile: Profile,
    /// Its speed on a big core over that on a small one.
    speedup: f64,
}

impl Program {
    /// One for each synthetic profile.
    pub(super) fn all(rng: &mut Rng) -> Result<Vec<Self>> {
        let measurements = crate::profiles::measurements();
        let programs = measurements.chunk_by(|a, b| a.name == b.name).map(|rows| {
            let points = rows.iter().map(|row| Point {
                ipc: row.ipc.into(),
                misses_per_kilocycle: (row.misses_per_kiloinstruction * row.ipc).into(),
                bandwidth_mbps: row.bandwidth_mbps.unwrap_or_default().into(),
            });
            Ok(Self {
                profile: Profile::new(points)?,
                speedup: 1.0 + 2.0 * rng.f64(),
            })
        });
        programs.collect()
    }

    /// The one of `programs` that `application` runs.
    pub(super) fn of(application: ApplicationId, programs: &[Self]) -> &Self {
        &programs[Rng::with_seed(application.0).usize(..programs.len())]
    }

    /// A window with that many `ways`. The type of core changes only the clock.
    pub(super) fn sample(
        &self,
        events: &'static [PerfEvent],
        core_type: CoreType,
        ways: u32,
    ) -> Sample {
        let cycles = INSTRUCTIONS / f64::from(self.profile.ipc.at(ways));
        let misses = cycles / 1000.0 * f64::from(self.profile.misses_per_kilocycle.at(ways));
        let count = |event: &PerfEvent| match event {
            PerfEvent::Instructions => Some(INSTRUCTIONS as u64),
            PerfEvent::Cycles => Some(cycles as u64),
            PerfEvent::CacheReferences => {
                Some(references_per_instruction(&self.profile).of(INSTRUCTIONS as u64))
            }
            PerfEvent::CacheMisses => Some(misses as u64),
            _ => None,
        };
        let cycles_per_ns = match core_type {
            CoreType::Big => CYCLES_PER_NS,
            CoreType::Small => CYCLES_PER_NS / self.speedup,
        };
        Sample {
            core_type,
            run_time_ns: (cycles / cycles_per_ns) as u64,
            events,
            counts: std::array::from_fn(|index| count(events.get(index)?)),
            ..Sample::default()
        }
    }
}
