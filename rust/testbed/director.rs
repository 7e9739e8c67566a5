// SPDX-License-Identifier: GPL-2.0

//! Thread Director's registers and table. `EIO` stands for a general-protection fault.

use crate::{
    bindings,
    cache::{split_mix, Cache},
    spec::{Hfi, Kind, Spec},
};
use core::{mem, ops::RangeInclusive};
use kernel::prelude::*;

const FEEDBACK_PTR: u32 = 0x17d0;
const FEEDBACK_CONFIG: u32 = 0x17d1;
const THREAD_FEEDBACK_CHAR: u32 = 0x17d2;
const THREAD_CONFIG: u32 = 0x17d4;
pub(crate) const REGISTERS: RangeInclusive<u32> = FEEDBACK_PTR..=THREAD_CONFIG;

const POINTER_VALID: u64 = 1;
const POINTER_ADDRESS: u64 = (1 << 46) - 0x1000;
const FEEDBACK_ON: u64 = 1;
const ALL_ON: u64 = 3;
const CLASS_VALID: u64 = 1 << 63;

/// Room for a row for each of 1,024 CPUs.
pub(crate) const TABLE_PAGES: u32 = 3;
const FIRST_ROW: u64 = 16;
const BIG_SCORES: [u8; 4] = [65, 77, 102, 51];
const SMALL_SCORE: u8 = 39;
const EFFICIENCY: u8 = 200;
const CLUSTER: u32 = 4;

/// One in so many of a big core's readings is invalid.
const READINGS_PER_INVALID: u64 = 8;
/// After every so many reads of the timestamp, the next read of a row meets an update.
const READS_PER_UPDATE: u64 = 5;

/// The part that the cores of a cache share, which stands for their package.
pub(crate) struct Package {
    pointer: u64,
    config: u64,
    /// The classes that the table had at its last update.
    classes: usize,
    timestamp: u64,
    timestamp_reads: u64,
    is_updating: bool,
    random: u64,
}

/// The row of `cpu`: the slow cores share the first, each big one has its own, and small ones share
/// one in fours.
pub(crate) fn row_of(spec: &Spec, cpu: u32) -> u32 {
    match spec.kind(cpu) {
        Kind::Slow => 0,
        Kind::Big => 1 + cpu,
        Kind::Small => 1 + spec.big + (cpu - spec.big) / CLUSTER,
    }
}

impl Package {
    /// The package as `intel_hfi` has left it.
    pub(crate) fn new(spec: &Spec, id: u32) -> Self {
        let pointer = (u64::from(id) + 1) << 24 | POINTER_VALID;
        let (pointer, config) = match spec.hfi {
            Hfi::Unused => (0, 0),
            Hfi::Stopped | Hfi::OnDemand { .. } => (pointer, 0),
            Hfi::Running => (pointer, FEEDBACK_ON),
        };
        Self {
            pointer,
            config,
            classes: 1,
            timestamp: 1,
            timestamp_reads: 0,
            is_updating: false,
            random: spec.seed,
        }
    }

    pub(crate) fn is_pristine(&self, spec: &Spec, id: u32) -> bool {
        let first = Self::new(spec, id);
        (self.pointer, self.config) == (first.pointer, first.config)
    }

    fn configure(&mut self, config: u64) {
        self.config = config;
        if config & FEEDBACK_ON != 0 {
            self.classes = if config == ALL_ON {
                BIG_SCORES.len()
            } else {
                1
            };
            self.timestamp += 1;
        }
    }

    /// Starts or stops the table, if `intel_hfi` would have done so since the last access.
    fn follow_listeners(&mut self, spec: &Spec) {
        let Hfi::OnDemand { group } = spec.hfi else {
            return;
        };
        // SAFETY: It takes any group, in any context.
        let has_listeners = unsafe { bindings::testbed_genl_has_listeners(group) };
        if has_listeners != (self.config & FEEDBACK_ON != 0) {
            self.configure(self.config ^ FEEDBACK_ON);
        }
    }

    /// The word at a physical `address`, if that is in its table.
    pub(crate) fn read_table(&mut self, spec: &Spec, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.pointer & POINTER_ADDRESS)?;
        if self.pointer & POINTER_VALID == 0 || offset >= u64::from(TABLE_PAGES) << 12 {
            return None;
        }
        Some(match offset {
            0 => {
                self.timestamp_reads += 1;
                self.is_updating = self.timestamp_reads % READS_PER_UPDATE == 0;
                self.timestamp
            }
            1..FIRST_ROW => 0,
            _ if mem::take(&mut self.is_updating) => {
                self.timestamp += 1;
                u64::MAX
            }
            _ => self.row(spec, (offset - FIRST_ROW) / 8),
        })
    }

    fn row(&self, spec: &Spec, row: u64) -> u64 {
        let scores = match row {
            // As Meteor Lake does for its low-power cores.
            0 => [0; 4],
            _ if row <= spec.big.into() => BIG_SCORES,
            _ if spec.zero_scores => [0; 4],
            _ => [SMALL_SCORE; 4],
        };
        let columns = scores.into_iter().take(self.classes).rev();
        columns.fold(0, |word, score| {
            word << 16 | u64::from(u16::from_le_bytes([score, EFFICIENCY]))
        })
    }
}

/// Whether a write from `core` could come between `intel_hfi`'s read and write of that register,
/// which it does on the first online CPU with interrupts off.
pub(crate) fn races_with_hfi(cache: &Cache, core: usize, number: u32) -> bool {
    let first = || cache.cores.iter().position(|core| core.online);
    number == FEEDBACK_CONFIG && first().is_some_and(|first| first != core)
}

/// `rdmsr` on one `core` of `cache`.
pub(crate) fn read(cache: &mut Cache, core: usize, number: u32) -> Result<u64> {
    cache.package.follow_listeners(&cache.spec);
    let (package, core) = (&mut cache.package, cache.cores.get(core).ok_or(EIO)?);
    match number {
        FEEDBACK_PTR => Ok(package.pointer),
        FEEDBACK_CONFIG => Ok(package.config),
        THREAD_CONFIG => Ok(core.classifies.into()),
        THREAD_FEEDBACK_CHAR => {
            let class = u64::from(core.window().map_or(0, |window| window.class));
            let is_valid = package.config == ALL_ON
                && core.classifies
                && core.kind == Kind::Big
                && split_mix(&mut package.random) % READINGS_PER_INVALID != 0;
            // A driver that ignores the valid bit gets the wrong class.
            Ok(if is_valid {
                class | CLASS_VALID
            } else {
                class ^ 1
            })
        }
        _ => Err(EIO),
    }
}

/// `wrmsr` on one `core` of `cache`.
pub(crate) fn write(cache: &mut Cache, core: usize, number: u32, value: u64) -> Result {
    let (package, core) = (&mut cache.package, cache.cores.get_mut(core).ok_or(EIO)?);
    match number {
        FEEDBACK_PTR if value & !(POINTER_ADDRESS | POINTER_VALID) == 0 => package.pointer = value,
        FEEDBACK_CONFIG if value <= ALL_ON => package.configure(value),
        THREAD_CONFIG if value <= 1 => core.classifies = value == 1,
        _ => return Err(EIO),
    }
    Ok(())
}
