// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Work-sharing loops: `*_start` hands out a thread's first chunk, and `*_next` the others.

use super::{context::Context, region::Member, runtime::Runtime};
use crate::process::Process;
use std::ffi::c_long;

/// libgomp's numbers for schedules. Those from 1 up are also the standard's.
pub(super) const RUNTIME: c_long = 0;
pub(super) const STATIC: c_long = 1;
pub(super) const DYNAMIC: c_long = 2;
pub(super) const GUIDED: c_long = 3;
/// As an argument this is `nonmonotonic: runtime`. As the run-time setting it is static.
const AUTO: c_long = 4;
const MONOTONIC: c_long = 0x8000_0000;

/// What a loop's entry point says about it.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    schedule: c_long,
    /// The distance between the bounds, or 0 if they are not passed directly.
    pub(super) range: u64,
    pub(super) ordered: bool,
}

impl Shape {
    pub(super) fn new(schedule: c_long, range: u64) -> Self {
        Self {
            schedule,
            range,
            ordered: false,
        }
    }

    pub(super) fn ordered(schedule: c_long, range: u64) -> Self {
        Self {
            ordered: true,
            ..Self::new(schedule, range)
        }
    }

    /// A static schedule gives each thread iterations that no other can run.
    pub(super) fn can_adapt(&self, runtime: &Runtime) -> bool {
        let schedule = match self.schedule & !MONOTONIC {
            RUNTIME | AUTO => c_long::from(runtime.schedule()) & !MONOTONIC,
            schedule => schedule,
        };
        matches!(schedule, DYNAMIC | GUIDED)
    }
}

#[inline]
pub(super) fn start(shape: Shape, real: impl FnOnce(&Runtime) -> bool) -> bool {
    match Context::current().member() {
        Some(member) if member.is_innermost() => member.begin(shape),
        Some(_) => {}
        // The page tells `corralctl status` that there is a runtime, even with no team.
        None => _ = Process::get(),
    }
    next(real)
}

#[inline]
pub(super) fn next(real: impl FnOnce(&Runtime) -> bool) -> bool {
    let context = Context::current();
    let Some(member) = context.member() else {
        return real(context.runtime());
    };
    if !member.seat.may_go_on() {
        await_turn(member);
    }
    let more = real(context.runtime());
    if !more {
        finish(member);
    }
    more
}

/// A thread that cancels a loop comes here without having seen it run out.
pub(super) fn end<T>(real: impl FnOnce(&Runtime) -> T) -> T {
    let context = Context::current();
    if let Some(member) = context.member() {
        finish(member);
    }
    real(context.runtime())
}

#[inline(never)]
fn await_turn(member: &Member<'_>) {
    if member.is_innermost() {
        member.seat.await_turn();
    }
}

#[inline(never)]
fn finish(member: &Member<'_>) {
    if member.is_innermost() {
        member.seat.finish();
    }
}
