// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Hands a thread AID's chunks in place of the library's.

use super::{runtime::Runtime, shape::Shape};
use crate::{
    aid::{Chunk, Hand, Team},
    link::{self, Link},
    setting::Aid,
    slot::OwnSlot,
};
use corral::unnoticed;
use std::cell::RefCell;

/// Where the program expects its chunk.
pub(crate) trait Reply {
    fn put(&self, chunk: Chunk);
    /// The distance between the bounds of the chunk that is there.
    fn extent(&self) -> u64;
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
    pub(super) fn deal(&self, reply: &impl Reply) -> bool {
        let chunk = self.hand.borrow_mut().next(self.slot.core_type(), now_ns());
        chunk.map(|chunk| reply.put(chunk)).is_some()
    }

    pub(super) fn park(&self) {
        self.hand.borrow_mut().park(self.slot.core_type(), now_ns());
    }

    pub(super) fn finish(&self) {
        self.hand.borrow_mut().finish();
    }
}
