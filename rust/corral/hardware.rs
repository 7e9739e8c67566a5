// SPDX-License-Identifier: GPL-2.0

//! The drivers for core types, counters, Thread Director, and cache and bandwidth control.
//!
//! They reach the processor only through [`Processor`] and perf. So a module that models a
//! processor can stand in for it, and the drivers that run over that are those that run on silicon.

mod capabilities;
mod chip;
mod cores;
mod director;
mod feedback;
mod leaves;
pub(crate) mod meter;
pub(crate) mod ports;
mod processor;
mod registers;

pub use capabilities::{Allocation, CacheEvents, Capabilities, Monitoring, Throttling};
pub(crate) use chip::{cpu_ids, Chip};
pub use cores::{Core, Design, Kinds, StallEvents, Traits};
pub use feedback::TableLayout;
pub(crate) use feedback::MOST_THREAD_CLASSES;
pub(crate) use processor::Native;
pub use processor::{Processor, StandIn};
pub(crate) use registers::{Class, Registers};
