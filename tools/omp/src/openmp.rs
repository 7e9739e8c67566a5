// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Regions and loops, whichever library runs them.
//!
//! By default, every call reaches the library with its own arguments and returns the library's own
//! result. The only changes are a delay before some requests for a chunk, and a wrapper around
//! each region's body. With AID, the [`dispatcher`] answers those requests.

mod binding;
mod context;
mod dispatcher;
pub(crate) mod loop_spec;
pub(crate) mod loops;
mod member;
mod region;
mod runtime;
mod spinning;

pub(crate) use binding::{Binding, Family, Origin};
pub(crate) use context::Context;
pub(crate) use dispatcher::Reply;
pub(crate) use member::Member;
pub(crate) use region::{Construct, Region};
pub(crate) use runtime::{real, symbols, Runtime};
pub(crate) use spinning::SpinControl;
