// SPDX-License-Identifier: GPL-2.0

//! Feeds a recording to a policy, and compares its plans with the recorded ones.
//! `Documentation/develop/recording.rst` is the manual.

mod command;
mod items;
mod json;
mod names;
mod player;
mod reader;
mod run;
mod text;

pub use command::Arguments;
pub use reader::Reader;

use corral_policy::{recording, Plan};
use names::Names;
use serde::Serialize;
use std::collections::BTreeMap;

/// A plan, or why there is none.
type Outcome = recording::Outcome<String, Plan>;

/// Something that a replay has come to.
#[derive(Serialize)]
struct Step<'a> {
    /// The recorded plugin.
    plugin: &'a str,
    /// Since the first view.
    time_ns: u64,
    #[serde(flatten)]
    kind: Kind<'a>,
}

/// The texts are escaped.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Kind<'a> {
    /// A run starts, after the plugin has made this many decisions unrecorded.
    Start { missed: u64 },
    /// A decision has been replayed.
    Decision(Decision<'a>),
    /// A run ends in a gap, for this reason.
    Gap { text: String },
    /// The plugin stopped, for this reason.
    Stop { text: String },
    /// The user should know this.
    Note { text: String },
}

/// One decision, as it was and as it is now.
#[derive(Serialize)]
struct Decision<'a> {
    /// Counts the recording's decisions from 1, whichever plugin made them.
    number: u64,
    /// The wall time that the recorded plugin took.
    duration_ns: u64,
    same: bool,
    now_ns: u64,
    recorded: NamedOutcome<'a>,
    replayed: NamedOutcome<'a>,
}

/// An outcome, with the names of the view that it is for.
#[derive(Clone, Copy)]
struct NamedOutcome<'a>(&'a Outcome, &'a Names<'a>);

/// How a whole replay went.
struct Summary {
    /// By recorded plugin. Empty unless a decision was replayed.
    plugins: BTreeMap<String, Totals>,
    /// Why the replay did not reach the end of a whole recording.
    error: Option<String>,
}

/// How the replay of one recorded plugin went.
#[derive(Default, Serialize)]
struct Totals {
    plugin: String,
    /// The policy that was fed. There is none if only gaps were recorded.
    policy: Option<&'static str>,
    /// The decisions that were replayed.
    decisions: u64,
    /// Those of them that came out differently.
    different: u64,
    /// Those of them whose recorded plan places, prioritises or limits something.
    with_effect: u64,
    /// How often the recording lost track of the plugin.
    gaps: u64,
}
