// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Work-sharing loops: `*_start` hands out a thread's first chunk, and `*_next` the others.

use super::{
    context::Context,
    dealer::{Dealer, Reply},
    runtime::Runtime,
    shape::Shape,
};
use crate::process::Process;

#[inline]
pub(super) fn start(shape: Shape, reply: Reply, real: impl FnOnce(&Runtime) -> bool) -> bool {
    match Context::current().member() {
        Some(member) if member.is_innermost() => member.begin(&shape),
        Some(_) => {}
        // The page tells `corralctl status` that there is a runtime, even with no team.
        None => _ = Process::get(),
    }
    ask(|runtime, dealer| {
        let more = real(runtime);
        dealer.map_or(more, |dealer| dealer.deal(&reply))
    })
}

#[inline]
pub(super) fn next(reply: Reply, real: impl FnOnce(&Runtime) -> bool) -> bool {
    ask(|runtime, dealer| dealer.map_or_else(|| real(runtime), |dealer| dealer.deal(&reply)))
}

/// Has `take` get a chunk once it is the thread's turn: from the dealer, if the loop has one.
#[inline]
fn ask(take: impl FnOnce(&Runtime, Option<&Dealer<'_>>) -> bool) -> bool {
    let context = Context::current();
    let Some(member) = context.member() else {
        return take(context.runtime(), None);
    };
    if !member.seat.may_go_on() {
        member.await_turn();
    }
    let more = take(context.runtime(), member.dealer());
    if !more {
        member.finish();
    }
    more
}

/// A thread that cancels a loop comes here without having seen it run out.
pub(super) fn end<T>(real: impl FnOnce(&Runtime) -> T) -> T {
    let context = Context::current();
    if let Some(member) = context.member() {
        member.finish();
    }
    real(context.runtime())
}
