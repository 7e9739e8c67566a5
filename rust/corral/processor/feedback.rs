// SPDX-License-Identifier: GPL-2.0

//! The table in which the processor scores each core for each class of threads.
//!
//! It has a timestamp, a header, and a row for each core or cluster. A row has a byte for each
//! class and capability, and the first capability is performance.

use super::{
    leaves::{bit, Leaves, Vendor},
    CpuOps,
};
use corral_policy::ClassScores;

/// The size of the header and of a row, as `intel_hfi` takes them whether or not classes are on.
const ROW_BYTES: usize = 8;
const FIRST_ROW: u64 = (size_of::<u64>() + ROW_BYTES) as u64;
const PAGE_BYTES: u64 = 4096;
const ATTEMPTS: u32 = 3;

/// As many classes as fit in a row.
pub(crate) const MAX_THREAD_CLASSES: usize = ROW_BYTES;

/// Indexed by class.
pub(crate) type Scores = [ClassScores; MAX_THREAD_CLASSES];

/// The shape of Thread Director's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableLayout {
    /// The classes of threads.
    pub classes: usize,
    /// The bytes that each class has in a row.
    pub capabilities: usize,
    /// The size of the table.
    pub bytes: u64,
}

impl TableLayout {
    /// Asks `cpuid`, which takes a leaf and a subleaf. An error says why there can be no classes.
    pub fn decode(cpuid: &dyn Fn(u32, u32) -> [u32; 4]) -> Result<Self, &'static str> {
        let leaves = Leaves::new(cpuid);
        let [eax, _, ecx, edx] = leaves.get(6, 0);
        let layout = Self {
            classes: (ecx >> 8 & 0xff) as usize,
            capabilities: (edx & 0xff).count_ones() as usize,
            bytes: u64::from((edx >> 8 & 0xf) + 1) * PAGE_BYTES,
        };
        let is_present = leaves.vendor == Vendor::Intel && bit(eax, 19) && bit(eax, 23);
        if !is_present || layout.classes == 0 {
            Err("the processor has no Thread Director")
        } else if !bit(edx, 0) {
            Err("the processor's feedback has no performance scores")
        } else if layout.classes * layout.capabilities > ROW_BYTES {
            Err("its classes would widen the rows of the table that intel_hfi reads")
        } else {
            Ok(layout)
        }
    }

    /// Raises `scores` to those in `rows` of the table at `address`, all from one version of it.
    /// Each row comes with whether it is a big core's. One outside the table scores nothing.
    pub(crate) fn raise<Rows: Iterator<Item = (u16, bool)>>(
        &self,
        scores: Scores,
        processor: &dyn CpuOps,
        address: u64,
        rows: impl Fn() -> Rows,
    ) -> Option<Scores> {
        let attempt = |mut scores: Scores| {
            let timestamp = processor.read_memory(address).ok()?;
            for (row, is_big) in rows() {
                let offset = FIRST_ROW + u64::from(row) * ROW_BYTES as u64;
                if offset >= self.bytes {
                    continue;
                }
                let row = processor.read_memory(address + offset).ok()?.to_le_bytes();
                let performances = row.into_iter().step_by(self.capabilities.max(1));
                for (class, performance) in scores.iter_mut().zip(performances) {
                    let ClassScores { big, small } = class;
                    let best = if is_big { big } else { small };
                    *best = performance.max(*best);
                }
            }
            (processor.read_memory(address).ok()? == timestamp).then_some(scores)
        };
        (0..ATTEMPTS).find_map(|_| attempt(scores))
    }
}
