// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tells the threads of a lender that keep a core busy from those that only run in bursts.
//!
//! A core that is reserved for bursts stays idle: such a thread wakes where it last ran, and the
//! borrower there yields.

use crate::claim::Claim;
use corral_policy::{find, prelude::*, ThreadId};

/// CPU time is known to a tick, so a thread is judged over no less than this.
const MIN_SPAN_NS: u64 = 8_000_000;

/// The awake threads of the lenders, in order of id. It is empty while nothing is borrowed.
#[derive(Default)]
pub(super) struct Bursts(List<(ThreadId, Reading)>);

#[derive(Clone, Copy)]
struct Reading {
    at_ns: u64,
    /// How long the thread had run or waited by then.
    busy_ns: u64,
    since_last: Usage,
}

/// What a thread has done between two readings.
#[derive(Clone, Copy, PartialEq)]
enum Usage {
    Idle,
    /// It is new, or has just ended an idle time.
    Unknown,
    /// It was busy for this share of the time, which is under half.
    Bursts(Fixed),
    Steady,
}

impl Bursts {
    /// Lowers what each of `lenders` wants to its threads that are not bursty. Returns when to look
    /// again, if one has just grown and may be at the start of a long phase.
    pub(super) fn limit(&mut self, view: &View, lenders: &mut [Claim<'_>]) -> Result<Option<u64>> {
        let (mut readings, mut has_grown) = (List::new(), false);
        for claim in lenders {
            let mut steady = 0u32;
            for thread in claim.app.awake_threads() {
                let reading = Reading::new(view, thread, find(&self.0, thread.id));
                steady = steady.saturating_add(reading.needs_core(thread).into());
                readings.push((thread.id, reading))?;
            }
            has_grown |= steady < claim.wanted && Some(claim.demand) > claim.before.demand;
            claim.wanted = claim.wanted.min(steady);
        }
        readings.sort_by_key(|&(id, _)| id);
        self.0 = readings;
        Ok(has_grown.then(|| view.now_ns.saturating_add(MIN_SPAN_NS)))
    }

    /// How many CPUs all bursts together keep busy.
    pub(super) fn load(&self) -> Fixed {
        let shares = self.0.iter().map(|(_, reading)| match reading.since_last {
            Usage::Bursts(share) => share,
            _ => Fixed::ZERO,
        });
        shares.sum()
    }
}

impl Reading {
    fn new(view: &View, thread: &Thread, before: Option<&Self>) -> Self {
        let (at_ns, busy_ns) = (
            view.now_ns,
            thread.run_time_ns.saturating_add(thread.wait_ns),
        );
        let since_last = match before {
            None => Usage::Unknown,
            Some(before) => {
                let span_ns = at_ns.saturating_sub(before.at_ns);
                match busy_ns.saturating_sub(before.busy_ns) {
                    _ if span_ns < MIN_SPAN_NS => return *before,
                    0 if !thread.runnable => Usage::Idle,
                    _ if before.since_last == Usage::Idle => Usage::Unknown,
                    ns if ns < span_ns / 2 => Usage::Bursts(Fixed::ratio(ns, span_ns)),
                    _ => Usage::Steady,
                }
            }
        };
        Self {
            at_ns,
            busy_ns,
            since_last,
        }
    }

    /// A thread that has just woken needs a core until it shows otherwise.
    fn needs_core(&self, thread: &Thread) -> bool {
        match self.since_last {
            Usage::Idle | Usage::Unknown => thread.runnable,
            Usage::Bursts(_) => false,
            Usage::Steady => true,
        }
    }
}
