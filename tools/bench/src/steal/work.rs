// SPDX-License-Identifier: GPL-2.0

//! Work that takes a stated time on one CPU of this guest.

use corral_steal::prelude::*;
use std::{hint::black_box, thread, time::Instant};

/// The length of a task.
const TASK_MS: f64 = 2.0;

/// Steps in a millisecond.
#[derive(Clone, Copy)]
pub struct Speed(pub u64);

fn churn(steps: u64) {
    let mut state = black_box(1u64);
    for _ in 0..steps {
        state = (state ^ (state >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    }
    black_box(state);
}

impl Speed {
    /// With all CPUs busy, as they are later. They share the host's cores.
    pub fn measure(cpus: usize) -> Self {
        let count = || {
            let (start, mut steps) = (Instant::now(), 0);
            while start.elapsed().as_secs() < 3 {
                churn(100_000);
                steps += 100_000;
            }
            steps / start.elapsed().as_millis() as u64
        };
        let sum: u64 = thread::scope(|scope| {
            let threads = Vec::from_iter((0..cpus).map(|_| scope.spawn(count)));
            threads.into_iter().flat_map(|it| it.join()).sum()
        });
        Self(sum / cpus as u64)
    }

    pub fn serial(self, ms: f64) {
        let tasks = (ms / TASK_MS).ceil();
        for _ in 0..tasks as usize {
            churn((self.0 as f64 * ms / tasks) as u64);
            corral_steal::boundary();
        }
    }

    /// `ms` in all, in `strands` that can run side by side.
    pub fn strands(self, ms: f64, strands: usize) {
        let each = |_| self.serial(ms / strands as f64);
        (0..strands).into_par_iter().with_max_len(1).for_each(each);
    }

    /// `ms` in all, as a parallel loop.
    pub fn parallel(self, ms: f64) {
        self.strands(ms, (ms / TASK_MS).ceil() as usize);
    }
}
