// SPDX-License-Identifier: GPL-2.0

//! Data attached to tasks, which scheduler hooks can find without a lock.
//!
//! A module cannot add a field to `task_struct`, so this is a hash table keyed by the task's
//! address, read under RCU. It also has a lock-free queue of *flagged* entries, with which a hook
//! hands work to a thread that may sleep.

use crate::{bindings, compat, inline::Once, raw_spinlock::RawSpinLock, reader::Reader};
use core::{iter, ops::Deref, ptr};
use kernel::{
    alloc::Flags,
    container_of,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, Atomic, AtomicFlag, Full, Relaxed, Release},
        rcu, Arc, ArcBorrow, LockClassKey,
    },
    task::Task,
    types::Opaque,
};

/// 16,384 buckets keep chains near three entries at 50,000 tasks.
const BUCKET_BITS: u32 = 14;
const BUCKETS: usize = 1 << BUCKET_BITS;
const BUCKETS_PER_STRIPE: usize = u64::BITS as usize;
const STRIPES: usize = BUCKETS / BUCKETS_PER_STRIPE;

/// Null, or a pointer from `Arc::into_raw` that owns its reference.
type Link<T> = Atomic<*mut Entry<T>>;

/// The data of one task. The last reference may be dropped in a softirq, so dropping `T` must
/// not sleep.
#[pin_data]
pub struct Entry<T> {
    task: ARef<Task>,
    next: Link<T>,
    flagged: AtomicFlag,
    next_flagged: Link<T>,
    #[pin]
    rcu: Opaque<bindings::callback_head>,
    #[pin]
    value: T,
}

// SAFETY: The links are atomic, only RCU touches `rcu`, and the rest is as `T` is.
unsafe impl<T: Send + Sync> Send for Entry<T> {}
// SAFETY: As for `Send`.
unsafe impl<T: Send + Sync> Sync for Entry<T> {}

impl<T> Entry<T> {
    /// The task that this entry belongs to.
    pub fn task(&self) -> &Task {
        &self.task
    }
}

impl<T> Deref for Entry<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// What some neighbouring buckets share.
#[pin_data]
struct Stripe {
    /// Serialises the writers of these buckets.
    #[pin]
    lock: RawSpinLock<()>,
    /// A bit for each bucket that is not empty.
    occupied: Atomic<u64>,
}

/// Maps tasks to a `T`.
///
/// # Invariants
///
/// Each chain is sorted by task address and owns a reference to its entries, which it gives up a
/// grace period after unlinking them. An entry is linked only once. The chain from `flagged` owns
/// a reference to its entries too, and an entry is on it only while its `flagged` is set.
pub struct TaskMap<T: Send + Sync + 'static> {
    buckets: KVBox<[Link<T>; BUCKETS]>,
    stripes: Pin<KVBox<[Stripe]>>,
    flagged: Link<T>,
}

// SAFETY: The map only shares `Entry<T>`, which is `Send + Sync`.
unsafe impl<T: Send + Sync> Send for TaskMap<T> {}
// SAFETY: As for `Send`.
unsafe impl<T: Send + Sync> Sync for TaskMap<T> {}

/// Not in the generic code, where each module would pair the one key with a name of its own.
#[inline(never)]
fn stripe_class() -> (&'static CStr, Pin<&'static LockClassKey>) {
    (c"TaskMap::stripe", kernel::static_lock_class!())
}

#[inline]
fn bucket_of(task: &Task) -> usize {
    const GOLDEN_RATIO: usize = 0x61c8_8646_80b5_83eb;
    task.as_ptr().addr().wrapping_mul(GOLDEN_RATIO) >> (usize::BITS - BUCKET_BITS)
}

/// The entries from `link` on.
///
/// # Safety
///
/// `link` must be a bucket, and the caller must hold RCU or the stripe's lock for `'a`.
unsafe fn chain<'a, T: 'a>(link: &'a Link<T>) -> impl Iterator<Item = ArcBorrow<'a, Entry<T>>> {
    let follow = |link: &Link<T>| {
        let entry = link.load(Acquire);
        // SAFETY: By the map's invariant, either protection keeps the chain's reference alive.
        (!entry.is_null()).then(|| unsafe { ArcBorrow::from_raw(entry) })
    };
    iter::successors(follow(link), move |entry| follow(&entry.next))
}

impl<T: Send + Sync + 'static> TaskMap<T> {
    /// The link at which the entry of `task` is or would be, and the entry that it points to.
    ///
    /// # Safety
    ///
    /// The caller must hold the lock of `bucket`'s stripe for as long as it uses the result.
    unsafe fn position(&self, bucket: usize, task: &Task) -> (&Link<T>, Option<&Entry<T>>) {
        let mut link = &self.buckets[bucket];
        loop {
            // SAFETY: The lock keeps the entries linked, and so alive.
            match unsafe { link.load(Relaxed).as_ref() } {
                Some(entry) if entry.task.as_ptr() < task.as_ptr() => link = &entry.next,
                entry => return (link, entry),
            }
        }
    }

    fn stripe(&self, bucket: usize) -> &Stripe {
        &self.stripes[bucket / BUCKETS_PER_STRIPE]
    }

    fn note_occupancy(&self, bucket: usize) {
        let (word, index) = (&self.stripe(bucket).occupied, bucket % BUCKETS_PER_STRIPE);
        let others = word.load(Relaxed) & !(1 << index);
        let occupied = !self.buckets[bucket].load(Relaxed).is_null();
        word.store(others | u64::from(occupied) << index, Release);
    }

    /// Creates an empty map.
    pub fn new() -> Result<Self> {
        let (name, key) = stripe_class();
        let stripe = |_| {
            try_pin_init!(Stripe {
                lock <- RawSpinLock::new((), name, key),
                occupied: Atomic::new(0),
            })
        };
        let buckets = pin_init::init_array_from_fn(|_| Atomic::new(ptr::null_mut()));
        Ok(Self {
            buckets: KVBox::init(buckets, GFP_KERNEL)?,
            stripes: KVBox::pin_slice(stripe, STRIPES, GFP_KERNEL)?,
            flagged: Atomic::new(ptr::null_mut()),
        })
    }

    /// Borrows the entry of `task`. This works in any context.
    #[inline(always)]
    pub fn get<'a>(
        &'a self,
        task: &Task,
        _reader: impl Into<Reader<'a>>,
    ) -> Option<ArcBorrow<'a, Entry<T>>> {
        let mut link = &self.buckets[bucket_of(task)];
        // Not `chain`, which reads each link one entry ahead, and makes a call for that.
        loop {
            // As in `rcu_dereference`, the dependency pairs with the release that linked it.
            let entry = link.read_once();
            // SAFETY: RCU keeps the chain's references alive for `'a`.
            let found = unsafe { entry.as_ref() }?;
            if ptr::eq(found.task(), task) {
                // SAFETY: Likewise.
                return Some(unsafe { ArcBorrow::from_raw(entry) });
            }
            link = &found.next;
        }
    }

    /// The entry of `task`.
    pub fn find(&self, task: &Task) -> Option<Arc<Entry<T>>> {
        self.get(task, &rcu::read_lock()).map(Arc::from)
    }

    /// The entry of `task`, which is made from `value` if there is none.
    pub fn get_or_insert(
        &self,
        task: &Task,
        value: impl PinInit<T>,
        flags: Flags,
    ) -> Result<Arc<Entry<T>>> {
        let new = pin_init!(Entry {
            task: task.into(),
            next: Atomic::new(ptr::null_mut()),
            flagged: AtomicFlag::new(false),
            next_flagged: Atomic::new(ptr::null_mut()),
            rcu <- Opaque::uninit(),
            value <- value,
        });
        let new = Arc::pin_init(new, flags)?;

        let bucket = bucket_of(task);
        // Declared after `new`, so that an unused entry is freed outside the lock.
        let _writer = self.stripe(bucket).lock.lock();
        // SAFETY: The lock is held.
        let (link, successor) = unsafe { self.position(bucket, task) };
        if successor.is_some_and(|entry| *entry.task == *task) {
            // SAFETY: The link holds a reference, and the lock keeps it.
            return Ok(unsafe { ArcBorrow::from_raw(link.load(Relaxed)) }.into());
        }
        new.next.store(link.load(Relaxed), Relaxed);
        // INVARIANT: The position keeps the order, and the chain gets a reference.
        link.store(Arc::into_raw(new.clone()).cast_mut(), Release);
        self.note_occupancy(bucket);
        Ok(new)
    }

    /// Takes `entry` out of the map, if it is still there.
    pub fn remove(&self, entry: &Entry<T>) {
        /// # Safety
        ///
        /// `head` must be in an entry whose reference the caller gives up.
        unsafe extern "C" fn release<T>(head: *mut bindings::callback_head) {
            // SAFETY: The caller promises it.
            drop(unsafe { Arc::from_raw(container_of!(Opaque::cast_from(head), Entry<T>, rcu)) });
        }

        let bucket = bucket_of(&entry.task);
        let writer = self.stripe(bucket).lock.lock();
        // SAFETY: The lock is held.
        let (link, found) = unsafe { self.position(bucket, &entry.task) };
        if !found.is_some_and(|found| ptr::eq(found, entry)) {
            return;
        }
        let owned = link.load(Relaxed);
        link.store(entry.next.load(Relaxed), Release);
        self.note_occupancy(bucket);
        drop(writer);
        // SAFETY: An entry is unlinked only once, so its head is free. The callback takes over
        // the chain's reference, and `drop` waits for it.
        unsafe {
            let head = Opaque::cast_into(&raw const (*owned).rcu);
            bindings::call_rcu(head, Some(release::<T>));
        }
    }

    /// Whether the map has no entries.
    pub fn is_empty(&self) -> bool {
        self.occupied_from(0).is_none()
    }

    /// Every entry that stays in the map meanwhile, once. The caller may sleep between them.
    pub fn iter(&self) -> impl Iterator<Item = Arc<Entry<T>>> + '_ {
        let (mut bucket, mut last) = (0, ptr::null_mut::<bindings::task_struct>());
        iter::from_fn(move || loop {
            if last.is_null() {
                bucket = self.occupied_from(bucket)?;
            }
            let _rcu = rcu::read_lock();
            // SAFETY: RCU is held until the borrow has become a reference of its own.
            let mut entries = unsafe { chain(&self.buckets[bucket]) };
            if let Some(entry) = entries.find(|entry| entry.task.as_ptr() > last) {
                last = entry.task.as_ptr();
                return Some(entry.into());
            }
            (bucket, last) = (bucket + 1, ptr::null_mut());
        })
    }

    fn occupied_from(&self, bucket: usize) -> Option<usize> {
        let mut wanted = u64::MAX << (bucket % BUCKETS_PER_STRIPE);
        let stripes = self.stripes.iter().enumerate();
        for (number, stripe) in stripes.skip(bucket / BUCKETS_PER_STRIPE) {
            let occupied = stripe.occupied.load(Acquire) & wanted;
            if occupied != 0 {
                return Some(number * BUCKETS_PER_STRIPE + occupied.trailing_zeros() as usize);
            }
            wanted = u64::MAX;
        }
        None
    }

    /// Queues `entry` for [`Self::drain_flagged`], unless it is queued. This works in any context.
    pub fn flag(&self, entry: ArcBorrow<'_, Entry<T>>) {
        if entry.flagged.xchg(true, Full) {
            return;
        }
        // INVARIANT: We set the flag, so the entry is on no chain, which gets a reference.
        let owned = Arc::into_raw(Arc::from(entry)).cast_mut();
        let mut head = self.flagged.load(Relaxed);
        loop {
            entry.next_flagged.store(head, Relaxed);
            match self.flagged.cmpxchg(head, owned, Release) {
                Ok(_) => return,
                Err(current) => head = current,
            }
        }
    }

    /// Visits the entries flagged so far, newest first. They may have been removed since.
    pub fn drain_flagged(&self, mut visit: impl FnMut(Arc<Entry<T>>)) {
        let mut next = self.flagged.xchg(ptr::null_mut(), Acquire);
        while !next.is_null() {
            // SAFETY: The exchange made the chain and its references ours.
            let entry = unsafe { Arc::from_raw(next) };
            next = entry.next_flagged.load(Relaxed);
            // Fully ordered: `visit` sees what led to any flagging that this absorbs.
            entry.flagged.xchg(false, Full);
            visit(entry);
        }
    }
}

impl<T: Send + Sync + 'static> Drop for TaskMap<T> {
    fn drop(&mut self) {
        self.drain_flagged(drop);
        self.iter().for_each(|entry| self.remove(&entry));
        // The callbacks are code of the calling module.
        compat::rcu_barrier();
    }
}
