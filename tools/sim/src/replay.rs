// SPDX-License-Identifier: GPL-2.0

//! Feeds a recording to a policy, and compares its plans with the recorded ones.
//! `Documentation/develop/recording.rst` is the manual.

mod command;
mod items;
mod json;
mod player;
mod reader;
mod run;
mod text;

pub use command::Arguments;
pub use player::Player;
pub use reader::Reader;

use corral_policy::{recording, Plan, View};

/// A plan, or why there is none.
pub type Outcome = recording::Outcome<String, Plan>;

/// What to replay, and into what.
#[derive(Clone, Default, clap::Args)]
pub struct Options {
    /// The policy to feed [default: each recorded plugin's own]
    #[arg(long, value_name = "NAME")]
    pub policy: Option<String>,
    /// Override a parameter of the policy; may be repeated
    #[arg(long, value_name = "PARAMETER=VALUE")]
    pub set: Vec<String>,
    /// Replay only what this plugin saw
    #[arg(long, value_name = "PLUGIN")]
    pub only: Option<String>,
    /// Also replay a decision in which the plugin panicked or stalled, as it may do again
    #[arg(long)]
    pub unanswered: bool,
}

/// One decision, as it was and as it is now.
pub struct Decision<'a> {
    /// Counts the recording's decisions from 1, whichever plugin made them.
    pub number: u64,
    /// What the policy saw.
    pub view: &'a View,
    /// The wall time that the recorded plugin took.
    pub duration_ns: u64,
    /// What the recorded plugin made of it.
    pub recorded: &'a Outcome,
    /// What the policy made of it.
    pub replayed: &'a Outcome,
}

/// Something that a replay has come to.
pub enum Step<'a> {
    /// A run starts, after the plugin has made this many decisions unrecorded.
    Start(u64),
    /// A decision has been replayed.
    Decision(Decision<'a>),
    /// A run ends in a gap, for this reason.
    Gap(&'a str),
    /// The plugin stopped, for this reason.
    Stop(&'a str),
    /// The user should know this.
    Note(&'a str),
}

/// Gets each step with its plugin and its nanoseconds since the first view.
pub type Observer<'a> = &'a mut dyn FnMut(&str, u64, Step<'_>);

/// How the replay of one recorded plugin went.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    /// The policy that was fed.
    pub policy: &'static str,
    /// The decisions that were replayed.
    pub decisions: u64,
    /// Those of them that came out differently.
    pub different: u64,
    /// Those of them whose recorded plan places, prioritises or limits something.
    pub with_effect: u64,
    /// How often the recording lost track of the plugin.
    pub gaps: u64,
}
