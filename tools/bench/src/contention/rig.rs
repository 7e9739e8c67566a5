// SPDX-License-Identifier: GPL-2.0

//! The modelled machine: the testbed, the plugins, and a load program for each CPU.

use super::mixes::Suite;
use super::variant::{Variant, PEAK_MBPS, TOLD_THE_PEAK};
use crate::cgroup::Cgroup;
use crate::job::{self, Job, Program, Running};
use crate::mix::{FULL_RUNS, PATIENCE};
use crate::plugin::{self, Echo, Plugin};
use crate::stats::mean;
use anyhow::{ensure, Context, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

const TESTBED: &str = "/sys/kernel/corral_testbed";
pub const CACHES: usize = 2;
const CPUS_PER_CACHE: usize = 4;
const CPUS: usize = CACHES * CPUS_PER_CACHE;
/// Each look at the programs takes a CPU from one of them.
const POLL: Duration = Duration::from_millis(250);

pub struct Rig<'a> {
    suite: &'a Suite,
    echo: Echo,
    /// One for each program. They are removed before their parent.
    cgroups: Vec<Cgroup>,
    parent: Cgroup,
    plugins: Vec<Plugin>,
}

/// What one program did in a mix.
pub struct Runs {
    pub seconds: Vec<f64>,
    /// Its CPU time and its time on a run queue, over the length of the mix.
    pub cpu_share: f64,
    pub waiting: f64,
    /// Its cache and its mask at the end, if it was seen on a CPU.
    pub place: Option<(u32, u32)>,
}

impl Runs {
    pub fn mean_seconds(&self) -> f64 {
        mean(&self.seconds)
    }
}

pub struct Outcome {
    pub programs: Vec<Runs>,
    pub seconds: f64,
    /// From one cache to another, whoever made them.
    pub migrations: u64,
}

impl<'a> Rig<'a> {
    /// Loads the testbed with the suite's profiles, and moves into a scratch folder.
    pub fn new(suite: &'a Suite, echo: Echo) -> Result<Self> {
        let cpus = thread::available_parallelism()?.get();
        ensure!(cpus == CPUS, "this needs {CPUS} CPUs, and has {cpus}");
        plugin::ensure_absent()?;
        let ways = format!("ways={}", suite.profiles.ways());
        let peak = format!("peak_mbps={PEAK_MBPS}");
        echo.run(&["modprobe", "corral_testbed", &ways, &peak])?;
        let caches = read("masks")?.lines().count();
        ensure!(
            caches == CACHES,
            "this needs {CACHES} caches, and has {caches}"
        );
        echo.run(&["corral-testbed", "profiles", suite.source.file()])?;
        crate::inputs::enter_scratch_folder()?;
        let parent = Cgroup::new("mix")?;
        let cgroups = (0..CPUS).map(|index| Cgroup::new(&format!("mix/{index}")));
        Ok(Self {
            suite,
            echo,
            cgroups: cgroups.collect::<Result<_>>()?,
            parent,
            plugins: Vec::new(),
        })
    }

    /// Loads the plugins of `variant`, and gives them the programs.
    pub fn load(&mut self, variant: Variant) -> Result<()> {
        for name in variant.plugins() {
            if self.plugin(name).is_ok() {
                continue;
            }
            Echo::Off.write("plugin", "none")?;
            let plugin = Plugin::load(name, self.echo)?;
            if TOLD_THE_PEAK.contains(name) {
                plugin.set("peak_mbps", &PEAK_MBPS.to_string())?;
            }
            if self.plugins.is_empty() {
                self.echo
                    .write("attach", &format!("{}/*", self.parent.path()))?;
            }
            self.plugins.push(plugin);
        }
        Echo::Off.write("plugin", "none")
    }

    pub fn set(&self, plugin: &str, parameter: &str, value: &str) -> Result<()> {
        self.plugin(plugin)?.set(parameter, value)
    }

    fn plugin(&self, name: &str) -> Result<&Plugin> {
        let plugin = self.plugins.iter().find(|it| it.name() == name);
        plugin.with_context(|| format!("none of the variants has the plugin {name}"))
    }

    fn program(&self, name: &str, options: &str) -> Result<Program> {
        let instructions = self.suite.instructions(name)?;
        let command = format!("corral-testbed run {name} -i {instructions} {options}");
        Ok(Program::new("corral-testbed", &command))
    }

    /// The seconds of a run of each program, with a cache and its memory to itself.
    pub fn alone<'n>(
        &self,
        names: impl Iterator<Item = &'n String>,
    ) -> Result<BTreeMap<String, f64>> {
        let mut seconds = BTreeMap::new();
        for names in Vec::from_iter(BTreeSet::from_iter(names)).chunks(CACHES) {
            let programs = names.iter().map(|name| self.program(name, "--runs 1"));
            let programs = programs.collect::<Result<Vec<_>>>()?;
            let mut jobs = self.jobs(&programs);
            for (cache, job) in jobs.iter_mut().enumerate() {
                job.cpus = Some(cache * CPUS_PER_CACHE..(cache + 1) * CPUS_PER_CACHE);
            }
            for (index, running) in start(&jobs)?.into_iter().enumerate() {
                running.finish()?;
                seconds.insert(names[index].clone(), mean(&finished_runs(index)?));
            }
        }
        Ok(seconds)
    }

    fn jobs<'j>(&'j self, programs: &'j [Program]) -> Vec<Job<'j>> {
        let pairs = programs.iter().zip(&self.cgroups);
        pairs.map(|(it, cgroup)| Job::new(it, cgroup)).collect()
    }

    /// Runs the programs `names` together, under plugins that know nothing of them yet.
    pub fn run(&self, variant: Variant, names: &[String]) -> Result<Outcome> {
        let programs = names.iter().map(|name| self.program(name, "--repeat"));
        let programs = programs.collect::<Result<Vec<_>>>()?;
        for program in &programs {
            self.echo
                .show(&format!("guest# {} &", program.command.join(" ")));
        }
        ensure!(read("pristine")? == "1", "a register was left changed");
        if variant != Variant::Stock {
            Echo::Off.write("plugin", &variant.plugins().join(" "))?;
        }
        let outcome = watch(&self.jobs(&programs))?;
        (variant.plugins().iter()).try_for_each(|name| self.plugin(name)?.ensure_running())?;
        Echo::Off.write("plugin", "none")?;
        Ok(outcome)
    }
}

fn read(file: &str) -> Result<String> {
    let path = format!("{TESTBED}/{file}");
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    Ok(text.trim().into())
}

fn output(index: usize) -> PathBuf {
    format!("runs{index}").into()
}

fn finished_runs(index: usize) -> Result<Vec<f64>> {
    let text = fs::read_to_string(output(index))?;
    let lines = text.split_inclusive('\n').filter(|it| it.ends_with('\n'));
    lines.map(|line| Ok(line.trim().parse()?)).collect()
}

fn start<'j>(jobs: &'j [Job<'j>]) -> Result<Vec<Running<'j>>> {
    let numbered = jobs.iter().enumerate();
    numbered
        .map(|(index, job)| job.start(&output(index)))
        .collect()
}

/// Every run that counts has ended before any program is stopped, so all had their neighbours.
fn watch(jobs: &[Job<'_>]) -> Result<Outcome> {
    let migrations = || anyhow::Ok(read("migrations")?.parse::<u64>()?);
    let (begin, migrations_before) = (Instant::now(), migrations()?);
    let mut running = start(jobs)?;
    for (index, program) in running.iter_mut().enumerate() {
        while finished_runs(index)?.len() < FULL_RUNS {
            ensure!(
                begin.elapsed() < PATIENCE,
                "the mix had not ended after {PATIENCE:?}"
            );
            program.ensure_alive()?;
            thread::sleep(POLL);
        }
    }

    let (seconds, migrations) = (
        begin.elapsed().as_secs_f64(),
        migrations()? - migrations_before,
    );
    let places = places()?;
    let mut programs = Vec::new();
    for (index, program) in running.iter_mut().enumerate() {
        program.ensure_alive()?;
        let so_far = program.so_far()?;
        programs.push(Runs {
            seconds: finished_runs(index)?,
            cpu_share: so_far.cpu / so_far.wall,
            waiting: so_far.waiting / so_far.wall,
            place: places.get(&program.pid()).copied(),
        });
    }
    running.into_iter().try_for_each(Running::kill)?;
    Ok(Outcome {
        programs,
        seconds,
        migrations,
    })
}

/// The cache and the mask of each running thread. The reader takes one's CPU, so it looks twice.
fn places() -> Result<BTreeMap<u32, (u32, u32)>> {
    let mut places = BTreeMap::new();
    for cpu in [0, CPUS - 1] {
        job::set_affinity(cpu..cpu + 1)?;
        for line in read("running")?.lines() {
            if let [thread, _, cache, mask, ..] = line.split(' ').collect::<Vec<_>>()[..] {
                let place = (cache.parse()?, u32::from_str_radix(mask, 16)?);
                places.insert(thread.parse()?, place);
            }
        }
    }
    job::set_affinity(0..CPUS)?;
    Ok(places)
}
