// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Hands a thread AID's chunks in place of the library's.

use super::{loop_spec::LoopSpec, runtime::Runtime};
use crate::{
    aid::{Chunk, Team, ThreadCursor},
    process::Process,
    setting::Aid,
    slot::OwnSlot,
};
use corral::sys::{now_ns, preserve_errno};
use std::cell::RefCell;

/// Where the program expects its chunk.
pub(crate) trait Reply {
    fn put(&self, chunk: Chunk);
    /// The distance between the bounds of the chunk that is there.
    fn extent(&self) -> u64;
}

/// A thread of a team, in a process that runs AID.
pub(super) struct ChunkDispatcher<'a> {
    aid: &'static Aid,
    slot: OwnSlot,
    cursor: RefCell<ThreadCursor<'a>>,
}

impl<'a> ChunkDispatcher<'a> {
    /// `None` unless the user has asked for AID.
    pub(super) fn new(process: &'static Process, team: &'a Team, size: u32) -> Option<Self> {
        process.aid.as_ref().map(|aid| Self {
            aid,
            slot: OwnSlot::get(process.device()),
            cursor: RefCell::new(ThreadCursor::new(team, size, aid.min_chunk_ns)),
        })
    }

    /// Enters the team's next loop, and returns whether AID schedules it.
    pub(super) fn begin(&self, spec: &LoopSpec, runtime: &Runtime) -> bool {
        let make = || spec.pool(self.aid, runtime);
        preserve_errno(|| self.cursor.borrow_mut().begin(make));
        self.is_in_loop()
    }

    pub(super) fn is_in_loop(&self) -> bool {
        self.cursor.borrow().is_in_loop()
    }

    /// Writes the thread's next chunk to `reply`, and returns whether there was one.
    pub(super) fn next_chunk(&self, reply: &impl Reply) -> bool {
        let mut cursor = self.cursor.borrow_mut();
        let chunk = cursor.next(self.slot.core_type(), now_ns());
        chunk.map(|chunk| reply.put(chunk)).is_some()
    }

    pub(super) fn park(&self) {
        let mut cursor = self.cursor.borrow_mut();
        cursor.park(self.slot.core_type(), now_ns());
    }

    pub(super) fn finish(&self) {
        self.cursor.borrow_mut().finish();
    }
}
