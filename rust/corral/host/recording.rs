// SPDX-License-Identifier: GPL-2.0

//! The queue of records on their way from the plugins' threads to `corralctl record`.
//!
//! Records are encoded before the lock is taken and copied out after it is dropped, so a reader
//! cannot hold a plugin up. One that falls behind gets a gap; see [`RecordStream`].

mod device;
mod stream;

pub(crate) use stream::RecordStream;

use crate::tasks::Tasks;
use corral_policy::recording::Entry;
use kernel::{
    alloc::flags::__GFP_NOWARN,
    new_poll_condvar, new_spinlock,
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{
        atomic::{Atomic, Relaxed},
        poll::PollCondVar,
        Arc, SpinLock,
    },
};

const DEFAULT_BUFFER_KB: u64 = 16 << 10;

type Frame = KVVec<u8>;

#[pin_data]
pub(crate) struct Recorder {
    tasks: Arc<Tasks>,
    #[pin]
    queue: SpinLock<Queue>,
    #[pin]
    readable: PollCondVar,
    /// The number of the recording in progress, or 0. It changes under the lock.
    current: Atomic<u64>,
    /// Recordings and runs share these numbers, so a run is above the recording that it is in.
    next_number: Atomic<u64>,
    /// How much may be queued before a decision goes unrecorded.
    pub(crate) buffer_kb: Atomic<u64>,
}

#[derive(Default)]
struct Queue {
    /// Keyed by order of arrival. Unlike a vector, a tree takes nodes made outside the lock.
    frames: RBTree<u64, Frame>,
    arrivals: u64,
    bytes: usize,
}

/// The memory that a queued frame takes, which `kvmalloc` may have rounded up.
fn cost(frame: &Frame) -> usize {
    const NODE_BYTES: usize = 64;
    NODE_BYTES + frame.len().next_power_of_two()
}

impl Recorder {
    pub(crate) fn new(tasks: Arc<Tasks>) -> Result<Arc<Self>> {
        let recorder = pin_init!(Self {
            tasks,
            queue <- new_spinlock!(Queue::default()),
            readable <- new_poll_condvar!(),
            current: Atomic::new(0),
            next_number: Atomic::new(1),
            buffer_kb: Atomic::new(DEFAULT_BUFFER_KB),
        });
        Arc::pin_init(recorder, GFP_KERNEL)
    }

    fn begin(&self) -> Result {
        let queue = self.queue.lock();
        if self.current.load(Relaxed) != 0 {
            return Err(EBUSY);
        }
        self.current.store(self.take_number(), Relaxed);
        drop(queue);
        self.tasks.subscribers.notify_reconfigured();
        Ok(())
    }

    fn end(&self) {
        let mut queue = self.queue.lock();
        self.current.store(0, Relaxed);
        let unread = core::mem::take(&mut *queue);
        drop(queue);
        drop(unread);
    }

    fn take_number(&self) -> u64 {
        self.next_number.fetch_add(1, Relaxed)
    }

    /// Whether the queue holds more than `percent` of the buffer.
    fn is_above(&self, percent: u64) -> bool {
        self.queue.lock().bytes as u64 * 100 > self.buffer_kb.load(Relaxed) * 1024 * percent
    }

    /// Whether `run` belongs to the recording in progress.
    fn is_recording(&self, run: u64) -> bool {
        (1..run).contains(&self.current.load(Relaxed))
    }

    /// Queues `entry`, unless the recording of `run` has ended.
    fn write(&self, run: u64, entry: &Entry<'_>) -> Result {
        let bytes = entry.frame_bytes(run).ok_or(EFBIG)?;
        let mut frame = Frame::from_elem(0, bytes, GFP_KERNEL | __GFP_NOWARN)?;
        entry.write_frame(run, &mut frame);
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;

        let mut queue = self.queue.lock();
        if self.is_recording(run) {
            queue.bytes += cost(&frame);
            queue.arrivals += 1;
            let node = node.into_node(queue.arrivals, frame);
            queue.frames.insert(node);
            self.readable.notify_all();
        }
        Ok(())
    }

    /// The oldest frame, if there is one.
    fn take(&self) -> Option<Frame> {
        let mut queue = self.queue.lock();
        let (_, node) = queue.frames.cursor_front_mut()?.remove_current();
        let (_, frame) = node.to_key_value();
        queue.bytes -= cost(&frame);
        Some(frame)
    }
}
