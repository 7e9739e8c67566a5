// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Starts regions through libgomp.

use super::FAMILY;
use crate::openmp::{Binding, Construct, Context, Member, Origin, Region, Runtime};
use std::{
    cell::Cell,
    ffi::{c_int, c_uint, c_void},
    ptr,
};

/// The function that the compiler made of a region.
pub(super) type Body = unsafe extern "C" fn(*mut c_void);

/// libgomp's own entry point for a region, given the body, its data and the size of the team.
pub(super) trait Start<T = ()>: Fn(&Runtime, Body, *mut c_void, c_uint) -> T {}
impl<T, F: Fn(&Runtime, Body, *mut c_void, c_uint) -> T> Start<T> for F {}

/// What the program asked for.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) body: Body,
    pub(super) data: *mut c_void,
    /// 0 without a `num_threads` clause, and 1 if an `if` clause is false.
    pub(super) threads: c_uint,
    pub(super) construct: Construct,
    /// The first word of `data`, where `GOMP_parallel_reductions` looks for its table.
    pub(super) reductions: *mut c_void,
}

/// libgomp gets this in place of the program's data.
#[repr(C)]
struct Call {
    reductions: *mut c_void,
    request: Request,
    region: Region,
}

impl Call {
    fn new(binding: Binding, request: Request) -> Self {
        let threads = Some(request.threads).filter(|&threads| threads != 0);
        Self {
            reductions: request.reductions,
            request,
            region: Region::open(binding, request.body as usize, threads, request.construct),
        }
    }

    fn run<T>(&self, real: impl Start<T>) -> T {
        self.region.run(|size| self.start(size, &real))
    }

    /// Starts a team of `size`, or else of the size that the program asked for.
    fn start<T>(&self, size: Option<u32>, real: &impl Start<T>) -> T {
        let data = ptr::from_ref(self).cast_mut().cast();
        let threads = size.unwrap_or(self.request.threads);
        real(self.region.runtime(), wrapper, data, threads)
    }
}

/// What each thread of the team runs.
///
/// # Safety
///
/// `call` must point to a `Call` whose body may be called with its data.
unsafe extern "C" fn wrapper(call: *mut c_void) {
    // SAFETY: The master keeps the call until all threads have returned from here.
    let call = unsafe { &*call.cast::<Call>() };
    let Request { body, data, .. } = call.request;
    // SAFETY: This is the call that the program asked libgomp to make.
    call.region.work(|| unsafe { body(data) });
}

/// Runs a region through `real`, which must have the whole team call the body and wait for it.
pub(super) fn run<T>(origin: Origin, request: Request, real: impl Start<T>) -> T {
    Call::new(FAMILY.bind(origin), request).run(real)
}

/// As [`run`], but calls the body directly if no library is loaded. A program may look for this
/// entry point through a weak symbol, and find only the preload's.
pub(super) fn run_or_call(origin: Origin, request: Request, real: impl Start) {
    match FAMILY.try_bind(origin) {
        Some(binding) => Call::new(binding, request).run(real),
        // SAFETY: This is the call that the program asked for.
        None => unsafe { (request.body)(request.data) },
    }
}

/// A region in the form of GCC before 4.9, whose master calls the body itself.
struct Split {
    call: *mut Call,
    /// Borrows `call`.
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
pub(super) fn start(origin: Origin, request: Request, real: impl Start) {
    let owned = Box::into_raw(Box::new(Call::new(FAMILY.bind(origin), request)));
    // SAFETY: `end` frees the call only after its team has ended.
    let call: &'static Call = unsafe { &*owned };
    let region = &call.region;
    call.start(region.size(), &real);
    let split = Box::into_raw(Box::new(Split {
        call: owned,
        member: region.join(),
        level: region.runtime().level(),
        outer: Context::current(),
        enclosing: SPLIT.get(),
    }));
    SPLIT.set(split);
    // SAFETY: The member stays in its box until `end` has restored `outer`.
    unsafe { Context::enter(region.binding, (*split).member.as_ref()) };
}

/// Ends a region through `real`. libgomp may also come here at the end of a region of [`run`].
pub(super) fn end(origin: Origin, real: impl FnOnce(&Runtime)) {
    // This can be a tail call, and it ends the innermost region anyway.
    let innermost = Context::current().binding;
    let innermost = innermost.filter(|binding| binding.is_of(&FAMILY));
    let binding = innermost.unwrap_or_else(|| FAMILY.bind(origin));
    let runtime = binding.runtime;
    // SAFETY: `SPLIT` is null or a live box of this thread, which in turn owns its call.
    let is_split = unsafe { SPLIT.get().as_ref() }.is_some_and(|split| unsafe {
        ptr::eq((*split.call).region.runtime(), runtime) && split.level == runtime.level()
    });
    if !is_split {
        return real(runtime);
    }
    // SAFETY: There is no member, and `outer` is restored below.
    unsafe { Context::enter(binding, None) };
    // SAFETY: `start` made the box, and the context no longer points into it.
    let mut split = unsafe { Box::from_raw(SPLIT.get()) };
    SPLIT.set(split.enclosing);
    split.member = None;
    real(runtime);
    split.outer.restore();
    // SAFETY: `start` made the box, and the team that used it has ended.
    drop(unsafe { Box::from_raw(split.call) });
}
