// SPDX-License-Identifier: GPL-2.0

//! Runs a benchmark's programs side by side, and checks that each always prints the same.

use crate::figures::{print_table, row};
use crate::job::Job;
use crate::options::Choice;
use crate::trials::{Outcome, Trials};
use anyhow::{ensure, Context, Result};
use corral_harness::mix::{self, Summary, Tally};
use corral_harness::{cgroup::Cgroup, launch::Run};
use serde::Serialize;
use std::hash::{DefaultHasher, Hasher};
use std::time::{Duration, Instant};
use std::{collections::BTreeMap, fs};

/// A mix that takes this long has hung.
pub const TIMEOUT: Duration = Duration::from_secs(300);
/// In the working directory, beside the inputs.
const OUTPUT_FOLDER: &str = "outputs";

/// A cgroup for each program of a mix.
pub struct Cgroups {
    /// They are removed before their parent.
    pub each: Vec<Cgroup>,
    parent: Cgroup,
}

impl Cgroups {
    pub fn new(count: usize) -> Result<Self> {
        let parent = Cgroup::new("mix")?;
        let each = (0..count).map(|index| Cgroup::new(&format!("mix/{index}")));
        let each = each.collect::<Result<_>>()?;
        Ok(Self { each, parent })
    }

    /// The rule that makes each an application.
    pub fn rule(&self) -> String {
        format!("{}/*", self.parent.path())
    }
}

/// The runs that counted, in the order of the jobs.
#[derive(Serialize)]
pub struct MixRuns {
    pub programs: Vec<ProgramRuns>,
}

#[derive(Serialize)]
pub struct ProgramRuns {
    pub name: &'static str,
    runs: Vec<Run>,
}

impl MixRuns {
    pub fn summary(&self, program: usize) -> Summary {
        Summary::of(&self.programs[program].runs)
    }

    /// The mean time of one program's runs.
    pub fn seconds(&self, program: usize) -> f64 {
        self.summary(program).wall
    }
}

impl Outcome for MixRuns {
    fn headline(&self) -> String {
        let time = |program| format!("{:7.3} s", self.seconds(program));
        (0..self.programs.len()).map(time).collect()
    }
}

/// Runs mixes whose programs have the same inputs each time.
#[derive(Default, Serialize)]
pub struct Runner {
    /// Of each program's first output.
    output_hashes: BTreeMap<&'static str, String>,
}

impl Runner {
    /// Runs `jobs` side by side until each has completed `needed` runs.
    pub fn together(&mut self, jobs: &[Job<'_>], needed: usize) -> Result<MixRuns> {
        self.watching(jobs, needed, |_| Ok(()))
    }

    /// The same, and calls `look` at the start and after each run but the last.
    pub fn watching(
        &mut self,
        jobs: &[Job<'_>],
        needed: usize,
        mut look: impl FnMut(&Tally) -> Result<()>,
    ) -> Result<MixRuns> {
        fs::create_dir(OUTPUT_FOLDER)?;
        let output = |job: usize, attempt: usize| format!("{OUTPUT_FOLDER}/{job}-{attempt}");
        let cgroups = Vec::from_iter(jobs.iter().map(|job| job.cgroup));
        let (mut tally, begin) = (Tally::new(jobs.len(), needed), Instant::now());
        let start = |job: usize, attempt| jobs[job].start(output(job, attempt));
        let watch = |tally: &Tally| {
            look(tally)?;
            let left = TIMEOUT.checked_sub(begin.elapsed());
            left.with_context(|| format!("the mix had not ended after {TIMEOUT:?}"))
        };
        let run = || mix::run(&cgroups, &mut tally, start, watch);
        match jobs.iter().find(|job| job.idle) {
            Some(job) => job.cgroup.while_idle(run)?,
            None => run()?,
        }

        // Only now, since hashing would have competed with the programs.
        let mut programs = Vec::new();
        for (job, runs) in tally.runs.into_iter().enumerate() {
            let name = jobs[job].program.name;
            for attempt in 0..runs.len() {
                self.check_output(name, &fs::read(output(job, attempt))?)?;
            }
            programs.push(ProgramRuns { name, runs });
        }
        fs::remove_dir_all(OUTPUT_FOLDER)?;
        Ok(MixRuns { programs })
    }

    /// Runs each job once, by itself.
    pub fn in_turn(&mut self, jobs: &[Job<'_>]) -> Result<MixRuns> {
        let mut programs = Vec::new();
        for job in jobs.chunks(1) {
            programs.extend(self.together(job, 1)?.programs);
        }
        Ok(MixRuns { programs })
    }

    pub fn has_run(&self, program: &str) -> bool {
        self.output_hashes.contains_key(program)
    }

    fn check_output(&mut self, program: &'static str, output: &[u8]) -> Result<()> {
        ensure!(!output.is_empty(), "{program} printed nothing");
        let mut hasher = DefaultHasher::new();
        hasher.write(output);
        let hash = format!("{:016x}", hasher.finish());
        let first = self.output_hashes.entry(program).or_insert(hash.clone());
        ensure!(hash == *first, "{program}'s output differs from its first");
        Ok(())
    }
}

impl<W: Choice, V: Choice> Trials<W, V, MixRuns> {
    /// Prints a row for each program of each mix. A last column `title` has the benchmark's `cell`.
    pub fn print_times(&self, title: &str, cell: impl Fn(W, V, usize) -> String) -> Result<()> {
        let heading = row!["workload", "variant", "program", "seconds", "CPUs", "waiting", title];
        let mut rows = vec![heading];
        for &workload in W::value_variants() {
            for &variant in V::value_variants() {
                let trials = self.select(&[workload], variant);
                let mixes = Vec::from_iter(trials.iter().map(|trial| &trial.outcome.programs));
                let Some(programs) = mixes.first() else {
                    continue;
                };
                for (index, program) in programs.iter().enumerate() {
                    let runs = mixes.iter().flat_map(|programs| &programs[index].runs);
                    let summary = Summary::of(&Vec::from_iter(runs.copied()));
                    rows.push(row![
                        workload.name(),
                        variant.name(),
                        program.name,
                        format!("{:.3}", summary.wall),
                        format!("{:.2}", summary.cpu_share),
                        format!("{:.0}%", summary.waiting * 100.0),
                        cell(workload, variant, index),
                    ]);
                }
            }
        }
        let title = "Mean time of a run, CPU share and run-queue wait (measured)";
        print_table(title, rows)?;
        corral_io::print("\nEach program's output was the same in every run with the same input.")
    }

    /// Trials in which two programs ran once, for these wall times.
    #[cfg(test)]
    pub fn with_times(rows: impl IntoIterator<Item = (W, V, [f64; 2])>) -> Self {
        let program = |wall| {
            let (name, cpu, waiting) = ("", 0.0, 0.0);
            let runs = vec![Run { wall, cpu, waiting }];
            ProgramRuns { name, runs }
        };
        Self::with(rows, |walls| MixRuns {
            programs: walls.map(program).into(),
        })
    }
}

#[test]
fn a_changed_or_empty_output_is_refused() {
    let mut runner = Runner::default();
    assert!(runner.check_output("a", b"1").is_ok());
    assert!(runner.check_output("b", b"2").is_ok());
    assert!(runner.check_output("a", b"1").is_ok());
    assert!(runner.check_output("a", b"2").is_err());
    assert!(runner.check_output("c", b"").is_err());
}
