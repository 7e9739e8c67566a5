// SPDX-License-Identifier: GPL-2.0

//! Checks a workload, runs its trials, and puts the machine back.

mod capture;
mod checks;
mod launch_env;
mod load;
mod machine;
mod progress;
mod server;
mod trial;
mod watchdog;

pub use launch_env::{LaunchEnv, Preload};

use crate::results::{Outcome, Results, Step, Trial};
use crate::schedule::schedule;
use crate::workload::Workload;
use anyhow::{Context, Result};
use corral_control::Interruption;
use machine::Machine;
use progress::Progress;
use std::time::SystemTime;

/// A workload that is ready to run. Dropping it puts the machine back.
pub struct Comparison {
    launch_env: LaunchEnv,
    machine: Machine,
    results: Results,
    interruption: Interruption,
}

impl Comparison {
    /// Takes over the machine, and tries each variant's plugins and parameters. Returns `None`
    /// if it is interrupted.
    pub fn prepare(mut workload: Workload, launch_env: LaunchEnv) -> Result<Option<Self>> {
        // The programs would run on while their clocks were not being read.
        corral_signals::ignore(libc::SIGTSTP);
        let interruption = Interruption::catch()?;
        let mut machine = Machine::take_over(&workload)?;
        let (mut notes, mut parameters) = (Vec::from_iter(machine.other_apps_note()?), Vec::new());
        let tried = workload.keep_variants(|variant| {
            interruption.check()?;
            parameters.push(machine.dry_run(variant)?);
            Ok(())
        });
        if interruption.has_come() {
            return machine.restore().map(|()| None);
        }
        tried?;
        notes.append(&mut workload.left_out);
        notes.extend(launch_env.note());
        let results = Results {
            workload,
            host: machine.host_info()?,
            start: SystemTime::now(),
            parameters,
            notes,
            trials: Vec::new(),
            outcome: Outcome::Complete,
            significance: Default::default(),
        };
        Ok(Some(Self {
            launch_env,
            machine,
            results,
            interruption,
        }))
    }

    /// What will run, in a line, and the notes.
    pub fn plan(&self) -> Vec<String> {
        let workload = &self.results.workload;
        let trials = steps(workload, self.results.is_hybrid()).len();
        let names = workload.variant_names();
        let plan = format!("{}: {trials} trials, of {names}", workload.title);
        [&[plan], &self.results.notes[..]].concat()
    }

    /// However it ends, the results hold the finished runs. The second value tells whether
    /// the machine is as it was.
    pub fn run(mut self) -> (Results, Result<()>) {
        if let Err(error) = self.run_trials() {
            self.results.outcome = if self.interruption.has_come() {
                Outcome::Interrupted
            } else {
                Outcome::Failed(format!("{error:#}"))
            };
        }
        (self.results, self.machine.restore())
    }

    fn run_trials(&mut self) -> Result<()> {
        let workload = &self.results.workload;
        let steps = steps(workload, self.results.is_hybrid());
        let progress = Progress::new(steps.len());
        for (index, (repeat, step)) in steps.into_iter().enumerate() {
            self.interruption.check()?;
            let title = step.title(workload);
            let status = match step {
                Step::WarmUp(_) | Step::ServiceWarmUp => title.clone(),
                _ => format!("repeat {} of {}: {title}", repeat + 1, workload.repeats),
            };
            progress.begin(index, &status);
            let mut trial = Trial {
                repeat,
                step,
                is_complete: false,
                runs: vec![Vec::new(); step.members(workload).len()],
                load: Vec::new(),
            };
            let outcome = self.measure(&mut trial, &progress);
            trial.is_complete = outcome.is_ok();
            self.results.trials.push(trial);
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
    use crate::fixtures::{example, example_with_service};

    #[test]
    fn the_variants_change_places_behind_the_runs_alone() {
        let mut workload = example().workload;
        workload.programs.truncate(1);
        let steps = |is_hybrid| super::steps(&workload, is_hybrid);
        let first = [WarmUp(0), Alone(0), Mix(0), Mix(1)].map(|step| (0, step));
        let second = [Alone(0), Mix(1), Mix(0)].map(|step| (1, step));
        assert_eq!(steps(false)[..7], [&first[..], &second].concat());
        assert_eq!((steps(true).len(), steps(true)[2]), (13, (0, Small(0))));
    }

    #[test]
    fn the_service_runs_alone_first_in_each_repeat() {
        let mut workload = example_with_service().workload;
        workload.programs.truncate(1);
        let steps = super::steps(&workload, false);
        let alone = [ServiceWarmUp, WarmUp(0), ServiceAlone, Alone(0)];
        assert_eq!(steps[..4], alone.map(|step| (0, step)));
        assert_eq!(steps[4..6], [(0, Mix(0)), (0, Mix(1))]);
        assert_eq!(steps[6], (1, ServiceAlone));
    }
}
