// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Beacons that wait for their turn. The process has one page for them, opened at the first.

use crate::{unnoticed, Beacon, Page, Slot};
use corral_uapi as uapi;
use std::{
    cell::Cell,
    io,
    marker::PhantomData,
    ptr,
    sync::atomic::{AtomicBool, AtomicPtr, Ordering::*},
};

/// Further threads run unannounced.
const SLOTS: u32 = 1020;

thread_local! {
    static SLOT: Cell<Option<Slot<'static>>> = const { Cell::new(None) };
    /// The beacons that the thread is in. Only the outermost counts.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    static SERIAL: Cell<u32> = const { Cell::new(0) };
}

/// A phase that has been announced. Dropping it is the completion beacon.
#[must_use]
#[derive(Debug)]
pub struct Announcement(PhantomData<*const ()>);

impl Beacon {
    /// Tells the plugin of the phase, and waits until that lets it begin. Without the module, or
    /// within another phase of the thread, it does nothing.
    ///
    /// ```
    /// use corral::{Beacon, Reuse};
    ///
    /// let beacon = Beacon {
    ///     reuse: Reuse::Reuse,
    ///     footprint_bytes: 8 << 20,
    ///     duration: std::time::Duration::from_millis(300),
    /// };
    /// let phase = beacon.announce();
    /// // The loop goes here.
    /// drop(phase);
    /// ```
    pub fn announce(self) -> Announcement {
        begin(self, false);
        Announcement(PhantomData)
    }

    /// The same for figures that are only usual ones, which counters may then correct.
    pub fn announce_expected(self) -> Announcement {
        begin(self, true);
        Announcement(PhantomData)
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        end();
    }
}

/// Not from the heap, since the loop may be part of an allocator.
fn lasting_room() -> Option<*mut Page> {
    let (access, kind) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    );
    // SAFETY: A new anonymous mapping touches no other memory.
    let room = unsafe { libc::mmap(ptr::null_mut(), size_of::<Page>(), access, kind, -1, 0) };
    (room != libc::MAP_FAILED).then_some(room.cast())
}

fn page() -> Option<&'static Page> {
    static PAGE: AtomicPtr<Page> = AtomicPtr::new(ptr::null_mut());
    static IS_ABSENT: AtomicBool = AtomicBool::new(false);
    while !IS_ABSENT.load(Relaxed) {
        let current = PAGE.load(Acquire);
        // SAFETY: A page that was ever stored there is never freed.
        if let Some(page) = unsafe { current.as_ref() }.filter(|it| !it.is_inherited()) {
            return Some(page);
        }
        let opened = Page::open(SLOTS).inspect_err(|_| IS_ABSENT.store(true, Relaxed));
        let (opened, new) = (opened.ok()?, lasting_room()?);
        // SAFETY: The room is new, aligned and large enough.
        unsafe { new.write(opened) };
        if PAGE
            .compare_exchange(current, new, AcqRel, Acquire)
            .is_err()
        {
            // SAFETY: It is the page from above, which nobody else has seen.
            unsafe {
                new.drop_in_place();
                libc::munmap(new.cast(), size_of::<Page>());
            }
        }
    }
    None
}

fn claimed() -> Option<Slot<'static>> {
    SLOT.get().filter(|it| !it.page().is_inherited())
}

pub(crate) fn begin(beacon: Beacon, is_expected: bool) {
    if DEPTH.replace(DEPTH.get().saturating_add(1)) > 0 {
        return;
    }
    unnoticed(|| {
        let slot = claimed().or_else(|| page()?.claim_slot().ok())?;
        SLOT.set(Some(slot));
        SERIAL.set(SERIAL.get().wrapping_add(1));
        let flags = u32::from(is_expected) * uapi::CORRAL_BEACON_EXPECTED;
        slot.set_beacon_state(SERIAL.get(), flags | uapi::CORRAL_BEACON_WAITS);
        slot.set_beacon(Some(beacon));
        let is_interrupted = |error: io::Error| error.kind() == io::ErrorKind::Interrupted;
        while slot
            .page()
            .device()
            .await_admission()
            .is_err_and(is_interrupted)
        {}
        slot.set_beacon_state(SERIAL.get(), flags);
        Some(())
    });
}

pub(crate) fn end() {
    if DEPTH.replace(DEPTH.get().saturating_sub(1)) != 1 {
        return;
    }
    if let Some(slot) = claimed() {
        slot.set_beacon(None);
        // If that fails, the plugin finds out at its next period.
        let _ = unnoticed(|| slot.page().device().notify().is_ok());
    }
}
