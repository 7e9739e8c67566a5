// SPDX-License-Identifier: GPL-2.0

//! The loops of the self-test.

use anyhow::Result;
use corral_control::Interruption;
use std::{
    hint::black_box,
    time::{Duration, Instant},
};

/// The speed is the median of so many slices, which leaves out warming up and a disturbance.
const SLICES: usize = 5;
const SLICE: Duration = Duration::from_millis(100);
const STEPS_BETWEEN_CLOCKS: u32 = 4096;

#[derive(Clone, Copy)]
pub(super) enum Microbenchmark {
    /// Arithmetic that a wider or faster core does faster.
    Compute,
    /// Follows pointers in random order through so much memory, so each step waits for a load.
    Chase { bytes: usize },
}

/// A cache line that names the next.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(usize);

/// Lines that form one cycle, by Sattolo's algorithm.
fn cycle(count: usize) -> Vec<Line> {
    let mut lines = Vec::from_iter((0..count).map(Line));
    let mut random = fastrand::Rng::with_seed(1);
    for last in (1..count).rev() {
        lines.swap(last, random.usize(..last));
    }
    lines
}

impl Microbenchmark {
    /// Runs in this thread, and returns the steps per second.
    pub(super) fn run(self, interruption: &Interruption) -> Result<f64> {
        match self {
            Self::Compute => {
                let mut chains: [u64; 6] = black_box([1, 2, 3, 4, 5, 6]);
                let speed = time(interruption, || {
                    chains = chains.map(|word| word.rotate_left(7).wrapping_add(word))
                });
                black_box(chains);
                speed
            }
            Self::Chase { bytes } => {
                let (lines, mut at) = (cycle((bytes / size_of::<Line>()).max(1)), 0);
                let speed = time(interruption, || at = lines[at].0);
                black_box(at);
                speed
            }
        }
    }
}

fn time(interruption: &Interruption, mut step: impl FnMut()) -> Result<f64> {
    let mut speeds = [0.0; SLICES];
    for speed in &mut speeds {
        interruption.check()?;
        let (start, mut steps) = (Instant::now(), 0.0);
        while steps == 0.0 || start.elapsed() < SLICE {
            (0..STEPS_BETWEEN_CLOCKS).for_each(|_| step());
            steps += f64::from(STEPS_BETWEEN_CLOCKS);
        }
        *speed = steps / start.elapsed().as_secs_f64();
    }
    speeds.sort_by(f64::total_cmp);
    Ok(speeds[SLICES / 2])
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_chase_visits_every_line() {
        let lines = super::cycle(1000);
        let visits = std::iter::successors(Some(lines[0].0), |&at| (at != 0).then(|| lines[at].0));
        assert_eq!(visits.count(), 1000);
    }
}
