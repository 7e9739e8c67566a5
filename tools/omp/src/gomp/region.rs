// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Parallel regions. Wrapping their body gives a team shared state without knowing libgomp's.

use super::{context::Context, dealer::Dealer, member::Member, runtime::Runtime, shape::Shape};
use crate::{
    aid,
    parking::{Seat, Team},
    process::Process,
    slot::OwnSlot,
};
use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    ptr,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

/// The function that the compiler made of a region.
pub(super) type Body = unsafe extern "C" fn(*mut c_void);

/// What the program asked for.
pub(super) struct Request {
    pub(super) body: Body,
    pub(super) data: *mut c_void,
    /// The loop of a combined construct, which the body enters with no `*_start` call.
    pub(super) combined: Option<Shape>,
    /// The first word of `data`, where `GOMP_parallel_reductions` looks for its table.
    pub(super) reductions: *mut c_void,
}

/// One run of a region. libgomp gets it in place of the program's data.
#[repr(C)]
struct Region {
    reductions: *mut c_void,
    body: Body,
    data: *mut c_void,
    runtime: &'static Runtime,
    process: Option<&'static Process>,
    combined: Option<Shape>,
    team: Team,
    aid_team: aid::Team,
    /// The master is in an outer team, and whether it counts as running there.
    outer: Option<bool>,
    /// What the team added to the threads of the process.
    added_threads: AtomicU32,
}

impl Region {
    fn new(request: Request) -> Self {
        let runtime = Runtime::of(request.body as usize);
        let process = Process::get().filter(|_| runtime.is_gnu);
        let outer = (Context::current().member()).map(|outer| outer.seat.is_counted());
        if let Some(process) = process.filter(|_| outer.is_none() && runtime.level() == 0) {
            OwnSlot::get(&process.gate.host).favour();
        }
        Self {
            reductions: request.reductions,
            body: request.body,
            data: request.data,
            runtime,
            process,
            combined: request.combined,
            team: Team::default(),
            aid_team: aid::Team::default(),
            outer,
            added_threads: AtomicU32::new(0),
        }
    }

    fn as_data(&self) -> *mut c_void {
        ptr::from_ref(self).cast_mut().cast()
    }

    fn join(&self) -> Option<Member<'_>> {
        let process = self.process?;
        let team_size = self.runtime.team_size();
        if team_size == 1 {
            return None;
        }
        let is_master = self.runtime.is_master();
        if is_master {
            let added = team_size - u32::from(self.outer.is_some());
            self.added_threads.store(added, Relaxed);
            process.add_threads(added);
        }
        let covered = is_master && self.outer == Some(true);
        let member = Member {
            seat: Seat::new(&process.gate, &self.team, covered),
            dealer: (process.aid.as_ref())
                .map(|aid| Dealer::new(aid, &process.gate.host, &self.aid_team, team_size)),
            process,
            runtime: self.runtime,
            code: self.body as usize,
            team_size,
            level: self.runtime.level(),
        };
        // This must not wait yet: the body may have a barrier before it asks for a chunk.
        if let Some(shape) = &self.combined {
            member.begin(shape);
        }
        Some(member)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Some(process) = self.process {
            process.remove_threads(*self.added_threads.get_mut());
        }
    }
}

/// What each thread of the team runs.
///
/// # Safety
///
/// `region` must point to a `Region` whose body may be called with its data.
unsafe extern "C" fn wrapper(region: *mut c_void) {
    // SAFETY: The master keeps the region until all threads have returned from here.
    let region = unsafe { &*region.cast::<Region>() };
    let member = region.join();
    // SAFETY: `member` stays in place until the context is restored below.
    let outer = unsafe { Context::enter(region.runtime, member.as_ref()) };
    // SAFETY: This is the call that the program asked libgomp to make.
    unsafe { (region.body)(region.data) };
    outer.restore();
}

/// Runs a region through `real`, which must have the whole team call the body and wait for it.
pub(super) fn run<T>(request: Request, real: impl FnOnce(&Runtime, Body, *mut c_void) -> T) -> T {
    let region = Region::new(request);
    // Some builds of libgomp call their own entry points, which must come back to the same copy.
    // SAFETY: There is no member, and the context is restored below.
    let outer = unsafe { Context::enter(region.runtime, None) };
    let result = real(region.runtime, wrapper, region.as_data());
    outer.restore();
    result
}

/// A region in the form of GCC before 4.9, whose master calls the body itself.
struct Split {
    region: *mut Region,
    /// Borrows `region`.
    member: Option<Member<'static>>,
    level: c_int,
    outer: Context,
    enclosing: *mut Split,
}

thread_local! {
    /// Null, or the innermost split region that this thread has started.
    static SPLIT: Cell<*mut Split> = const { Cell::new(ptr::null_mut()) };
}

/// Starts a split region through `real`.
pub(super) fn start(request: Request, real: impl FnOnce(&Runtime, Body, *mut c_void)) {
    let owned = Box::into_raw(Box::new(Region::new(request)));
    // SAFETY: `end` frees the region only after its team has ended.
    let region: &'static Region = unsafe { &*owned };
    real(region.runtime, wrapper, region.as_data());
    let split = Box::into_raw(Box::new(Split {
        region: owned,
        member: region.join(),
        level: region.runtime.level(),
        outer: Context::current(),
        enclosing: SPLIT.get(),
    }));
    SPLIT.set(split);
    // SAFETY: The member stays in its box until `end` has restored `outer`.
    unsafe { Context::enter(region.runtime, (*split).member.as_ref()) };
}

/// Ends a region through `real`. libgomp may also come here at the end of a region of [`run`].
pub(super) fn end(real: impl FnOnce(&Runtime)) {
    let runtime = Context::current().runtime();
    // SAFETY: `SPLIT` is null or a live box of this thread, which in turn owns its region.
    let is_split = unsafe { SPLIT.get().as_ref() }.is_some_and(|split| unsafe {
        ptr::eq((*split.region).runtime, runtime) && split.level == runtime.level()
    });
    if !is_split {
        return real(runtime);
    }
    // SAFETY: There is no member, and `outer` is restored below.
    unsafe { Context::enter(runtime, None) };
    // SAFETY: `start` made the box, and the context no longer points into it.
    let mut split = unsafe { Box::from_raw(SPLIT.get()) };
    SPLIT.set(split.enclosing);
    split.member = None;
    real(runtime);
    split.outer.restore();
    // SAFETY: `start` made the box, and the team that used it has ended.
    drop(unsafe { Box::from_raw(split.region) });
}
