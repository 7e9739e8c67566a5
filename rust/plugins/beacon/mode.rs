// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Streams would flush the data of reuse loops, so in a cache that is not partitioned the two kinds
//! take turns.
//!
//! A group's first loop sets its mode. A mode ends when none of its loops is left. It also ends,
//! and its loops are suspended, when enough of the other kind wait: streams for `stream_percent` of
//! the CPUs, or reuse loops for `reuse_percent` of them that would fill the cache.

use super::{Domain, Entry, Parameters, MS};

/// A mode lasts at least this long, since each change costs the reuse loops their cached data.
const MIN_TURN_NS: u64 = 250 * MS;

/// The kind of loop that a group admits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Either: no loop runs or waits, or the cache is partitioned.
    #[default]
    Free,
    /// Reuse loops, while their footprints fit in the cache.
    Reuse,
    /// Streams, while the memory keeps up.
    Stream,
}

/// A mode, and when it began.
#[derive(Clone, Copy, Default)]
pub(super) struct Turn {
    pub(super) mode: Mode,
    pub(super) since_ns: u64,
}

/// The loops of one kind that run in a group, or could.
#[derive(Default)]
struct Loops {
    all: u32,
    waiting: u32,
    waiting_bytes: u64,
}

/// The mode that `domain` should be in.
pub(super) fn choose(
    domain: &Domain<'_>,
    entries: &[Entry<'_>],
    parameters: &Parameters,
    now_ns: u64,
) -> Mode {
    let (mut reusers, mut streams) = (Loops::default(), Loops::default());
    for entry in entries {
        let waits = domain.could_run(entry);
        let loops = match domain.kind_of(&entry.phase) {
            Mode::Stream => &mut streams,
            Mode::Reuse | Mode::Free => &mut reusers,
        };
        if waits || domain.runs(&entry.phase) {
            loops.all = loops.all.saturating_add(1);
        }
        if waits {
            loops.waiting = loops.waiting.saturating_add(1);
            loops.waiting_bytes = loops.waiting_bytes.saturating_add(entry.phase.cache_bytes);
        }
    }

    let (turn, cpus) = (domain.state.turn, domain.group.cpus.count());
    let press = |loops: &Loops, percent| {
        now_ns.saturating_sub(turn.since_ns) >= MIN_TURN_NS
            && loops.waiting.saturating_mul(100) >= cpus.saturating_mul(percent)
    };
    let reusers_press = press(&reusers, parameters.reuse_percent)
        && reusers.waiting_bytes >= domain.capacity(Mode::Reuse);
    match turn.mode {
        _ if domain.is_partitioned() || (reusers.all, streams.all) == (0, 0) => Mode::Free,
        Mode::Reuse if reusers.all == 0 || press(&streams, parameters.stream_percent) => {
            Mode::Stream
        }
        Mode::Stream if streams.all == 0 || reusers_press => Mode::Reuse,
        same => same,
    }
}
