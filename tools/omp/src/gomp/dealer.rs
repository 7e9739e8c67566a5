// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Hands a thread AID's chunks in place of libgomp's.
//!
//! libgomp still starts and ends each loop, and so does its barrier, reductions and cancellation.
//! It does not mind that its own chunks go unused.

use super::{runtime::Runtime, shape::Shape};
use crate::{
    aid::{Hand, Team},
    link::{self, Link},
    setting::Aid,
    slot::OwnSlot,
    unnoticed::unnoticed,
};
use std::{cell::RefCell, ffi::c_void};

/// Where the program expects the first value and the bound of its chunk.
pub(super) struct Reply([*mut u64; 2]);

impl Reply {
    /// # Safety
    ///
    /// Each pointer must be null, or valid for writes of 8 bytes while the reply exists.
    pub(super) unsafe fn new(first: *mut c_void, last: *mut c_void) -> Self {
        Self([first.cast(), last.cast()])
    }
}

/// A thread of a team, in a process that runs AID.
pub(super) struct Dealer<'a> {
    aid: &'static Aid,
    slot: OwnSlot,
    hand: RefCell<Hand<'a>>,
}

fn now_ns() -> u64 {
    link::now().as_nanos() as u64
}

impl<'a> Dealer<'a> {
    pub(super) fn new(aid: &'static Aid, link: &'static Link, team: &'a Team, size: u32) -> Self {
        Self {
            aid,
            slot: OwnSlot::get(link),
            hand: RefCell::new(Hand::new(team, size, aid.short_ns)),
        }
    }

    /// Enters the team's next loop, and returns whether it is AID's.
    pub(super) fn begin(&self, shape: &Shape, runtime: &Runtime) -> bool {
        let make = || shape.pool(self.aid, runtime);
        unnoticed(|| self.hand.borrow_mut().begin(make));
        self.is_in_loop()
    }

    pub(super) fn is_in_loop(&self) -> bool {
        self.hand.borrow().is_in_loop()
    }

    /// Returns whether there was another chunk.
    pub(super) fn deal(&self, reply: &Reply) -> bool {
        let Some(values) = self.hand.borrow_mut().next(self.slot.core_type(), now_ns()) else {
            return false;
        };
        for (place, value) in reply.0.into_iter().zip(values) {
            if !place.is_null() {
                // SAFETY: `Reply::new` demands that it be valid for this.
                unsafe { place.write(value) };
            }
        }
        true
    }

    pub(super) fn park(&self) {
        self.hand.borrow_mut().park(self.slot.core_type(), now_ns());
    }

    pub(super) fn finish(&self) {
        self.hand.borrow_mut().finish();
    }
}
