// SPDX-License-Identifier: GPL-2.0

//! Runs one workload under one choice of policies, and scores it.

use crate::{
    catalog::Choice,
    machine::{Machine, Place},
    meter::Meter,
    noise::Noise,
    seat::{Record, TICK_NS},
    world::World,
};
use anyhow::{anyhow, ensure, Result};
use corral_policy::{Allotment, Profile, Window};
use corral_stats::metrics::Metrics;

/// The time between offline decisions: the longest period, so no policy waits for the clock.
const ROUND_NS: u64 = 60_000_000_000;
/// A plan has settled once it has lasted this many rounds.
const QUIET_ROUNDS: u32 = 8;
const MAX_ROUNDS: u32 = 200;

/// What the policies know, and what is scored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// They are told the curves and the peak bandwidth. The plan that they settle on is scored.
    Offline,
    /// They have only counters and monitors. The whole run is scored, learning included.
    Online {
        /// Its simulated length.
        seconds: u32,
    },
}

/// The conditions of a simulation.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// How many caches the programs are spread over.
    pub groups: u32,
    /// The bandwidth at which each group's memory saturates, in MB/s.
    pub peak_mbps: Option<u32>,
    /// Offline or online.
    pub mode: Mode,
    /// The largest error in each point of a curve, or online in each reading; below 100.
    pub noise_percent: f64,
    /// Decides the noise, and the choices of `random`.
    pub seed: u64,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            groups: 1,
            peak_mbps: None,
            mode: Mode::Offline,
            noise_percent: 0.0,
            seed: 0,
        }
    }
}

impl Setup {
    /// Refuses at once what [`simulate`] would refuse for its size.
    pub fn check(&self, choice: &Choice, programs: &[&Profile]) -> Result<()> {
        self.machine(choice, programs).map(drop)
    }

    fn machine(&self, choice: &Choice, programs: &[&Profile]) -> Result<Machine> {
        let machine = Machine::new(programs, self.groups, self.peak_mbps)?;
        (choice.0.iter()).try_for_each(|it| (it.admits)(&machine, programs.len()))?;
        Ok(machine)
    }
}

/// How one program fared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Program {
    /// Its group at the end, from 0.
    pub group: u32,
    /// Its mask and cap at the end.
    pub allotment: Allotment,
    /// Its run time over that with the machine to itself.
    pub slowdown: f64,
}

/// How a workload fared.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// In the workload's order.
    pub programs: Vec<Program>,
    /// The figures for their slowdowns.
    pub metrics: Metrics,
    /// How often a program changed its group.
    pub migrations: u64,
    /// Offline, whether the plan stopped changing. If not, the last one is scored.
    pub settled: Option<bool>,
    /// One for each policy.
    pub records: Vec<Record>,
}

/// Runs `programs`, one thread each, under `choice`.
pub fn simulate(choice: &Choice, setup: &Setup, programs: &[&Profile]) -> Result<Outcome> {
    simulate_named(choice, setup, programs, &[])
}

/// The same, where the policies know each program by its entry in `names`, if it has one.
pub fn simulate_named(
    choice: &Choice,
    setup: &Setup,
    programs: &[&Profile],
    names: &[String],
) -> Result<Outcome> {
    let machine = setup.machine(choice, programs)?;
    let mut noise = Noise::new(setup.noise_percent, setup.seed);
    match setup.mode {
        Mode::Offline => {
            // The policies live in a world of blurred curves, so no reading gives the truth away.
            let seen = programs.iter().map(|it| noise.blur_profile(it));
            let seen: Result<Vec<_>, _> = seen.collect();
            let seen = seen.map_err(|error| anyhow!(error))?;
            let seen: Vec<_> = seen.iter().collect();
            let exact = Noise::new(0.0, 0);
            let mut world = World::start(machine, &seen, names, choice, true, exact, setup.seed)?;
            let settled = settle(&mut world)?;
            let truth = machine.predict(programs, &world.places);
            let slowdowns: Vec<_> = truth.iter().map(|it| it.slowdown).collect();
            Ok(outcome(&machine, world, &slowdowns, Some(settled)))
        }
        Mode::Online { seconds } => {
            ensure!(seconds > 0, "an online run needs at least a second");
            let mut world =
                World::start(machine, programs, names, choice, false, noise, setup.seed)?;
            let slowdowns = run(&mut world, u64::from(seconds) * 1_000_000_000 / TICK_NS)?;
            Ok(outcome(&machine, world, &slowdowns, None))
        }
    }
}

/// Returns whether the plans stopped changing.
fn settle(world: &mut World) -> Result<bool> {
    fn state(world: &World) -> (Vec<Place>, Vec<Window>) {
        let meters = world.seats.iter().flat_map(|seat| &seat.meters);
        (world.places.clone(), meters.map(Meter::window).collect())
    }

    let mut quiet_rounds = 0;
    for _ in 0..MAX_ROUNDS {
        let before = state(world);
        world.tick(ROUND_NS)?;
        let is_quiet = state(world) == before && world.seats.iter().all(|it| it.failures == 0);
        quiet_rounds = if is_quiet { quiet_rounds + 1 } else { 0 };
        if quiet_rounds == QUIET_ROUNDS {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns each program's slowdown over the whole run.
fn run(world: &mut World, ticks: u64) -> Result<Vec<f64>> {
    let mut progress = vec![0.0; world.places.len()];
    for _ in 0..ticks {
        world.tick(TICK_NS)?;
        for (progress, behaviour) in progress.iter_mut().zip(&world.behaviours) {
            *progress += behaviour.slowdown.recip();
        }
    }
    Ok(progress.iter().map(|it| ticks as f64 / it).collect())
}

fn outcome(machine: &Machine, world: World, slowdowns: &[f64], settled: Option<bool>) -> Outcome {
    let program = |(place, &slowdown): (&Place, _)| Program {
        group: machine.group_of(place.cpu),
        allotment: place.allotment,
        slowdown,
    };
    Outcome {
        programs: world.places.iter().zip(slowdowns).map(program).collect(),
        metrics: Metrics::of(slowdowns),
        migrations: world.migrations,
        settled,
        records: world.seats.into_iter().map(|it| it.finish()).collect(),
    }
}
