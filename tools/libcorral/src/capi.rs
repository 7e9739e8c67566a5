// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of `include/corral.h`, which documents them.
//!
//! A `struct corral *` is an `Option<&Page>`: null is what a program has without the module.

use crate::{Answer, Beacon, Deadline, Device, Page, Reuse, Slot};
use corral_uapi as uapi;
use std::{
    ffi::{c_int, c_uint},
    io,
    os::fd::{AsFd, AsRawFd},
    time::Duration,
};

/// Reports a missing device node as `ENODEV`, since it means that the module is not loaded.
fn errno(error: &io::Error) -> c_int {
    match error.raw_os_error() {
        Some(libc::ENOENT) => libc::ENODEV,
        code => code.unwrap_or(libc::EIO),
    }
}

fn status(result: io::Result<c_int>) -> c_int {
    result.unwrap_or_else(|error| -errno(&error))
}

fn with_page(page: Option<&Page>, call: impl FnOnce(&Page) -> io::Result<c_int>) -> c_int {
    page.map_or(-libc::ENODEV, |page| status(call(page)))
}

fn slot(page: Option<&Page>, index: c_int) -> Option<Slot<'_>> {
    page?.slot(index.try_into().ok()?)
}

#[no_mangle]
extern "C" fn corral_open(threads: c_uint) -> Option<Box<Page>> {
    Page::open(threads)
        // SAFETY: The C library gives each thread a writable `errno`.
        .map_err(|error| unsafe { *libc::__errno_location() = errno(&error) })
        .map(Box::new)
        .ok()
}

#[no_mangle]
extern "C" fn corral_close(page: Option<Box<Page>>) {
    drop(page);
}

#[no_mangle]
extern "C" fn corral_attach() -> c_int {
    status(Device::open().and_then(|device| device.attach().map(|()| 0)))
}

/// # Safety
///
/// `words` must be valid for writes of `count` words.
#[no_mangle]
unsafe extern "C" fn corral_own_affinity(tid: c_int, words: *mut u64, count: usize) -> c_int {
    let cpus = match Device::open().and_then(|device| device.own_affinity(tid as u32)) {
        Ok(cpus) => cpus,
        Err(error) => return -errno(&error),
    };
    if cpus.words().iter().skip(count).any(|&word| word != 0) {
        return -libc::ERANGE;
    }
    for index in 0..count {
        let word = cpus.words().get(index).copied().unwrap_or(0);
        // SAFETY: The index is below `count`.
        unsafe { words.add(index).write(word) };
    }
    cpus.len() as c_int
}

#[no_mangle]
extern "C" fn corral_thread_target(page: Option<&Page>) -> c_uint {
    page.and_then(Page::thread_target).map_or(0, u32::from)
}

#[no_mangle]
extern "C" fn corral_wait(page: Option<&Page>, timeout_ms: c_int) -> c_int {
    let timeout = timeout_ms.try_into().ok().map(Duration::from_millis);
    with_page(page, |page| page.wait(timeout).map(c_int::from))
}

#[no_mangle]
extern "C" fn corral_fd(page: Option<&Page>) -> c_int {
    with_page(page, |page| Ok(page.device().as_fd().as_raw_fd()))
}

#[no_mangle]
extern "C" fn corral_notify(page: Option<&Page>) -> c_int {
    with_page(page, |page| page.device().notify().map(|()| 0))
}

/// Takes rows of `function(argument) => method of Page;`.
macro_rules! process_hints {
    ($($name:ident($($value:ident: $type:ty)?) => $method:ident;)+) => {$(
        #[no_mangle]
        extern "C" fn $name(page: Option<&Page> $(, $value: $type)?) {
            if let Some(page) = page {
                page.$method($($value)?);
            }
        }
    )+};
}

process_hints! {
    corral_set_malleable(malleable: bool) => set_malleable;
    corral_set_max_threads(threads: c_uint) => set_max_threads;
    corral_set_desire(threads: c_uint) => set_desire;
    corral_set_efficiency(efficiency: f64) => set_efficiency;
    corral_set_efficiency_threads(threads: c_uint) => set_efficiency_threads;
    corral_heartbeat() => heartbeat;
}

#[no_mangle]
extern "C" fn corral_wants_efficiency(page: Option<&Page>) -> bool {
    page.is_some_and(Page::wants_efficiency)
}

#[no_mangle]
extern "C" fn corral_set_deadline(page: Option<&Page>, work_ns: u64, span_ns: u64, period_ns: u64) {
    corral_set_flexible_deadline(page, work_ns, span_ns, period_ns, 0, 0);
}

#[no_mangle]
extern "C" fn corral_deadline_answer(page: Option<&Page>) -> i64 {
    match page.map(Page::deadline_answer) {
        None => (-libc::ENODEV).into(),
        Some(None) => 0,
        Some(Some(Answer::Refused)) => (-libc::EBUSY).into(),
        Some(Some(Answer::Granted(period))) => period.as_nanos().try_into().unwrap_or(i64::MAX),
    }
}

#[no_mangle]
extern "C" fn corral_set_flexible_deadline(
    page: Option<&Page>,
    work_ns: u64,
    span_ns: u64,
    period_ns: u64,
    longest_period_ns: u64,
    elasticity: u16,
) {
    if let Some(page) = page {
        page.set_deadline(Deadline {
            work: Duration::from_nanos(work_ns),
            span: Duration::from_nanos(span_ns),
            period: Duration::from_nanos(period_ns),
            longest_period: Duration::from_nanos(longest_period_ns),
            elasticity,
        });
    }
}

#[no_mangle]
extern "C" fn corral_claim_slot(page: Option<&Page>) -> c_int {
    with_page(page, |page| Ok(page.claim_slot()?.index() as c_int))
}

#[no_mangle]
extern "C" fn corral_core_type(page: Option<&Page>, index: c_int) -> c_uint {
    let core_type = slot(page, index).and_then(|slot| slot.core_type());
    core_type.map_or(uapi::CORRAL_CORE_UNKNOWN, |core_type| core_type as c_uint)
}

/// Takes rows of `function(argument) => method of Slot;`.
macro_rules! thread_hints {
    ($($name:ident($value:ident: $type:ty) => $method:ident;)+) => {$(
        #[no_mangle]
        extern "C" fn $name(page: Option<&Page>, index: c_int, $value: $type) {
            if let Some(slot) = slot(page, index) {
                slot.$method($value);
            }
        }
    )+};
}

thread_hints! {
    corral_set_big_core_priority(priority: u8) => set_big_core_priority;
    corral_set_cache_ways_limit(ways: c_uint) => set_cache_ways_limit;
    corral_set_bandwidth_limit(mbps: c_uint) => set_bandwidth_limit_mbps;
    corral_set_limit_group(group: c_uint) => set_limit_group;
}

#[no_mangle]
extern "C" fn corral_set_beacon(
    page: Option<&Page>,
    index: c_int,
    phase: c_uint,
    footprint_bytes: u64,
    duration_ns: u64,
) {
    if let Some(slot) = slot(page, index) {
        slot.set_beacon(beacon(phase, footprint_bytes, duration_ns));
    }
}

fn beacon(phase: c_uint, footprint_bytes: u64, duration_ns: u64) -> Option<Beacon> {
    let reuse = match phase {
        uapi::CORRAL_BEACON_REUSE => Reuse::Reuse,
        uapi::CORRAL_BEACON_STREAM => Reuse::Stream,
        _ => return None,
    };
    Some(Beacon {
        reuse,
        footprint_bytes,
        duration: Duration::from_nanos(duration_ns),
    })
}

#[no_mangle]
extern "C" fn corral_beacon_begin(
    phase: c_uint,
    footprint_bytes: u64,
    duration_ns: u64,
    is_expected: bool,
) -> c_int {
    let begun = beacon(phase, footprint_bytes, duration_ns)
        .map(|beacon| crate::announce::begin(beacon, is_expected));
    begun.map_or(-libc::EINVAL, |()| 0)
}

#[no_mangle]
extern "C" fn corral_beacon_end() {
    crate::announce::end();
}
