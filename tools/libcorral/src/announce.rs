// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Beacons that wait for their turn. The process opens a page for them at the first.

use crate::{mapping, sys::preserve_errno, Beacon, Guarded, Page, Retry, Slot};
use corral_uapi as uapi;
use std::{
    cell::Cell,
    io,
    marker::PhantomData,
    ptr,
    sync::atomic::{AtomicPtr, Ordering::Acquire},
};

/// The slots of the process's pages. The second is opened only once the first is full, since its 64 KiB
/// would show in a small job. Further threads run without announcing their phases.
const SLOTS: [u32; 2] = [60, 1020];

thread_local! {
    static SLOT: Cell<Option<(&'static Guarded<Page>, Slot<'static>)>> = const { Cell::new(None) };
    /// How deeply the thread's beacons are nested. Only the outermost is announced.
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

fn is_usable(page: &Guarded<Page>) -> bool {
    page.get().is_some_and(|page| !page.is_inherited())
}

/// One of the process's pages. It is mapped anew after `fork`, or if the program has closed its descriptor.
fn page(index: usize) -> Option<&'static Guarded<Page>> {
    static PAGES: [AtomicPtr<Guarded<Page>>; SLOTS.len()] =
        [const { AtomicPtr::new(ptr::null_mut()) }; SLOTS.len()];
    static OPENING: [Retry; SLOTS.len()] = [const { Retry::new() }; SLOTS.len()];
    let place = &PAGES[index];
    let current = place.load(Acquire);
    // SAFETY: A page that was ever published is never freed.
    match unsafe { current.as_ref() } {
        Some(page) if is_usable(page) => return Some(page),
        // The kernel limits the pages of a process, so release the one that is lost.
        Some(lost) => lost.unchecked().mapping.unshare(),
        None => {}
    }
    OPENING[index].run(|| mapping::publish(place, current, Page::open_guarded(SLOTS[index])?))?;
    // SAFETY: As above.
    unsafe { place.load(Acquire).as_ref() }
}

fn claim() -> Option<(&'static Guarded<Page>, Slot<'static>)> {
    for index in 0..SLOTS.len() {
        let page = page(index)?;
        match page.get()?.claim_slot() {
            Err(error) if error.kind() == io::ErrorKind::StorageFull => {}
            claimed => return Some((page, claimed.ok()?)),
        }
    }
    None
}

pub(crate) fn begin(beacon: Beacon, is_expected: bool) {
    if DEPTH.replace(DEPTH.get().saturating_add(1)) > 0 {
        return;
    }
    preserve_errno(|| {
        let claimed = SLOT.get().filter(|&(page, _)| is_usable(page));
        let (page, slot) = claimed.or_else(claim)?;
        SLOT.set(Some((page, slot)));
        SERIAL.set(SERIAL.get().wrapping_add(1));
        let flags = u32::from(is_expected) * uapi::CORRAL_BEACON_EXPECTED;
        slot.set_beacon_state(SERIAL.get(), flags | uapi::CORRAL_BEACON_WAITS);
        slot.set_beacon(Some(beacon));
        let is_interrupted = |error: io::Error| error.kind() == io::ErrorKind::Interrupted;
        let wait = |page: &Page| page.device().await_admission();
        while wait(page.get()?).is_err_and(is_interrupted) {}
        slot.set_beacon_state(SERIAL.get(), flags);
        Some(())
    });
}

pub(crate) fn end() {
    if DEPTH.replace(DEPTH.get().saturating_sub(1)) != 1 {
        return;
    }
    if let Some((page, slot)) = SLOT
        .get()
        .filter(|(page, _)| !page.unchecked().is_inherited())
    {
        slot.set_beacon(None);
        // If that fails, the plugin finds out at its next period.
        preserve_errno(|| page.get()?.device().notify().ok());
    }
}
