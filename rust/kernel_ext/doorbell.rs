// SPDX-License-Identifier: GPL-2.0

//! Wakes a thread from any context, even from under a run-queue lock.

use crate::{bindings, compat::smp_mb};
use kernel::{
    container_of,
    prelude::*,
    sync::atomic::{Atomic, Full, Relaxed},
    types::Opaque,
};

/// A word of reasons for one thread to wake up. Ringing sets bits; waiting takes them.
#[pin_data(PinnedDrop)]
pub struct Doorbell {
    reasons: Atomic<u32>,
    #[pin]
    work: Opaque<bindings::irq_work>,
    #[pin]
    waiters: Opaque<bindings::swait_queue_head>,
}

// SAFETY: The C structures synchronise their own users, and belong to no thread.
unsafe impl Send for Doorbell {}
// SAFETY: As for `Send`.
unsafe impl Sync for Doorbell {}

impl Doorbell {
    /// Creates a silent doorbell.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            reasons: Atomic::new(0),
            // SAFETY: The slot is writable.
            work <- Opaque::ffi_init(|slot| unsafe {
                bindings::shim_init_irq_work(slot, Some(Self::wake))
            }),
            // SAFETY: The slot is writable and pinned.
            waiters <- Opaque::ffi_init(|slot| unsafe { bindings::shim_init_swait(slot) }),
        })
    }

    /// Sets `reasons`. What the caller wrote before is visible to whoever takes them.
    pub fn ring(&self, reasons: u32) {
        // Pairs with the update in `take`. Reading first keeps frequent ringers off the cache line.
        smp_mb();
        if self.reasons.load(Relaxed) & reasons == reasons {
            return;
        }
        if self.update(|word| word | reasons) & reasons != reasons {
            // SAFETY: The work is initialised, and `drop` waits for it.
            unsafe { bindings::irq_work_queue(self.work.get()) };
        }
    }

    /// Clears `reasons`, and returns those of them that were set.
    pub fn take(&self, reasons: u32) -> u32 {
        self.update(|word| word & !reasons) & reasons
    }

    /// Takes `reasons` once one of them is set, or at the monotonic time `until_ns`, which is never
    /// if that is `u64::MAX`. The timer may fire `slack_ns` late, to share another's interrupt.
    pub fn wait(&self, reasons: u32, until_ns: u64, slack_ns: u64) -> u32 {
        let (queue, word) = (self.waiters.get(), self.reasons.as_ptr());
        // SAFETY: The queue is initialised, and the word is only read, with `READ_ONCE`.
        unsafe { bindings::shim_swait_bits(queue, word, reasons, until_ns, slack_ns) };
        self.take(reasons)
    }

    fn update(&self, change: impl Fn(u32) -> u32) -> u32 {
        let mut word = self.reasons.load(Relaxed);
        while let Err(current) = self.reasons.cmpxchg(word, change(word), Full) {
            word = current;
        }
        word
    }

    /// # Safety
    ///
    /// `work` must be the work of a live `Doorbell`.
    unsafe extern "C" fn wake(work: *mut bindings::irq_work) {
        // SAFETY: The caller promises it, so the queue beside it is initialised too.
        unsafe {
            let this = container_of!(Opaque::cast_from(work), Self, work);
            bindings::swake_up_one((*this).waiters.get());
        }
    }
}

#[pinned_drop]
impl PinnedDrop for Doorbell {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The work is initialised, and nobody is left to queue it again.
        unsafe { bindings::irq_work_sync(self.work.get()) };
    }
}
