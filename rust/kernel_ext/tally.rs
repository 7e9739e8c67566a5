// SPDX-License-Identifier: GPL-2.0

//! Flags that are counted in groups, and that move between groups, without a lock.
//!
//! A [`Flag`] keeps its state and its [`Tally`] in one word. Whoever changes that word has thereby
//! seen which tally to correct, and by how much. So the corrections may come in any order, and
//! still add up.

use crate::{
    bindings, compat,
    inline::{self, Once},
    reader::Reader,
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

const RAISED: usize = 1;
const SEALED: usize = 2;

#[repr(align(8))]
struct Shared {
    raised: Atomic<i32>,
    references: Refcount,
    rcu: Opaque<compat::kvfree_rcu_head>,
}

/// Counts those of its flags that are raised.
///
/// # Invariants
///
/// It owns a reference to a `Shared` from a `KBox`, which is freed a grace period after the last.
pub struct Tally(NonNull<Shared>);

// SAFETY: The counts are atomic, and only the last owner touches `rcu`.
unsafe impl Send for Tally {}
// SAFETY: As for `Send`.
unsafe impl Sync for Tally {}

impl Tally {
    /// Creates one without flags.
    pub fn new(flags: Flags) -> Result<Self> {
        let shared = Shared {
            raised: Atomic::new(0),
            references: Refcount::new(1),
            rcu: Opaque::uninit(),
        };
        // INVARIANT: The one reference is ours.
        Ok(Self(KBox::leak(KBox::new(shared, flags)?).into()))
    }

    /// The raised flags, give or take those that are changing.
    pub fn count(&self) -> u32 {
        self.shared().raised.read_once().try_into().unwrap_or(0)
    }

    fn shared(&self) -> &Shared {
        // SAFETY: We own a reference.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        if self.shared().references.dec_and_test() {
            // SAFETY: No reference is left, so the head is free. `Shared` has no destructor.
            unsafe { bindings::kvfree_call_rcu(self.shared().rcu.get(), self.0.as_ptr().cast()) };
        }
    }
}

/// A flag, at first lowered and in no tally.
///
/// # Invariants
///
/// But for `RAISED` and `SEALED`, the word is null or owns a reference as a [`Tally`] does.
pub struct Flag(Atomic<*mut Shared>);

// SAFETY: It is an atomic word that owns a `Tally`, which is `Send + Sync`.
unsafe impl Send for Flag {}
// SAFETY: As for `Send`.
unsafe impl Sync for Flag {}

#[inline]
fn tally_in(word: *mut Shared) -> *mut Shared {
    word.map_addr(|bits| bits & !(RAISED | SEALED))
}

impl Default for Flag {
    fn default() -> Self {
        Self(Atomic::new(ptr::null_mut()))
    }
}

impl Flag {
    /// Raises or lowers it, unless it is sealed. Says whether that was a change, which is fully
    /// ordered. This works in any context.
    #[inline]
    pub fn set(&self, raised: bool, _reader: Reader<'_>) -> bool {
        let mut word = self.0.read_once();
        loop {
            if word.addr() & (RAISED | SEALED) != usize::from(!raised) {
                return false;
            }
            let found = inline::cmpxchg(&self.0, word, word.map_addr(|bits| bits ^ RAISED));
            if core::mem::replace(&mut word, found) == found {
                break;
            }
        }
        // SAFETY: The word owned a reference during this read-side critical section.
        if let Some(shared) = unsafe { tally_in(word).as_ref() } {
            inline::add(&shared.raised, if raised { 1 } else { -1 });
        }
        true
    }

    /// Whether it is raised.
    pub fn is_raised(&self) -> bool {
        self.0.read_once().addr() & RAISED != 0
    }

    /// Lowers it for good. Says whether it was raised.
    pub fn seal(&self, _reader: Reader<'_>) -> bool {
        let word = self.update(|word| word.map_addr(|bits| bits & !RAISED | SEALED));
        let was_raised = word.addr() & RAISED != 0;
        // SAFETY: The word owned a reference during this read-side critical section.
        if let Some(shared) = unsafe { tally_in(word).as_ref() } {
            shared.raised.add(-i32::from(was_raised), Relaxed);
        }
        was_raised
    }

    /// Moves it, as it is, to `tally`. Under a raw spinlock, the tally that it leaves must have
    /// another owner.
    pub fn join(&self, tally: Option<&Tally>) {
        let new = tally.map_or(ptr::null_mut(), |tally| {
            tally.shared().references.inc();
            tally.0.as_ptr()
        });
        // INVARIANT: The word gets that reference, and gives up its old one to `left`.
        let word = self.update(|word| new.map_addr(|bits| bits | word.addr() & (RAISED | SEALED)));
        let left = NonNull::new(tally_in(word)).map(Tally);
        let weight = i32::from(word.addr() & RAISED != 0);
        tally.inspect(|it| it.shared().raised.add(weight, Relaxed));
        left.inspect(|it| it.shared().raised.add(-weight, Relaxed));
    }

    /// A number that all flags of a tally share, or 0. A later tally may get the same.
    #[inline]
    pub fn group(&self) -> usize {
        tally_in(self.0.read_once()).addr()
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

impl Drop for Flag {
    fn drop(&mut self) {
        self.join(None);
    }
}
