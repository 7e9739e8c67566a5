// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Corral's algorithms, and the [`View`] and [`Plan`] they work on.
//!
//! A [`Policy`] is a function from what the machine did to what it should do next. This crate is
//! built into `corral.ko` and by Cargo, so the same code runs in the kernel and in user space.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::float_arithmetic,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::todo,
    clippy::unimplemented,
    clippy::unreachable,
    clippy::unwrap_used
)]

#[cfg(not(MODULE))]
extern crate alloc;

pub mod aarr;
mod activity;
pub mod aid;
pub mod allocators;
pub mod beacon;
mod budget;
mod cache;
mod census;
mod class;
mod competitors;
pub mod contention;
mod cpus;
pub mod dc;
pub mod desire;
pub mod dino;
pub mod elastic;
mod error;
mod event;
mod facility;
pub mod fair;
mod fixed;
mod hints;
pub mod hsp;
mod learn;
mod lease;
pub mod lfoc;
mod list;
mod lookahead;
mod name;
pub mod parameters;
mod partition;
mod placement;
mod plan;
mod policy;
mod priority;
mod profile;
pub mod profiler;
pub mod recorder;
pub mod recording;
mod sample;
pub mod scaf;
mod seating;
mod siblings;
mod sites;
pub mod speedup;
mod survey;
mod table;
pub mod topology;
mod view;

pub use activity::Activity;
pub use budget::Budget;
pub use cache::{Allotment, Cache, CacheId, ThreadLimits, WayMask};
pub use class::Class;
pub use cpus::{even_share, Cpu, CpuListError, CpuSet};
pub use error::{Error, Result};
pub use event::{Event, EventKind, Subscriptions};
pub use facility::Facilities;
pub use fixed::Fixed;
pub use hints::{Beacon, Deadline, ProcessHints, ThreadHints};
pub use list::List;
pub use lookahead::lookahead;
pub use name::Name;
pub use partition::{Member, Partition};
pub use plan::{Alarm, Answer, Grant, Plan, Sensors};
pub use policy::{Flaw, Policy, Report, Resources, Statistic, TextFile};
pub use priority::{Cgroup, CgroupId, Priority, SchedAttr, SchedClass};
pub use profile::{Curve, Point, Profile};
pub use sample::{Counting, Length, PerfEvent, Sample, Window};
pub use siblings::Siblings;
pub use survey::{Assessment, Finding, Label, Survey};
pub use table::{PerApplication, PerCache, PerGroup, PerThread, Table};
pub use topology::{CoreType, Group, GroupId, Node};
pub use view::{
    Application, ApplicationId, ClassScores, Role, Thread, ThreadId, UnmanagedLoad, View,
};

/// All that a policy usually needs.
pub mod prelude {
    pub use crate::{
        even_share, parameters, Alarm, Allotment, Application, Assessment, Budget, Cache, Counting,
        Cpu, CpuSet, Error, Event, EventKind, Facilities, Fixed, Group, Length, List,
        PerApplication, PerCache, PerGroup, PerThread, PerfEvent, Plan, Policy, Report, Resources,
        Result, Role, Sample, SchedAttr, SchedClass, Statistic, Subscriptions, TextFile, Thread,
        View, WayMask, Window,
    };
}
