// SPDX-License-Identifier: GPL-2.0

//! Data attached to tasks, which scheduler hooks can find without a lock.
//!
//! A module cannot add a field to `task_struct`, so this is a hash table keyed by the task's
//! address, read under RCU. It also has a few lock-free queues of entries, with which a hook hands
//! work to threads that may sleep.

use crate::{bindings, compat, inline::Once, raw_spinlock::RawSpinLock, rcu_token::RcuReadToken};
use core::{array, iter, mem::MaybeUninit, ops::Deref, ptr};
use kernel::{
    alloc::Flags,
    container_of,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, Atomic, AtomicFlag, Full, Relaxed, Release},
        rcu, Arc, ArcBorrow, LockClassKey, UniqueArc,
    },
    task::Task,
    types::Opaque,
};

/// 16,384 buckets keep chains near three entries at 50,000 tasks.
const BUCKET_BITS: u32 = 14;
const BUCKETS: usize = 1 << BUCKET_BITS;
const BUCKETS_PER_STRIPE: usize = u64::BITS as usize;
const STRIPES: usize = BUCKETS / BUCKETS_PER_STRIPE;

/// The queues of a map, which are numbered from 0. An entry can be on all of them at once.
pub const QUEUES: usize = 3;
/// Each queue is this many lists, so that hooks on different CPUs seldom write the same head.
const QUEUE_SHARDS: usize = 16;

/// Null, or a pointer from `Arc::into_raw` that owns its reference.
type Link<T> = Atomic<*mut Entry<T>>;

/// The data of one task. The last reference may be dropped in a softirq, so dropping `T` must
/// not sleep.
///
/// The start of `T` shares a cache line with what a lookup reads.
#[pin_data]
#[repr(C)]
pub struct Entry<T> {
    task: ARef<Task>,
    next: Link<T>,
    #[pin]
    value: T,
    is_queued: [AtomicFlag; QUEUES],
    next_queued: [Link<T>; QUEUES],
    #[pin]
    rcu: Opaque<bindings::callback_head>,
}

/// The memory for an [`Entry`], so that one can be inserted where nothing may be allocated.
pub struct Reservation<T>(UniqueArc<MaybeUninit<Entry<T>>>);

impl<T> Reservation<T> {
    /// Allocates it.
    pub fn new(flags: Flags) -> Result<Self> {
        Ok(Self(UniqueArc::new_uninit(flags)?))
    }
}

/// The head of one list of each queue.
#[repr(align(64))]
struct QueueShard<T>([Link<T>; QUEUES]);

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

/// A position in a walk of a map. The default is the start.
#[derive(Default)]
pub struct Cursor {
    bucket: usize,
    /// The address of the task that was last visited in that bucket, or 0.
    last_task: usize,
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
/// grace period after unlinking them. An entry is linked only once. Each list of a queue owns a
/// reference to its entries too, and an entry is on one only while `is_queued` says so.
pub struct TaskMap<T: Send + Sync + 'static> {
    buckets: KVBox<[Link<T>; BUCKETS]>,
    stripes: Pin<KVBox<[Stripe]>>,
    queues: KBox<[QueueShard<T>; QUEUE_SHARDS]>,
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
fn bucket_at(address: usize) -> usize {
    const GOLDEN_RATIO: usize = 0x61c8_8646_80b5_83eb;
    address.wrapping_mul(GOLDEN_RATIO) >> (usize::BITS - BUCKET_BITS)
}

fn bucket_of(task: &Task) -> usize {
    bucket_at(task.as_ptr().addr())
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
        let shard = |_| QueueShard(array::from_fn(|_| Atomic::new(ptr::null_mut())));
        Ok(Self {
            buckets: KVBox::init(buckets, GFP_KERNEL)?,
            stripes: KVBox::pin_slice(stripe, STRIPES, GFP_KERNEL)?,
            queues: KBox::init(pin_init::init_array_from_fn(shard), GFP_KERNEL)?,
        })
    }

    /// Borrows the entry of `task`. This works in any context.
    #[inline(always)]
    pub fn get<'a>(
        &'a self,
        task: &Task,
        rcu: impl Into<RcuReadToken<'a>>,
    ) -> Option<ArcBorrow<'a, Entry<T>>> {
        self.get_at(task.as_ptr().addr(), rcu)
    }

    /// The same for the task at `address`, where there need be none.
    #[inline(always)]
    pub fn get_at<'a>(
        &'a self,
        address: usize,
        _rcu: impl Into<RcuReadToken<'a>>,
    ) -> Option<ArcBorrow<'a, Entry<T>>> {
        let mut link = &self.buckets[bucket_at(address)];
        // Not `chain`, which reads each link one entry ahead, and makes a call for that.
        loop {
            // As in `rcu_dereference`, the dependency pairs with the release that linked it.
            let entry = link.read_once();
            // SAFETY: RCU keeps the chain's references alive for `'a`.
            let found = unsafe { entry.as_ref() }?;
            if found.task.as_ptr().addr() == address {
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
        memory: Reservation<T>,
    ) -> Arc<Entry<T>> {
        let new = pin_init!(Entry {
            task: task.into(),
            next: Atomic::new(ptr::null_mut()),
            is_queued: array::from_fn(|_| AtomicFlag::new(false)),
            next_queued: array::from_fn(|_| Atomic::new(ptr::null_mut())),
            rcu <- Opaque::uninit(),
            value <- value,
        });
        let Ok(new) = memory.0.pin_init_with(new);
        let new = Arc::from(new);

        let bucket = bucket_of(task);
        // Declared after `new`, so that an unused entry is freed outside the lock.
        let _writer = self.stripe(bucket).lock.lock();
        // SAFETY: The lock is held.
        let (link, successor) = unsafe { self.position(bucket, task) };
        if successor.is_some_and(|entry| *entry.task == *task) {
            // SAFETY: The link holds a reference, and the lock keeps it.
            return unsafe { ArcBorrow::from_raw(link.load(Relaxed)) }.into();
        }
        new.next.store(link.load(Relaxed), Relaxed);
        // INVARIANT: The position keeps the order, and the chain gets a reference.
        link.store(Arc::into_raw(new.clone()).cast_mut(), Release);
        self.note_occupancy(bucket);
        new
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
        let mut cursor = Cursor::default();
        iter::from_fn(move || self.advance(&mut cursor))
    }

    /// The entry after `cursor`, in the order of [`Self::iter`].
    pub fn advance(&self, cursor: &mut Cursor) -> Option<Arc<Entry<T>>> {
        loop {
            if cursor.last_task == 0 {
                cursor.bucket = self.occupied_from(cursor.bucket)?;
            }
            let _rcu = rcu::read_lock();
            // SAFETY: RCU is held until the borrow has become a reference of its own.
            let mut entries = unsafe { chain(&self.buckets[cursor.bucket]) };
            if let Some(entry) = entries.find(|entry| entry.task.as_ptr().addr() > cursor.last_task)
            {
                cursor.last_task = entry.task.as_ptr().addr();
                return Some(entry.into());
            }
            (cursor.bucket, cursor.last_task) = (cursor.bucket + 1, 0);
        }
    }

    fn occupied_from(&self, bucket: usize) -> Option<usize> {
        let mut wanted = u64::MAX << (bucket % BUCKETS_PER_STRIPE);
        let stripes = self.stripes.iter().enumerate();
        for (number, stripe) in stripes.skip(bucket / BUCKETS_PER_STRIPE) {
            let occupied = stripe.occupied.read_once() & wanted;
            if occupied != 0 {
                return Some(number * BUCKETS_PER_STRIPE + occupied.trailing_zeros() as usize);
            }
            wanted = u64::MAX;
        }
        None
    }

    /// Puts `entry` on `queue`, unless it is there. This works in any context.
    pub fn enqueue(&self, queue: usize, entry: ArcBorrow<'_, Entry<T>>) {
        if queue >= QUEUES || entry.is_queued[queue].xchg(true, Full) {
            return;
        }
        let list = &self.queues[bucket_of(&entry.task) % QUEUE_SHARDS].0[queue];
        // INVARIANT: We set `is_queued`, so the entry is on no list, and this one gets a reference.
        let owned = Arc::into_raw(Arc::from(entry)).cast_mut();
        let mut head = list.load(Relaxed);
        loop {
            entry.next_queued[queue].store(head, Relaxed);
            match list.cmpxchg(head, owned, Full) {
                Ok(_) => return,
                Err(current) => head = current,
            }
        }
    }

    /// Visits the entries that are on `queue` by now, in any order. They may have left the map.
    pub fn drain(&self, queue: usize, mut visit: impl FnMut(Arc<Entry<T>>)) {
        if queue >= QUEUES {
            return;
        }
        // All at once, so that an entry which `visit` queues again is left for the next time.
        let lists = self
            .queues
            .each_ref()
            .map(|shard| shard.0[queue].xchg(ptr::null_mut(), Full));
        for mut next in lists {
            while !next.is_null() {
                // SAFETY: The exchange made the list and its references ours.
                let entry = unsafe { Arc::from_raw(next) };
                next = entry.next_queued[queue].load(Relaxed);
                // Fully ordered: `visit` sees what led to any `enqueue` that this absorbs.
                entry.is_queued[queue].xchg(false, Full);
                visit(entry);
            }
        }
    }
}

impl<T: Send + Sync + 'static> Drop for TaskMap<T> {
    fn drop(&mut self) {
        (0..QUEUES).for_each(|queue| self.drain(queue, drop));
        self.iter().for_each(|entry| self.remove(&entry));
        // The callbacks are code of the calling module.
        compat::rcu_barrier();
    }
}
