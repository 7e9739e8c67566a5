// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Remembers which loops are too short to park in.
//!
//! libgomp wakes the whole team at every barrier. Parking adds a second sleep and wake-up for each
//! surplus thread, and the barrier waits for it. In a short loop it is cheaper to let that thread
//! work: it mostly waits for a core and finds the loop finished. A wrong guess costs little, since
//! the thread parks after all once the loop turns out to be long.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

/// A loop that ends sooner than this is short.
pub(super) const MAX_SHORT_LOOP: Duration = Duration::from_millis(20);

/// Identifies a loop of the program. A collision only costs a wrong guess.
#[derive(Clone, Copy, Default)]
pub(crate) struct LoopKey(u8);

impl LoopKey {
    /// Hashes the code of the enclosing region and the magnitude of the loop's range.
    pub(crate) fn new(region: usize, range: u64) -> Self {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let key = ((region as u64) << 7) | u64::from(range.leading_zeros());
        Self((key.wrapping_mul(GOLDEN_RATIO) >> 56) as u8)
    }
}

pub(super) struct History([AtomicBool; 256]);

impl History {
    pub(super) fn new() -> Self {
        Self([const { AtomicBool::new(false) }; 256])
    }

    pub(super) fn was_short(&self, key: LoopKey) -> bool {
        self.0[usize::from(key.0)].load(Relaxed)
    }

    pub(super) fn record(&self, key: LoopKey, duration: Duration) {
        let short = duration < MAX_SHORT_LOOP;
        // Not writing keeps the cache line shared.
        if self.was_short(key) != short {
            self.0[usize::from(key.0)].store(short, Relaxed);
        }
    }
}
