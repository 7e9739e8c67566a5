// SPDX-License-Identifier: GPL-2.0

//! Checks a workload, runs its trials, and puts the machine back.

mod capture;
mod cast;
mod checks;
mod load;
mod machine;
mod progress;
mod server;
mod trial;
mod watchdog;

pub use cast::{LaunchEnv, Preload};

use crate::results::{Outcome, Results, Step};
use crate::schedule::schedule;
use crate::workload::Workload;
use anyhow::{Context, Result};
use corral_control::Interruption;
use machine::Machine;
use progress::Progress;
use trial::Runner;

/// A workload that is ready to run. Dropping it puts the machine back.
pub struct Comparison {
    cast: LaunchEnv,
    machine: Machine,
    results: Results,
    interruption: Interruption,
}

impl Comparison {
    /// Takes over the machine, and tries each variant's plugins and parameters. Returns `None`
    /// if it is interrupted.
    pub fn prepare(mut workload: Workload, cast: LaunchEnv) -> Result<Option<Self>> {
        // The programs would run on while their clocks were not being read.
        corral_signals::ignore(libc::SIGTSTP);
        let interruption = Interruption::catch()?;
        let mut machine = Machine::take_over(&workload)?;
        let (mut notes, mut parameters) = (Vec::from_iter(machine.bystanders()?), Vec::new());
        let rehearsed = workload.keep_variants(|variant| {
            interruption.check()?;
            parameters.push(machine.rehearse(variant)?);
            Ok(())
        });
        if interruption.has_come() {
            return machine.restore().map(|()| None);
        }
        rehearsed?;
        notes.append(&mut workload.left_out);
        notes.extend(cast.note(&workload));
        let results = Results {
            workload,
            facts: machine.facts()?,
            parameters,
            notes,
            trials: Vec::new(),
            ending: Outcome::Complete,
            significance: Default::default(),
        };
        Ok(Some(Self {
            cast,
            machine,
            results,
            interruption,
        }))
    }

    /// What will run, in a line, and the notes.
    pub fn plan(&self) -> Vec<String> {
        let Results {
            workload, notes, ..
        } = &self.results;
        let (trials, names) = (self.steps().len(), workload.variant_names());
        let plan = format!("{}: {trials} trials, of {names}", workload.title);
        [&[plan], &notes[..]].concat()
    }

    /// However it ends, the results hold the finished runs. The second value tells whether
    /// the machine is as it was.
    pub fn run(mut self) -> (Results, Result<()>) {
        if let Err(error) = self.run_trials() {
            self.results.ending = match self.interruption.has_come() {
                true => Outcome::Interrupted,
                false => Outcome::Failed(format!("{error:#}")),
            };
        }
        (self.results, self.machine.restore())
    }

    fn steps(&self) -> Vec<(usize, Step)> {
        steps(
            &self.results.workload,
            !self.results.facts.small_cpus.is_empty(),
        )
    }

    fn run_trials(&mut self) -> Result<()> {
        let steps = self.steps();
        let Results {
            workload,
            facts,
            trials,
            ..
        } = &mut self.results;
        let mut progress = Progress::new(steps.len());
        let runner = Runner {
            workload,
            facts,
            cast: &self.cast,
            machine: &self.machine,
            interruption: &self.interruption,
        };
        for (repeat, step) in steps {
            self.interruption.check()?;
            let title = step.title(workload);
            progress.begin(match step {
                Step::WarmUp(_) | Step::ServiceWarmUp => title.clone(),
                _ => format!("repeat {} of {}: {title}", repeat + 1, workload.repeats),
            });
            let (trial, outcome) = runner.run(repeat, step, &mut progress);
            trials.push(trial);
            outcome.context(title)?;
        }
        Ok(())
    }
}

/// Each trial and its repeat. The runs alone open a repeat, so that every mix that finishes
/// has its slowdowns. The service goes first, so that a mistake in its settings shows at once.
fn steps(workload: &Workload, is_hybrid: bool) -> Vec<(usize, Step)> {
    let programs = || 0..workload.programs.len();
    let of_service = |step| workload.service.iter().map(move |_| step);
    let mut steps = Vec::new();
    if workload.warm_up {
        let warm_ups = of_service(Step::ServiceWarmUp).chain(programs().map(Step::WarmUp));
        steps.extend(warm_ups.map(|step| (0, step)));
    }
    let variants = Vec::from_iter(0..workload.variants.len());
    let mixes = schedule(workload.repeats, 1, &variants);
    for (repeat, mixes) in mixes.chunks(variants.len()).enumerate() {
        let alone = of_service(Step::ServiceAlone).chain(programs().map(Step::Alone));
        let small = programs().filter(|_| is_hybrid).map(Step::Small);
        let mixes = mixes.iter().map(|&(_, _, variant)| Step::Mix(variant));
        steps.extend(alone.chain(small).chain(mixes).map(|step| (repeat, step)));
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::Step::*;

    #[test]
    fn the_variants_change_places_behind_the_runs_alone() {
        let mut workload = crate::figures::tests::example().workload;
        workload.programs.truncate(1);
        let steps = |is_hybrid| super::steps(&workload, is_hybrid);
        let first = [WarmUp(0), Alone(0), Mix(0), Mix(1)].map(|it| (0, it));
        let second = [Alone(0), Mix(1), Mix(0)].map(|it| (1, it));
        assert_eq!(steps(false)[..7], [&first[..], &second].concat());
        assert_eq!((steps(true).len(), steps(true)[2]), (13, (0, Small(0))));
    }

    #[test]
    fn the_service_runs_alone_first_in_each_repeat() {
        let mut workload = crate::figures::tests::example_with_service().workload;
        workload.programs.truncate(1);
        let steps = super::steps(&workload, false);
        let first = [
            ServiceWarmUp,
            WarmUp(0),
            ServiceAlone,
            Alone(0),
            Mix(0),
            Mix(1),
        ];
        assert_eq!(steps[..6], first.map(|step| (0, step)));
        assert_eq!(steps[6], (1, ServiceAlone));
    }
}
