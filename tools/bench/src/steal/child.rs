// SPDX-License-Identifier: GPL-2.0

//! The processes of a mix. Each starts, attaches itself, and waits to be told to go.

use super::{deadlines, handover, phases, work::Speed, CPUS};
use anyhow::{ensure, Context, Result};
use corral_steal::{Feedback, Pool, Settings};
use serde_json::Value;
use std::{
    io::{self, BufRead, BufReader, Write},
    process::{self, ChildStdout, Command, Stdio},
};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    Hog,
    Claimant,
    Phased,
    Demanding,
    Flexible,
}

#[derive(clap::Args)]
pub struct Role {
    kind: Kind,
    speed: u64,
    /// Which job it is, or its seed.
    number: u64,
    #[arg(long)]
    a_steal: bool,
}

impl Role {
    pub fn play(&self) -> Result<()> {
        println!("null");
        io::stdin().read_line(&mut String::new())?;
        corral::Device::open()?.attach()?;
        let mut settings = Settings::with_threads(CPUS);
        if self.a_steal {
            settings.feedback = Feedback::ASteal;
        }
        let (pool, speed) = (&Pool::new(settings)?, Speed(self.speed));
        let report = match self.kind {
            Kind::Hog => loop {
                pool.install(|| speed.parallel(100_000.0));
            },
            Kind::Claimant => handover::claim(pool)?,
            Kind::Phased => phases::work(pool, speed, self.number),
            Kind::Demanding => deadlines::demanding(pool, speed, self.number)?,
            Kind::Flexible => deadlines::flexible(pool, speed)?,
        };
        println!("{report}");
        Ok(())
    }
}

/// Killed when it is dropped.
pub struct Child(process::Child, io::Lines<BufReader<ChildStdout>>);

impl Child {
    pub fn start(kind: Kind, speed: Speed, number: u64, a_steal: bool) -> Result<Self> {
        let kind = clap::ValueEnum::to_possible_value(&kind).context("a kind has a name")?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args([
            "steal-role",
            kind.get_name(),
            &speed.0.to_string(),
            &number.to_string(),
        ]);
        command.args(a_steal.then_some("--a-steal"));
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let lines = BufReader::new(process.stdout.take().context("it has no output")?).lines();
        let mut child = Self(process, lines);
        ensure!(child.report()?.is_null(), "it spoke too soon");
        Ok(child)
    }

    /// Sends it a line.
    pub fn signal(&mut self) -> Result<()> {
        Ok(writeln!(self
            .0
            .stdin
            .as_mut()
            .context("it has no input")?)?)
    }

    pub fn report(&mut self) -> Result<Value> {
        let line = self.1.next().context("a process of the mix has failed")??;
        Ok(serde_json::from_str(&line)?)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}
