// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions that code from `corral-cc` calls around a loop nest.
//!
//! The compiler leaves a constant [`Site`] for each nest, and works out its *values* each time the
//! nest is about to run. `tools/commands/cc/Emit.cpp` writes both. Compiled programs keep calling
//! these functions, so a change of layout must keep the meaning of their sites.

mod domain;
mod footprint;
mod knee;
mod lattice;
mod log;
mod space;
mod working_set;

pub use knee::Knee;

use crate::{announce, sys, Beacon, Reuse};
use space::{Access, Affine, Loop, Nest};
use std::{
    cell::Cell,
    mem::MaybeUninit,
    slice,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

/// The paper's thresholds. A smaller nest fits in a core's cache, or ends before a decision pays.
const MIN_BYTES: f64 = 32_768.0;
const MIN_NS: f64 = 10e6;

const REUSES: u16 = 1;
const IS_EXPECTED: u16 = 2;
const IS_TRAINING: u16 = 4;

#[repr(C)]
struct Site {
    id: u64,
    shape: u64,
    function: *const std::ffi::c_char,
    flags: u16,
    knee_count: u16,
    loop_count: u16,
    access_count: u16,
    fixed_ns: f64,
    /// Each loop comes after its parent. The knees follow the last loop.
    loops: *const LoopSite,
    accesses: *const AccessSite,
}

#[repr(C)]
struct LoopSite {
    iteration_ns: f64,
    /// In a training build, if the trip count is unknown: its entries and its iterations so far.
    counters: *const [AtomicU64; 2],
    /// The index of the enclosing loop. The root is its own parent.
    parent: u32,
    depth: u32,
}

#[repr(C)]
struct AccessSite {
    within: u32,
    bytes: u32,
}

/// On the stack of the nest's function. The values follow it: for each loop its trip count, and for
/// each access its address, as a constant and a coefficient for each enclosing loop.
#[derive(Default)]
#[repr(C)]
struct Frame {
    /// 0 unless the run is to be logged.
    began_ns: u64,
    footprint_bytes: u64,
    predicted_ns: u64,
}

thread_local! {
    /// The address of the frame whose beacon the thread is in, or 0.
    static ANNOUNCED: Cell<usize> = const { Cell::new(0) };
}

impl Site {
    fn loops(&self) -> &[LoopSite] {
        // SAFETY: The compiler has emitted an array of this length.
        unsafe { slice::from_raw_parts(self.loops, self.loop_count.into()) }
    }

    fn knees(&self) -> &[Knee] {
        let first = self.loops.wrapping_add(self.loop_count.into());
        // SAFETY: The compiler has emitted this many knees after the loops, with the same alignment.
        unsafe { slice::from_raw_parts(first.cast(), self.knee_count.into()) }
    }

    /// # Safety
    ///
    /// `frame` must be followed by the values of this site.
    unsafe fn read<R>(
        &self,
        frame: *mut Frame,
        work: impl FnOnce(&mut [Loop], &mut [Access]) -> R,
    ) -> R {
        let mut next = frame.wrapping_add(1).cast::<i64>();
        let mut affine = |variables: u32| {
            // SAFETY: The caller guarantees that the site's values follow the frame.
            let values = unsafe { slice::from_raw_parts(next, variables as usize + 1) };
            next = next.wrapping_add(values.len());
            Affine::new(values)
        };
        // Not on the heap: the nest may be part of an allocator, or of a signal handler.
        let mut loops = [MaybeUninit::uninit(); space::MAX_LOOPS];
        let parsed = self.loops().iter().map(|site| Loop {
            parent: site.parent as usize,
            depth: site.depth as usize,
            trips: affine(site.depth),
        });
        let loops = fill(&mut loops, parsed);
        // SAFETY: The compiler has emitted an array of this length.
        let sites = unsafe { slice::from_raw_parts(self.accesses, self.access_count.into()) };
        let mut accesses = [MaybeUninit::uninit(); space::MAX_ACCESSES];
        let parsed = sites.iter().map(|site| Access {
            within: site.within as usize,
            bytes: site.bytes.into(),
            address: affine(self.loops()[site.within as usize].depth + 1),
        });
        work(loops, fill(&mut accesses, parsed))
    }

    /// The nest's time and its footprint. That is left at 0 if the nest is brief at any footprint.
    fn forecast(&self, nest: &Nest<'_>) -> (f64, f64) {
        let (mut cached_ns, mut all_iterations) = (self.fixed_ns, 0.0);
        for (index, site) in self.loops().iter().enumerate() {
            let iterations = nest.iterations(index);
            cached_ns += site.iteration_ns * iterations;
            all_iterations += iterations;
        }
        let ns_at = |bytes| {
            let extras = self.knees().iter().map(|knee| knee.extra_ns_at(bytes));
            cached_ns + all_iterations * extras.sum::<f64>()
        };
        // A training run's footprint is worked out for the log, when its trip counts are known.
        if self.flags & IS_TRAINING != 0 || ns_at(f64::INFINITY) < MIN_NS {
            return (cached_ns, 0.0);
        }
        let bytes = footprint::bytes(nest);
        (ns_at(bytes), bytes)
    }
}

/// Collects `items` into `buffer`, as far as they fit.
fn fill<T>(buffer: &mut [MaybeUninit<T>], items: impl Iterator<Item = T>) -> &mut [T] {
    let pairs = buffer.iter_mut().zip(items);
    let count = pairs.map(|(place, item)| _ = place.write(item)).count();
    // SAFETY: The first `count` elements have just been written.
    unsafe { slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), count) }
}

/// # Safety
///
/// `site` and `frame` must be the compiler's, and the frame must live until [`corral_nest_end`].
#[no_mangle]
unsafe extern "C" fn corral_nest_begin(site: &Site, frame: *mut Frame) {
    let mut state = Frame::default();
    let is_training = site.flags & IS_TRAINING != 0;
    // A frame that is no longer above this one has been left by `longjmp`.
    if (1..=frame as usize).contains(&ANNOUNCED.get()) {
        ANNOUNCED.set(0);
        announce::end();
    }
    let reuses = site.flags & REUSES != 0;
    // The nest's time, its footprint, and what its beacon states if one fires.
    let forecast = |loops: &mut [Loop], accesses: &mut [Access]| {
        let (ns, bytes) = site.forecast(&Nest { loops, accesses });
        let fires = !is_training && ns >= MIN_NS && bytes >= MIN_BYTES;
        let needed = fires.then(|| match reuses {
            true => working_set::bytes(loops, accesses, bytes),
            false => bytes,
        });
        (ns, bytes, needed)
    };
    if is_training || ANNOUNCED.get() == 0 {
        // SAFETY: The caller guarantees that the site's values follow the frame.
        let (ns, bytes, needed) = unsafe { site.read(frame, forecast) };
        (state.predicted_ns, state.footprint_bytes) = (ns as u64, bytes as u64);
        if let Some(needed) = needed {
            ANNOUNCED.set(frame as usize);
            let beacon = Beacon {
                reuse: if reuses { Reuse::Reuse } else { Reuse::Stream },
                footprint_bytes: needed as u64,
                duration: Duration::from_nanos(state.predicted_ns),
            };
            announce::begin(beacon, site.flags & IS_EXPECTED != 0);
        }
        if (needed.is_some() || is_training) && log::path().is_some() {
            // SAFETY: The values are there, and the frame's function does not read them again.
            unsafe { save_counters(site, frame) };
            state.began_ns = sys::now_ns();
        }
    }
    // SAFETY: The caller guarantees that the frame is valid.
    unsafe { frame.write(state) };
}

/// Replaces each unknown trip count with the loop's iterations so far.
///
/// # Safety
///
/// `frame` must be followed by the values of `site`.
unsafe fn save_counters(site: &Site, frame: *mut Frame) {
    let mut value = frame.wrapping_add(1).cast::<u64>();
    for loop_site in site.loops() {
        // SAFETY: Counters are static, and the caller guarantees that the value is there.
        unsafe {
            if let Some([_, iterations]) = loop_site.counters.as_ref() {
                value.write(iterations.load(Relaxed));
            }
        }
        value = value.wrapping_add(loop_site.depth as usize + 1);
    }
}

/// # Safety
///
/// `site` and `frame` must be those of a call of [`corral_nest_begin`] on this thread.
#[no_mangle]
unsafe extern "C" fn corral_nest_end(site: &Site, frame: *mut Frame) {
    // SAFETY: `corral_nest_begin` has written the frame.
    let state = unsafe { frame.read() };
    let took_ns = (state.began_ns != 0).then(|| sys::now_ns() - state.began_ns);
    if ANNOUNCED.get() == frame as usize {
        ANNOUNCED.set(0);
        announce::end();
    }
    if let Some(took_ns) = took_ns {
        let write = |loops: &mut [Loop], accesses: &mut [Access]| {
            log::write(site, &state, took_ns, loops, accesses);
        };
        // SAFETY: The values still follow the frame.
        unsafe { site.read(frame, write) };
    }
}
