// SPDX-License-Identifier: GPL-2.0 OR MIT

//! High speedup: the threads whose applications gain most from big cores get them.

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
    seating::{arrange, big_cores, Contender, Seating},
    speedup::{self, Estimate, Estimator, Model},
};
use corral_policy::prelude::*;
use report::{Choice, Line};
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
    seating: Seating,
    records: PerThread<Record>,
    model: Option<Model>,
    choice: Choice,
    /// The estimator learns from a move to a small core too.
    compares: bool,
    lines: List<Line>,
    visits: u64,
    unusable_samples: u64,
}

#[derive(Default)]
struct Record {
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
            _ if view.big_cpus == view.cpus => Err(Choice::None("every core is big")),
            _ if view.big_cpus.is_empty() => Err(Choice::None("no core is big")),
            _ if !view.facilities.contains(Facilities::COUNTERS) => {
                Err(Choice::None("there are no counters"))
            }
            ("sample", _) => Ok(Estimator::Sample),
            ("td", _) if view.facilities.contains(Facilities::THREAD_DIRECTOR) => {
                plan.classify_threads();
                Ok(Estimator::Director(&view.class_scores))
            }
            ("td", _) => Err(Choice::Fallback("Thread Director is unavailable")),
            (_, None) => Err(Choice::Fallback("no model is loaded")),
            ("model", Some(model)) => Ok(Estimator::Model(model)),
            (_, Some(model)) => Ok(Estimator::ModelBig(model)),
        };
        let choice = estimator.err().unwrap_or(Choice::Chosen(name));
        if core::mem::replace(&mut self.choice, choice) != choice {
            self.records = PerThread::default();
        }
        self.records.refresh(view)?;
        if let Choice::None(_) = choice {
            plan.count_only(&[]);
            return Ok(());
        }

        let estimator = estimator.unwrap_or(Estimator::Sample);
        self.compares = matches!(estimator, Estimator::Sample);
        plan.count_only(estimator.events());
        for app in &view.applications {
            budget.spend(app.samples.len())?;
            for sample in &app.samples {
                if let Some(record) = self.records.get_mut(sample.thread) {
                    let is_unusable = !record.estimate.observe(estimator, sample)?;
                    self.unusable_samples =
                        self.unusable_samples.saturating_add(is_unusable.into());
                }
            }
        }
        Ok(())
    }

    fn factor(&self, thread: &Thread) -> Fixed {
        let own = self.records.get(thread.id).map(|it| it.estimate.factor());
        thread.speedup.or(own).unwrap_or(speedup::DEFAULT_FACTOR)
    }

    /// Ranks by utility. A thread ranks no lower than those of its application that it has
    /// priority over, or swaps by utility and by priority would undo each other.
    fn rank(&self, contenders: &mut List<Contender<'_>>, big_cores: u32) {
        contenders.sort_by_key(|it| (it.application, it.thread.hints.big_core_priority));
        for peers in contenders.chunk_by_mut(|one, other| one.application == other.application) {
            let threads = peers.len() as u32;
            let (mut best_below, mut best, mut level) = (Fixed::ZERO, Fixed::ZERO, 0);
            // Counted down from the highest, so that stating one gains nothing over a neighbour.
            let top = peers.last().map(|it| it.thread.hints.big_core_priority);
            let lift = u8::MAX.saturating_sub(top.unwrap_or(0));
            for contender in peers {
                let priority = contender.thread.hints.big_core_priority;
                if core::mem::replace(&mut level, priority) != priority {
                    best_below = best;
                }
                let own = utility(self.factor(contender.thread), threads, big_cores);
                contender.rank = (own.max(best_below), priority.saturating_add(lift));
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
        ("moves", |this| this.seating.moves),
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
        self.choice = Choice::default();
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
        let mut contenders = self
            .seating
            .gather(view, parameters.start_up_ms, plan, budget)?;
        self.rank(&mut contenders, big_cores(view));
        if parameters.park {
            parking::set_targets(&contenders, view, plan)?;
        }

        self.hold_visitors(&mut contenders, view.now_ns);
        let margin = Fixed::ONE + Fixed::ratio(parameters.hysteresis_percent.into(), 100);
        let beats = |challenger: &Contender<'_>, holder: &Contender<'_>| match challenger
            .application
            == holder.application
        {
            true => challenger.rank.1 > holder.rank.1,
            false => challenger.rank.0 > holder.rank.0 * margin,
        };
        arrange(&mut contenders, view, &beats, budget)?;
        if view.window_ends {
            self.start_visits(&mut contenders, view, parameters.visit_ms, budget)?;
        }
        self.describe(&contenders)?;
        self.seating.commit(view, &contenders, plan)
    }

    fn assess(&self, app: &Application, _: &Parameters) -> Assessment {
        let own = |thread: &Thread| self.records.get(thread.id)?.estimate.known_factor();
        Assessment {
            speedup: app.busiest_thread().and_then(|it| it.speedup.or(own(it))),
            ..Assessment::default()
        }
    }
}
