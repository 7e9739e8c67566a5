// SPDX-License-Identifier: GPL-2.0 OR MIT

//! High speedup: the threads whose applications gain most from big cores get them.
//!
//! After sections 3.4.3 and 6.1 of C. Bilbao's thesis on PMCSched. The estimator `model` is its BS,
//! and `model-big` its B.
//!
//! # Core assignment
//!
//! These rules are Corral's, and hold for `aarr` too.
//!
//! - When every CPU has a thread, further threads double up evenly, slowest CPUs first.
//! - A thread that changes its kind of core is first pinned to a free CPU, for 10 to 100 ms. Linux
//!   would otherwise leave it waiting beside another for several ticks.
//! - A busy thread that blocks keeps its kind of core until the next decision, 10 to 100 ms later,
//!   finds that it has not run since. So a barrier moves nobody. A thread that only wakes for a
//!   moment displaces no other.
//! - While the big cores are full, a blocked thread that ran in this period or the last is kept off
//!   them. Threads that have slept for longer are left to Linux, and a decision does not read them.
//! - A thread that a busy one outranks, or that shares a `cpu.max` with more busy threads than that
//!   allows, ranks below all others, and nobody parks for it. With more busy threads than CPUs it
//!   is left to Linux.
//! - Threads with the same narrow affinity get no more cores of a kind than they would on a machine
//!   of just those CPUs, and CPUs that pinned threads crowd are not counted. That holds for 64
//!   different affinities, and overlaps between them are not weighed.
//!
//! Under `hsp`, a team that keeps its size and is all that runs does not double up evenly.
//! The big cores get as many of its threads as lets the last one finish first, at the team's mean
//! factor. That is AID for static loops, with threads in place of iterations.
//!
//! # Estimates
//!
//! A factor is the mean of about the last four estimates, and a thread keeps it while it sleeps.
//! Under `td`, an estimate is 1 if a score is zero, and a window with no valid class changes
//! nothing.
//!
//! On small cores, `td` and `model-big` use the *history table*, which keeps a thread's last 16
//! phases from big cores. A phase is a rate of first-level loads and one of branches, and matches
//! if both are within a tenth. An unknown phase gets the table's mean.
//!
//! A *visit* is a swap with a thread of another application that is made only to get an estimate.
//! It lasts until there is one, usually a period and at most half a second. Under `sample`, a
//! thread is due for one when it has no factor or its speed has changed by a quarter, and otherwise
//! after four times `visit_ms`. With the history table it is due when most lookups miss. One big
//! core in four may have a visitor at a time.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(missing_docs, clippy::float_arithmetic)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]
#![deny(clippy::todo, clippy::unimplemented, clippy::unreachable)]

mod parking;
mod report;
mod visits;

use corral_algorithms::{
    core_assignment::{arrange_team, big_cores, Candidate, CoreAssignment},
    speedup::{self, Estimate, Estimator, Model},
};
use corral_policy::prelude::*;
use report::{ActiveEstimator, ReportLine};
use visits::Visitor;

/// The names of the estimators. [`Parameters::estimator`] is an index into them.
pub const ESTIMATORS: [&str; 4] = ["sample", "td", "model", "model-big"];

corral_policy::parameters! {
    /// The settings of [`Hsp`].
    pub struct Parameters {
        /// Where the speedup factors come from.
        estimator: usize = 0, choice(&ESTIMATORS);
        /// By how much a thread's utility must exceed another's to take its core.
        hysteresis_percent: u32 = 5, number(0, 1000);
        /// The least time between two visits of a thread to the other type of core.
        visit_ms: u32 = 1000, number(10, 3_600_000);
        /// Whether malleable applications are asked to fit in the CPUs that the others leave.
        park: bool = true, flag();
        /// The CPU time for which a new process stays where Linux has put it.
        start_up_ms: u32 = 20, number(0, 60_000);
    }
}

/// What an application of `threads` runnable threads gains from `big_cores`, as one of its threads
/// with the speedup `factor` sees it.
pub fn utility(factor: Fixed, threads: u32, big_cores: u32) -> Fixed {
    Fixed::ratio(threads.min(big_cores).into(), threads.into()) * (factor - Fixed::ONE) + Fixed::ONE
}

/// The policy of `corral_hsp`.
#[derive(Default)]
pub struct Hsp {
    cores: CoreAssignment,
    /// Those of sleepers are kept, so a thread wakes with its estimate.
    threads: PerThread<ThreadState>,
    model: Option<Model>,
    choice: ActiveEstimator,
    /// The estimator learns from a move to a small core too.
    compares: bool,
    lines: List<ReportLine>,
    visits: u64,
    unusable_samples: u64,
}

#[derive(Default)]
struct ThreadState {
    estimate: Estimate,
    visitor: Visitor,
}

impl Hsp {
    /// Feeds the samples to the chosen estimator, or to `sample` if the chosen one cannot work.
    fn estimate(
        &mut self,
        view: &View,
        chosen: usize,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result {
        let name = ESTIMATORS.get(chosen).copied().unwrap_or_default();
        let estimator = match (name, &self.model) {
            _ if view.big_cpus == view.cpus => Err(ActiveEstimator::None("every core is big")),
            _ if view.big_cpus.is_empty() => Err(ActiveEstimator::None("no core is big")),
            _ if !view.facilities.contains(Facilities::COUNTERS) => {
                Err(ActiveEstimator::None("there are no counters"))
            }
            ("sample", _) => Ok(Estimator::Sample),
            ("td", _) if view.facilities.contains(Facilities::THREAD_DIRECTOR) => {
                plan.classify_threads();
                Ok(Estimator::Director(&view.class_scores))
            }
            ("td", _) => Err(ActiveEstimator::Fallback("Thread Director is unavailable")),
            (_, None) => Err(ActiveEstimator::Fallback("no model is loaded")),
            ("model", Some(model)) => Ok(Estimator::Model(model)),
            (_, Some(model)) => Ok(Estimator::ModelBig(model)),
        };
        let choice = estimator.err().unwrap_or(ActiveEstimator::Chosen(name));
        if core::mem::replace(&mut self.choice, choice) != choice {
            self.threads = PerThread::default();
        }
        self.threads.refresh_awake(view)?;
        if let ActiveEstimator::None(_) = choice {
            plan.count_only(&[]);
            return Ok(());
        }

        let estimator = estimator.unwrap_or(Estimator::Sample);
        self.compares = matches!(estimator, Estimator::Sample);
        plan.count_only(estimator.events());
        for app in view.awake_applications() {
            budget.spend(app.samples.len())?;
            for sample in &app.samples {
                if let Some(state) = self.threads.get_mut(sample.thread) {
                    let is_unusable = !state.estimate.observe(estimator, sample)?;
                    self.unusable_samples =
                        self.unusable_samples.saturating_add(is_unusable.into());
                }
            }
        }
        Ok(())
    }

    fn known_factor(&self, thread: &Thread) -> Option<Fixed> {
        let estimate = || self.threads.get(thread.id)?.estimate.known_factor();
        thread.speedup.or_else(estimate)
    }

    fn factor(&self, thread: &Thread) -> Fixed {
        self.known_factor(thread).unwrap_or(speedup::DEFAULT_FACTOR)
    }

    /// The mean factor of the `candidates`, if all that run steadily are one team of a fixed size.
    /// Beside another program, crowding the big cores would slow that program down.
    fn team_factor(&self, candidates: &[Candidate<'_>]) -> Option<Fixed> {
        let steady = || candidates.iter().filter(|candidate| candidate.is_steady);
        let Candidate { app, thread, .. } = steady().next()?;
        let mut pages = app.hints.iter().filter(|hints| hints.pid == thread.pid);
        let is_team = pages.any(|hints| hints.max_threads.is_some()) && !app.is_malleable();
        (is_team && steady().all(|peer| peer.thread.pid == thread.pid)).then(|| {
            let sum: Fixed = steady().map(|peer| self.factor(peer.thread)).sum();
            sum / Fixed::whole(steady().count() as u32)
        })
    }

    /// Ranks by utility. A thread ranks no lower than those of its application that it has
    /// priority over, or swaps by utility and by priority would undo each other.
    fn rank(&self, candidates: &mut List<Candidate<'_>>, big_cores: u32) {
        candidates.sort_by_key(|peer| (peer.app.id, peer.thread.hints.big_core_priority));
        for peers in candidates.chunk_by_mut(|one, other| one.app.id == other.app.id) {
            let threads = peers.len() as u32;
            let (mut best_below, mut best, mut level) = (Fixed::ZERO, Fixed::ZERO, 0);
            // Counted down from the highest, so that stating one gains nothing over a neighbour.
            let top = peers.last().map(|peer| peer.thread.hints.big_core_priority);
            let lift = u8::MAX.saturating_sub(top.unwrap_or(0));
            for candidate in peers {
                let priority = candidate.thread.hints.big_core_priority;
                if core::mem::replace(&mut level, priority) != priority {
                    best_below = best;
                }
                let own = utility(self.factor(candidate.thread), threads, big_cores);
                candidate.rank = (own.max(best_below), priority.saturating_add(lift));
                best = best.max(own);
            }
        }
    }
}

impl Policy for Hsp {
    type Parameters = Parameters;

    const SUBSCRIPTIONS: Subscriptions = Subscriptions::APPLICATIONS
        .and(Subscriptions::HINTS)
        .and(Subscriptions::RUNNABLE);
    const COUNTING: Counting = speedup::COUNTING;
    const STATISTICS: &'static [Statistic<Self>] = &[
        ("moves", |this| this.cores.moves),
        ("visits", |this| this.visits),
        ("unusable_samples", |this| this.unusable_samples),
    ];
    const REPORTS: &'static [Report<Self>] = &[
        ("estimator", |this, out| writeln!(out, "{}", this.choice)),
        ("threads", |this, out| {
            (this.lines.iter()).try_for_each(|line| writeln!(out, "{line}"))
        }),
    ];
    const FILES: &'static [TextFile] = &[TextFile {
        name: "model",
        check: Model::check,
    }];

    fn on_file(&mut self, _name: &str, text: Option<&str>) -> Result {
        self.model = text.map(Model::parse).transpose()?;
        // Makes the next decision forget the old model's estimates.
        self.choice = ActiveEstimator::default();
        Ok(())
    }

    fn decide(
        &mut self,
        view: &View,
        parameters: &Parameters,
        plan: &mut Plan,
        budget: &mut Budget,
    ) -> Result {
        self.estimate(view, parameters.estimator, plan, budget)?;
        let start_up_ms = parameters.start_up_ms;
        let mut candidates = self.cores.candidates(view, start_up_ms, plan, budget)?;
        self.rank(&mut candidates, big_cores(view));
        if parameters.park {
            parking::set_targets(&candidates, view, plan)?;
        }

        self.hold_visitors(&mut candidates, view.now_ns);
        let margin = Fixed::ONE + Fixed::ratio(parameters.hysteresis_percent.into(), 100);
        let beats = |challenger: &Candidate<'_>, holder: &Candidate<'_>| {
            if challenger.app.id == holder.app.id {
                challenger.rank.1 > holder.rank.1
            } else {
                challenger.rank.0 > holder.rank.0 * margin
            }
        };
        let team_factor = self.team_factor(&candidates);
        arrange_team(&mut candidates, view, team_factor, &beats, budget)?;
        if view.window_ends {
            self.start_visits(&mut candidates, view, parameters.visit_ms, budget)?;
        }
        self.describe(&candidates)?;
        self.cores.commit(view, &candidates, plan)
    }

    fn assess(&self, app: &Application, _: &Parameters) -> Assessment {
        let busiest = app.busiest_thread();
        Assessment {
            speedup: busiest.and_then(|thread| self.known_factor(thread)),
            ..Assessment::default()
        }
    }
}
