// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Asymmetry-aware round robin: every thread gets an equal share of big-core time.
//!
//! A thread that arrives or wakes is owed no more than the one furthest behind, and a thread keeps
//! its lead while it sleeps. Cores are assigned as for `hsp`.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

use corral_algorithms::core_assignment::{arrange, Candidate, CoreAssignment, Tier};
use corral_policy::prelude::*;

const NS_PER_MS: u64 = 1_000_000;

corral_policy::parameters! {
    /// The settings of [`Aarr`].
    pub struct Parameters {
        /// By how much big-core time a thread may lead another before they swap.
        lead_ms: u32 = 250, number(0, 60_000);
        /// The CPU time for which a new process stays where Linux has put it.
        start_up_ms: u32 = 20, number(0, 60_000);
    }
}

/// The policy of `corral_aarr`.
#[derive(Default)]
pub struct Aarr {
    cores: CoreAssignment,
    /// Each thread's big-core time in milliseconds, beyond that of the one furthest behind. A
    /// sleeper keeps its lead.
    leads: PerThread<Fixed>,
}

impl Aarr {
    /// Ranks the candidates by how far behind they are. No lead grows beyond `max_lead`, and a
    /// newcomer or a sleeper is never further behind than the last of the others.
    fn rank(&mut self, candidates: &mut [Candidate<'_>], max_lead: Fixed) -> Result {
        let mut min_lead = None;
        for candidate in candidates.iter() {
            let lead = self.leads.entry(candidate.thread.id)?;
            if candidate.tier == Tier::Big {
                *lead += Fixed::ratio(candidate.ran_ns, NS_PER_MS);
            }
            if candidate.is_steady && candidate.tiers.straddles(Tier::Big) {
                min_lead = Some(min_lead.unwrap_or(Fixed::MAX).min(*lead));
            }
        }
        for candidate in candidates {
            let lead = self.leads.entry(candidate.thread.id)?;
            let ahead = *lead - min_lead.unwrap_or(Fixed::ZERO);
            *lead = ahead.max(Fixed::ZERO).min(max_lead);
            candidate.rank.0 = Fixed::ZERO - *lead;
        }
        Ok(())
    }
}

impl Policy for Aarr {
    type Parameters = Parameters;

    const SUBSCRIPTIONS: Subscriptions = Subscriptions::APPLICATIONS.and(Subscriptions::RUNNABLE);
    const STATISTICS: &'static [Statistic<Self>] = &[("moves", |this| this.cores.moves)];

    fn decide(
        &mut self,
        view: &View,
        parameters: &Parameters,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result {
        self.leads.refresh_awake(view)?;
        let start_up_ms = parameters.start_up_ms;
        let mut candidates = self.cores.candidates(view, start_up_ms, plan, budget)?;
        let tolerated = Fixed::whole(parameters.lead_ms);
        // More than taking turns leads to, but a thread that was pinned owes no more than this.
        let max_lead = Fixed::whole(2) * (tolerated + Fixed::ratio(view.window_ns, NS_PER_MS));
        self.rank(&mut candidates, max_lead.max(Fixed::whole(1000)))?;
        let beats = |challenger: &Candidate<'_>, holder: &Candidate<'_>| {
            challenger.rank.0 > holder.rank.0 + tolerated
        };
        arrange(&mut candidates, view, &beats, budget)?;
        self.cores.commit(view, &candidates, plan)
    }
}
