// SPDX-License-Identifier: GPL-2.0

//! The processes of a mix. Each starts, attaches itself, and waits to be told to go.

use super::{deadlines, handover, phases, work::Speed, CPUS};
use crate::options::Choice;
use crate::system::{self, KillOnDrop};
use anyhow::{ensure, Context, Result};
use corral_steal::{Feedback, Pool, Settings};
use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    Hog,
    Claimant,
    Phased,
    Demanding,
    Flexible,
}

/// What a child process does. This is its command line.
#[derive(Clone, Copy, clap::Args)]
pub struct Role {
    pub kind: Kind,
    #[command(flatten)]
    pub speed: Speed,
    pub seed: u64,
    /// The number of its jobs or samples, for the kinds that count them.
    pub count: usize,
    #[arg(long)]
    pub a_steal: bool,
}

impl Role {
    pub fn new(kind: Kind, speed: Speed) -> Self {
        Self {
            kind,
            speed,
            seed: 0,
            count: 0,
            a_steal: false,
        }
    }

    /// Prints an empty report when it is ready, and its samples when it is done.
    pub fn run(&self) -> Result<()> {
        println!("[]");
        io::stdin().read_line(&mut String::new())?;
        corral::Device::open()?.attach()?;
        let mut settings = Settings::with_threads(CPUS);
        if self.a_steal {
            settings.feedback = Feedback::ASteal;
        }
        let (pool, speed) = (&Pool::new(settings)?, self.speed);
        let report = match self.kind {
            Kind::Hog => loop {
                pool.install(|| speed.parallel(100_000.0));
            },
            Kind::Claimant => handover::claim(pool, self.seed, self.count)?,
            Kind::Phased => phases::work(pool, speed, self.seed),
            Kind::Demanding => deadlines::demanding(pool, speed, self.seed, self.count)?,
            Kind::Flexible => deadlines::flexible(pool, speed)?,
        };
        println!("{}", serde_json::to_string(&report)?);
        Ok(())
    }
}

/// Killed when it is dropped.
pub struct Child {
    process: KillOnDrop,
    reports: io::Lines<BufReader<ChildStdout>>,
}

impl Child {
    pub fn start(role: Role) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("steal-role").args([
            role.kind.name(),
            role.speed.step.name(),
            role.speed.steps_per_ms.to_string(),
            role.seed.to_string(),
            role.count.to_string(),
        ]);
        command.args(role.a_steal.then_some("--a-steal"));
        let mut process = system::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let reports = BufReader::new(process.0.stdout.take().context("it has no output")?).lines();
        let mut child = Self { process, reports };
        ensure!(child.report()?.is_empty(), "it spoke too soon");
        Ok(child)
    }

    /// Sends it a line.
    pub fn signal(&mut self) -> Result<()> {
        let input = self.process.0.stdin.as_mut().context("it has no input")?;
        Ok(writeln!(input)?)
    }

    pub fn report(&mut self) -> Result<Vec<f64>> {
        let line = self.reports.next().context("a process has failed")??;
        Ok(serde_json::from_str(&line)?)
    }
}
