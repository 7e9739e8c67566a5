// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Deadline demands, and the plugin's answers.

use crate::{nanoseconds, Page};
use corral_uapi::corral_page_header as Header;
use std::{mem::offset_of, thread, time::Duration};

/// Work that must be done again and again, each time within a period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deadline {
    /// The CPU time needed in each period.
    pub work: Duration,
    /// The critical path of that work.
    pub span: Duration,
    /// The period.
    pub period: Duration,
    /// If this is longer, the period may be stretched that far when others need the cores.
    pub longest_period: Duration,
    /// How readily the period is stretched, relative to those of others. 0 counts as 1.
    pub elasticity: u16,
}

/// What has become of a [`Deadline`]. It can change while the demand stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The process has the cores to keep this period.
    Granted(Duration),
    /// The cores are not available. If an earlier demand was granted, that is still being served.
    Refused,
}

/// A sequence lock over the demand: odd while a thread writes it, and 0 before the first.
const SERIAL: usize = offset_of!(Header, demand_serial);

impl Page {
    /// States a deadline demand. The default value withdraws it.
    pub fn set_deadline(&self, deadline: Deadline) {
        let serial = loop {
            match self.make_odd(SERIAL) {
                serial if serial & 1 == 0 => break serial,
                _ => thread::yield_now(),
            }
        };
        let store_time = |field, time| self.store_u64(field, nanoseconds(time));
        store_time(offset_of!(Header, work_ns), deadline.work);
        store_time(offset_of!(Header, span_ns), deadline.span);
        store_time(offset_of!(Header, period_ns), deadline.period);
        let longest = deadline.longest_period;
        store_time(offset_of!(Header, longest_period_ns), longest);
        self.store(offset_of!(Header, elasticity), deadline.elasticity.into());
        self.store(SERIAL, serial.wrapping_add(2).max(2));
    }

    /// The answer to the last demand, once a plugin has given one.
    pub fn deadline_answer(&self) -> Option<Answer> {
        let serial = self.load(SERIAL);
        let is_answered =
            || serial != 0 && self.load(offset_of!(Header, answered_serial)) == serial;
        let period_ns =
            is_answered().then(|| self.load_u64(offset_of!(Header, granted_period_ns)))?;
        // The kernel may have begun another answer during that read.
        is_answered().then_some(match period_ns {
            0 => Answer::Refused,
            ns => Answer::Granted(Duration::from_nanos(ns)),
        })
    }
}
