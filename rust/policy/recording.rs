// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The format of recordings, which `Documentation/reference/formats.rst` specifies.
//!
//! The kernel writes [`Entry`]s, which borrow what a plugin saw. User space reads them back as
//! [`Owned`] records. Both follow the one list of fields in `layout.rs`.

#[cfg(not(MODULE))]
mod check;
#[cfg(not(MODULE))]
mod decode;
mod encode;
pub mod frame;
mod layout;

#[cfg(not(MODULE))]
pub use decode::{Damage, Decoder};

use crate::{Counting, Event, Plan, Subscriptions, View};

/// The version that this release writes. It reads all up to this one.
pub const VERSION: u32 = 8;

/// One step in the life of a plugin.
///
/// A *run* is one instance of a policy, from [`Record::Start`] to [`Record::Stop`] or
/// [`Record::Gap`]. The records of runs that overlap in time are interleaved.
#[derive(Debug)]
pub enum Record<Text, V, Events, P> {
    /// A new instance has accepted `view` in [`crate::Policy::start`].
    Start {
        /// The plugin's name.
        plugin: Text,
        /// What it asked to hear of.
        subscriptions: Subscriptions,
        /// What it asked to have counted.
        counting: Counting,
        /// How many decisions the plugin has made unrecorded, in the gap before this run.
        missed: u64,
        /// What it saw.
        view: V,
    },
    /// A parameter has a value from now on.
    Setting {
        /// Its file name.
        name: Text,
        /// As sysfs shows it.
        value: Text,
    },
    /// The arguments of [`crate::Policy::on_file`].
    File {
        /// Its file name.
        name: Text,
        /// `None` if it was emptied.
        text: Option<Text>,
    },
    /// The input of a decision, written before the plugin gets it.
    Question {
        /// The argument of [`crate::Policy::on_events_dropped`], or 0.
        dropped: u64,
        /// Those for [`crate::Policy::on_event`].
        events: Events,
        /// That for [`crate::Policy::decide`].
        view: V,
    },
    /// What came of the last question.
    Answer {
        /// The wall time that the plugin took.
        duration_ns: u64,
        /// Its plan or its error.
        outcome: Outcome<Text, P>,
    },
    /// The plugin goes on, but unrecorded until its next start.
    Gap {
        /// The plugin's name, since it may have had no start.
        plugin: Text,
        /// For people.
        reason: Text,
    },
    /// The plugin was switched off, unloaded or ejected.
    Stop {
        /// For people.
        reason: Text,
    },
    /// The recording was closed in good order. It belongs to no run.
    End,
}

/// How a decision ended.
#[derive(Debug, PartialEq)]
pub enum Outcome<Text, P> {
    /// With a plan that passed [`Plan::check`].
    Planned(P),
    /// With the error that has this text.
    Failed(Text),
    /// With a failed allocation, which a replay cannot reproduce. A gap follows.
    OutOfMemory,
}

/// A record to be written.
pub type Entry<'a> = Record<&'a str, &'a View, &'a [Event], &'a Plan>;

/// A record that has been read.
#[cfg(not(MODULE))]
pub type Owned = Record<alloc::string::String, View, crate::List<Event>, Plan>;
