// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The trait that every plugin implements.

use crate::{
    parameters::Parameters, table::find, Application, Assessment, Budget, Counting, Event,
    Facilities, Plan, Result, Subscriptions, View,
};
use core::fmt;

/// What a policy controls. Policies that own different resources run together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resources(u8);

impl Resources {
    /// Affinity and thread targets.
    pub const PLACEMENT: Self = Self(1);
    /// Cache masks and bandwidth caps.
    pub const MEMORY: Self = Self(2);
    /// Placement and memory.
    pub const BOTH: Self = Self(3);

    /// Whether the two have a resource in common.
    pub const fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// A figure that a policy `P` publishes: its name under `stats/`, and how to read it.
pub type Statistic<P> = (&'static str, fn(&P) -> u64);

/// Text that a policy `P` publishes: its name under `stats/`, and how to write it. It is cut
/// after the last whole line that fits in [`TextFile::MOST_BYTES`].
pub type Report<P> = (&'static str, fn(&P, &mut dyn fmt::Write) -> fmt::Result);

/// A setting that is text, such as a name or a model. Writing `none` empties it.
#[derive(Clone, Copy, Debug)]
pub struct TextFile {
    /// Its file name.
    pub name: &'static str,
    /// Runs in a thread of its own, beside the decisions. A flaw refuses the write, and the old
    /// text stays.
    pub check: fn(&str) -> core::result::Result<(), Flaw>,
}

impl TextFile {
    /// The most that one write to sysfs carries.
    pub const MOST_BYTES: usize = 4095;

    /// A setting that is any one line, such as a name.
    pub const fn line(name: &'static str) -> Self {
        let check = |text: &str| {
            let (line, reason) = (2, "it takes only one line");
            let is_one_line = text.trim().lines().count() <= 1;
            is_one_line.then_some(()).ok_or(Flaw { line, reason })
        };
        Self { name, check }
    }
}

/// What is wrong with a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flaw {
    /// Counted from 1.
    pub line: usize,
    /// For `last_error`.
    pub reason: &'static str,
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.reason)
    }
}

/// A scheduling policy.
///
/// All methods run in the plugin's own thread, one at a time and with no lock held. A new value
/// is made at each activation and dropped at its end.
pub trait Policy: Default + Send + 'static {
    /// Its settings: a struct from [`parameters!`](crate::parameters!), or `()`.
    type Parameters: Parameters;

    /// What it controls.
    const OWNS: Resources = Resources::PLACEMENT;
    /// The default of its `period_ms` parameter.
    const PERIOD_MS: u32 = 100;
    /// What it wants to hear of.
    const SUBSCRIPTIONS: Subscriptions = Subscriptions::NONE;
    /// The hardware without which it does not start, and is ejected.
    const NEEDS: Facilities = Facilities::NONE;
    /// The events it wants counted; see [`crate::Application::samples`].
    const COUNTING: Counting = Counting::NONE;
    /// The figures it publishes after each decision.
    const STATISTICS: &'static [Statistic<Self>] = &[];
    /// The texts it publishes then.
    const REPORTS: &'static [Report<Self>] = &[];
    /// Its settings that are texts; see [`Policy::on_file`].
    const FILES: &'static [TextFile] = &[];

    /// Checks that the policy can work on this machine. An error refuses the activation.
    ///
    /// Threads that are managed already are in `view`; no fork event announces them.
    fn start(&mut self, _view: &View) -> Result {
        Ok(())
    }

    /// Receives the checked text of one of [`Policy::FILES`] before the first decision that it
    /// holds for, or `None` once it has been emptied. After an error it is offered again.
    fn on_file(&mut self, _name: &str, _text: Option<&str>) -> Result {
        Ok(())
    }

    /// Receives each subscribed event, oldest first, before [`Policy::decide`].
    fn on_event(&mut self, _event: &Event) -> Result {
        Ok(())
    }

    /// Says that `count` events did not fit in the queue. The next view is still complete.
    fn on_events_dropped(&mut self, _count: u64) {}

    /// Fills the empty `plan`. After an error, the previous plan stays in force. It is not called
    /// while [`View::cpus`] is empty.
    fn decide(
        &mut self,
        view: &View,
        parameters: &Self::Parameters,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result;

    /// Adds to the checked `plan` of each decision the limits on cache and bandwidth that threads have
    /// asked for in their slots. By default all are granted, except to the threads that
    /// [`Policy::decide`] has limited itself.
    fn grant_limits(&self, view: &View, plan: &mut Plan) -> Result {
        let chosen = plan.thread_limits().len();
        for thread in view.awake_threads() {
            let Some(limits) = thread.hints.limits() else {
                continue;
            };
            let own = plan.thread_limits().get(..chosen).unwrap_or_default();
            if find(own, thread.id).is_none() {
                plan.limit_thread(thread.id, limits)?;
            }
        }
        plan.thread_limits.sort_by_key(|(id, _)| *id);
        Ok(())
    }

    /// Says what it thinks of `app`, for `corralctl top`; the application's user sees that too. It
    /// is called for every awake application after each decision, so it should only look things up.
    fn assess(&self, _app: &Application, _parameters: &Self::Parameters) -> Assessment {
        Assessment::default()
    }
}
