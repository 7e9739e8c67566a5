// SPDX-License-Identifier: GPL-2.0

//! Counts of runnable threads, which threads change, join and leave without a lock.
//!
//! A thread's [`RunnableBit`] keeps its state and a pointer to its [`RunnableCount`] in one word.
//! Whoever changes that word has thereby seen which count to correct, and by how much. So the
//! corrections may come in any order, and still add up.

use crate::{
    bindings, compat,
    inline::{self, Once},
    rcu_token::RcuReadToken,
};
use core::ptr::{self, NonNull};
use kernel::{
    alloc::Flags,
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Refcount,
    },
    types::Opaque,
};

const RUNNABLE: usize = 1;
const SEALED: usize = 2;

/// A cache line of its own, since any CPU may write it.
#[repr(C, align(64))]
struct Shared {
    runnable: Atomic<i32>,
    references: Refcount,
    rcu: Opaque<compat::kvfree_rcu_head>,
}

/// Counts those of its bits that are set.
///
/// # Invariants
///
/// It owns a reference to a `Shared` from a `KBox`, which is freed a grace period after the last.
pub struct RunnableCount(NonNull<Shared>);

// SAFETY: The counts are atomic, and only the last owner touches `rcu`.
unsafe impl Send for RunnableCount {}
// SAFETY: As for `Send`.
unsafe impl Sync for RunnableCount {}

impl RunnableCount {
    /// Creates one without bits.
    pub fn new(flags: Flags) -> Result<Self> {
        let shared = Shared {
            runnable: Atomic::new(0),
            references: Refcount::new(1),
            rcu: Opaque::uninit(),
        };
        // INVARIANT: The one reference is ours.
        Ok(Self(KBox::leak(KBox::new(shared, flags)?).into()))
    }

    /// The bits that are set, give or take those that are changing.
    pub fn count(&self) -> u32 {
        self.shared().runnable.read_once().try_into().unwrap_or(0)
    }

    fn shared(&self) -> &Shared {
        // SAFETY: We own a reference.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for RunnableCount {
    fn drop(&mut self) {
        if self.shared().references.dec_and_test() {
            // SAFETY: No reference is left, so the head is free. `Shared` has no destructor.
            unsafe { bindings::kvfree_call_rcu(self.shared().rcu.get(), self.0.as_ptr().cast()) };
        }
    }
}

/// Whether one thread is runnable. At first it is not, and is in no count.
///
/// # Invariants
///
/// But for `RUNNABLE` and `SEALED`, the word is null or owns a reference as a [`RunnableCount`] does.
pub struct RunnableBit(Atomic<*mut Shared>);

// SAFETY: It is an atomic word that owns a `RunnableCount`, which is `Send + Sync`.
unsafe impl Send for RunnableBit {}
// SAFETY: As for `Send`.
unsafe impl Sync for RunnableBit {}

#[inline]
fn count_in(word: *mut Shared) -> *mut Shared {
    word.map_addr(|bits| bits & !(RUNNABLE | SEALED))
}

impl Default for RunnableBit {
    fn default() -> Self {
        Self(Atomic::new(ptr::null_mut()))
    }
}

impl RunnableBit {
    /// Sets or clears it, unless it is sealed. Says whether that was a change, which is fully
    /// ordered. This works in any context.
    pub fn set(&self, runnable: bool, rcu: RcuReadToken<'_>) -> bool {
        loop {
            if let Some(has_changed) = self.try_set(runnable, rcu) {
                return has_changed;
            }
        }
    }

    /// One attempt at [`Self::set`], which fails only if someone else changes it meanwhile.
    #[inline(always)]
    pub fn try_set(&self, runnable: bool, _rcu: RcuReadToken<'_>) -> Option<bool> {
        let word = self.0.read_once();
        // If it is to change, this is the word without either bit.
        let count = word.map_addr(|bits| bits.wrapping_sub(usize::from(!runnable)));
        if count.addr() & (RUNNABLE | SEALED) != 0 {
            return Some(false);
        }
        let changed = count.map_addr(|bits| bits.wrapping_add(usize::from(runnable)));
        if inline::cmpxchg(&self.0, word, changed) != word {
            return None;
        }
        // SAFETY: The word owned a reference during this read-side critical section.
        match unsafe { count.as_ref() } {
            Some(shared) if runnable => inline::add::<1>(&shared.runnable),
            Some(shared) => inline::add::<-1>(&shared.runnable),
            None => {}
        }
        Some(true)
    }

    /// Whether it is set.
    pub fn is_set(&self) -> bool {
        self.0.read_once().addr() & RUNNABLE != 0
    }

    /// Clears it for good. Says whether it was set.
    pub fn seal(&self, _rcu: RcuReadToken<'_>) -> bool {
        let word = self.update(|word| word.map_addr(|bits| bits & !RUNNABLE | SEALED));
        let was_set = word.addr() & RUNNABLE != 0;
        // SAFETY: The word owned a reference during this read-side critical section.
        if let Some(shared) = unsafe { count_in(word).as_ref() } {
            shared.runnable.add(-i32::from(was_set), Relaxed);
        }
        was_set
    }

    /// Moves it, as it is, to `count`. Under a raw spinlock, the count that it leaves must have
    /// another owner.
    pub fn join(&self, count: Option<&RunnableCount>) {
        let new = count.map_or(ptr::null_mut(), |count| {
            count.shared().references.inc();
            count.0.as_ptr()
        });
        // INVARIANT: The word gets that reference, and gives up its old one to `left`.
        let word =
            self.update(|word| new.map_addr(|bits| bits | word.addr() & (RUNNABLE | SEALED)));
        let left = NonNull::new(count_in(word)).map(RunnableCount);
        let weight = i32::from(word.addr() & RUNNABLE != 0);
        count.inspect(|joined| joined.shared().runnable.add(weight, Relaxed));
        left.inspect(|left| left.shared().runnable.add(-weight, Relaxed));
    }

    /// Returns the word that it replaced.
    fn update(&self, change: impl Fn(*mut Shared) -> *mut Shared) -> *mut Shared {
        let mut word = self.0.read_once();
        while let Err(current) = self.0.cmpxchg(word, change(word), Full) {
            word = current;
        }
        word
    }
}

impl Drop for RunnableBit {
    fn drop(&mut self) {
        self.join(None);
    }
}
