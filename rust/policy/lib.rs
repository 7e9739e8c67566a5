// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The plugin API: a [`Policy`], and the [`View`] and [`Plan`] that it works on.
//!
//! A [`Policy`] is a function from what the machine did to what it should do next. This crate is
//! built into `corral.ko` and by Cargo, so the same code runs in the kernel and in user space.
//! What several policies share is in the crate `corral_algorithms`.
//!
//! # Examples
//!
//! This policy lowers the priority of each application that has too many runnable threads. In a
//! plugin the first line is `use corral::prelude::*`, and `plugin!` declares the module.
//!
//! ```
//! use corral_policy::prelude::*;
//!
//! parameters! {
//!     struct Settings {
//!         /// The most runnable threads that an application may have at its own priority.
//!         max_threads: u32 = 2, number(0, 1024);
//!     }
//! }
//!
//! #[derive(Default)]
//! struct Demote {
//!     demoted: u64,
//! }
//!
//! impl Policy for Demote {
//!     type Parameters = Settings;
//!
//!     const STATISTICS: &'static [Statistic<Self>] = &[("demoted", |policy| policy.demoted)];
//!
//!     fn decide(
//!         &mut self,
//!         view: &View,
//!         settings: &Settings,
//!         plan: &mut Plan,
//!         budget: &mut Budget,
//!     ) -> Result {
//!         for app in view.awake_applications() {
//!             budget.spend(app.awake_threads().len())?;
//!             if app.runnable() > settings.max_threads {
//!                 plan.set_priority(app.id, SchedAttr::nice(10))?;
//!             }
//!         }
//!         self.demoted = plan.priorities().len() as u64;
//!         Ok(())
//!     }
//! }
//!
//! // A test of a policy needs no kernel: it makes a view, and looks at the plan.
//! let thread = Thread { runnable: true, ..Thread::default() };
//! let app = Application { threads: List::collect([thread; 3])?, ..Application::default() };
//! let id = app.id;
//! let view = View { applications: List::collect([app])?, ..View::default() };
//!
//! let mut plan = Plan::default();
//! Demote::default().decide(&view, &Settings::default(), &mut plan, &mut Budget::default())?;
//! plan.check(&view, Demote::OWNS)?;
//! assert_eq!(plan.priority(id, thread.id).nice, Some(10));
//! # Ok::<(), Error>(())
//! ```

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

mod activity;
mod budget;
mod cache;
mod cpus;
mod error;
mod event;
mod facility;
mod fixed;
mod hints;
mod list;
mod memory;
mod name;
pub mod parameters;
mod plan;
mod policy;
mod priority;
mod profile;
pub mod recording;
mod sample;
mod siblings;
mod survey;
mod table;
pub mod topology;
mod usage;
mod view;

pub use activity::Activity;
pub use budget::{if_affordable, Budget};
pub use cache::{Allotment, Cache, CacheId, ThreadLimits, WayMask};
pub use cpus::{even_share, Cpu, CpuListError, CpuSet};
pub use error::{Error, Result};
pub use event::{Event, EventKind, Subscriptions};
pub use facility::Facilities;
pub use fixed::Fixed;
pub use hints::{Beacon, Deadline, ProcessHints, ThreadHints};
pub use list::List;
pub use memory::Memory;
pub use name::Name;
pub use plan::{Alarm, Answer, Grant, Lenders, Plan, Sensors};
pub use policy::{Flaw, Policy, Report, Resources, Statistic, TextFile};
pub use priority::{Cgroup, CgroupId, Priority, SchedAttr, SchedClass};
pub use profile::{Curve, Point, Profile};
pub use sample::{Counting, Length, PerfEvent, Sample, Window};
pub use siblings::Siblings;
pub use survey::{Assessment, Finding, Label, Survey};
pub use table::{find, PerApplication, PerCache, PerGroup, PerThread, Table};
pub use topology::{CoreType, Group, GroupId, Node};
pub use usage::Usage;
pub use view::{
    Application, ApplicationId, ClassScores, Role, Thread, ThreadId, UnmanagedLoad, View,
};

/// All that a policy usually needs.
pub mod prelude {
    pub use crate::{
        even_share, parameters, Alarm, Allotment, Application, Assessment, Budget, Cache, Counting,
        Cpu, CpuSet, Error, Event, EventKind, Facilities, Fixed, Group, Lenders, Length, List,
        Name, PerApplication, PerCache, PerGroup, PerThread, PerfEvent, Plan, Policy, Report,
        Resources, Result, Role, Sample, SchedAttr, SchedClass, Statistic, Subscriptions, TextFile,
        Thread, View, WayMask, Window,
    };
}
