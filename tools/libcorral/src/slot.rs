// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One thread's part of the page.

use crate::{nanoseconds, page::slot_offset, Page};
use corral_uapi::{self as uapi, corral_page_slot as Raw};
use std::{marker::PhantomData, mem::offset_of, time::Duration};

/// The kind of core that a thread runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum CoreType {
    /// A fast core.
    Big = uapi::CORRAL_CORE_BIG,
    /// A slow core.
    Small = uapi::CORRAL_CORE_SMALL,
}

/// How a phase treats its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Reuse {
    /// It comes back to the data, so it gains from cache.
    Reuse = uapi::CORRAL_BEACON_REUSE,
    /// It passes over the data once.
    Stream = uapi::CORRAL_BEACON_STREAM,
}

/// A forecast of the phase that a thread is entering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Beacon {
    /// How the phase treats its data.
    pub reuse: Reuse,
    /// How much data it touches.
    pub footprint_bytes: u64,
    /// How long it lasts.
    pub duration: Duration,
}

/// A thread's slot, from [`Page::claim_slot`].
///
/// It cannot leave its thread, because the kernel reuses the slot when that thread exits.
#[derive(Clone, Copy, Debug)]
pub struct Slot<'a> {
    page: &'a Page,
    index: u32,
    not_send: PhantomData<*const ()>,
}

impl<'a> Slot<'a> {
    pub(crate) fn new(page: &'a Page, index: u32) -> Self {
        Self {
            page,
            index,
            not_send: PhantomData,
        }
    }

    /// The slot's position in the page.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// The kind of core that the thread runs on, if the kernel has said.
    pub fn core_type(&self) -> Option<CoreType> {
        match self.page.load(self.offset(offset_of!(Raw, core_type))) {
            uapi::CORRAL_CORE_BIG => Some(CoreType::Big),
            uapi::CORRAL_CORE_SMALL => Some(CoreType::Small),
            _ => None,
        }
    }

    /// Ranks the thread for a big core within its application. Higher goes first.
    pub fn set_big_core_priority(&self, priority: u8) {
        self.store(offset_of!(Raw, big_core_priority), priority.into());
    }

    /// Narrows the thread's share of the cache. Zero lifts the limit.
    pub fn set_cache_ways_limit(&self, ways: u32) {
        self.store(offset_of!(Raw, cache_ways_limit), ways);
    }

    /// Narrows the thread's memory bandwidth. Zero lifts the limit.
    pub fn set_bandwidth_limit_mbps(&self, mbps: u32) {
        self.store(offset_of!(Raw, bandwidth_limit_mbps), mbps);
    }

    /// Threads share their limits only if they also state the same group.
    pub fn set_limit_group(&self, group: u32) {
        self.store(offset_of!(Raw, limit_group), group);
    }

    /// States a phase, or with `None` its end. Unlike [`Beacon::announce`], this does not wait.
    pub fn set_beacon(&self, beacon: Option<Beacon>) {
        if let Some(beacon) = beacon {
            let footprint = self.offset(offset_of!(Raw, beacon_footprint_bytes));
            self.page.store_u64(footprint, beacon.footprint_bytes);
            let duration = self.offset(offset_of!(Raw, beacon_duration_ns));
            self.page.store_u64(duration, nanoseconds(beacon.duration));
        }
        // Last, so that a reader that sees the kind also sees its figures.
        let kind = beacon.map_or(uapi::CORRAL_BEACON_NONE, |beacon| beacon.reuse as u32);
        self.store(offset_of!(Raw, beacon), kind);
    }

    /// Call this before [`Slot::set_beacon`].
    pub(crate) fn set_beacon_state(&self, serial: u32, flags: u32) {
        self.store(offset_of!(Raw, beacon_serial), serial);
        self.store(offset_of!(Raw, beacon_flags), flags);
    }

    fn store(&self, field: usize, value: u32) {
        self.page.store(self.offset(field), value);
    }

    fn offset(&self, field: usize) -> usize {
        slot_offset(self.index) + field
    }
}
