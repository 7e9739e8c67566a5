// SPDX-License-Identifier: GPL-2.0

//! The commands that talk to a server.

use crate::{printable, socket};
use anyhow::{bail, ensure, Context, Result};
use serde_json::{json, Value};
use std::{
    io::{self, BufRead, BufReader, IsTerminal, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
};

#[derive(clap::Args)]
pub struct Submit {
    /// Where the server listens.
    socket: PathBuf,
    /// The name that the program was registered under.
    program: String,
    /// The text that it is given.
    #[arg(default_value = "", allow_hyphen_values = true)]
    input: String,
    /// The most cache ways that the job may fill.
    #[arg(long)]
    cache_ways: Option<u32>,
    /// The most memory bandwidth that it may use.
    #[arg(long)]
    bandwidth_mbps: Option<u32>,
}

#[derive(clap::Args)]
pub struct Limit {
    /// Where the server listens.
    socket: PathBuf,
    /// The cores of all jobs together; 0 is no limit.
    #[arg(long)]
    cores: Option<usize>,
    /// Their cache ways; 0 is no limit.
    #[arg(long)]
    cache_ways: Option<u32>,
    /// Their memory bandwidth; 0 is no limit.
    #[arg(long)]
    bandwidth_mbps: Option<u32>,
    /// How many jobs may wait.
    #[arg(long)]
    queue: Option<u16>,
}

#[derive(clap::Args)]
pub struct Watch {
    /// Where the server listens.
    socket: PathBuf,
    /// The time between two snapshots.
    #[arg(long, default_value_t = 1000)]
    period_ms: u64,
    /// Stop after this many.
    #[arg(long)]
    count: Option<usize>,
}

struct Answers(io::Lines<BufReader<UnixStream>>);

impl Answers {
    fn to(path: &Path, request: Value) -> Result<Self> {
        let stream = UnixStream::connect(path);
        let mut stream = stream.with_context(|| format!("cannot connect to {}", path.display()))?;
        ensure!(
            socket::is_owner(&stream),
            "the server at {} is another user's",
            path.display()
        );
        // A server that has hung up has said why.
        let _ = stream.write_all(format!("{request}\n").as_bytes());
        Ok(Self(BufReader::new(stream).lines()))
    }

    fn next(&mut self, field: &str) -> Result<Value> {
        let line = self.0.next().context("the server has hung up")??;
        let answer: Value = serde_json::from_str(&line).context("the answer is not JSON")?;
        match (answer.get(field), answer["message"].as_str()) {
            (Some(value), _) => Ok(value.clone()),
            (None, message) => bail!("{}", message.unwrap_or("the answer makes no sense")),
        }
    }
}

/// Says whether anyone still reads.
fn print(text: &str) -> Result<bool> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

impl Submit {
    pub fn run(self) -> Result<()> {
        let request = json!({
            "op": "submit",
            "program": self.program,
            "input": self.input,
            "cache_ways": self.cache_ways,
            "bandwidth_mbps": self.bandwidth_mbps,
        });
        let output = Answers::to(&self.socket, request)?.next("output")?;
        let output = output.as_str().unwrap_or_default();
        match io::stdout().is_terminal() {
            true => print(&printable(output)).map(drop),
            false => print(output).map(drop),
        }
    }
}

impl Limit {
    pub fn run(self) -> Result<()> {
        let request = json!({
            "op": "limit",
            "cores": self.cores,
            "cache_ways": self.cache_ways,
            "bandwidth_mbps": self.bandwidth_mbps,
            "queue": self.queue,
        });
        print(
            &Answers::to(&self.socket, request)?
                .next("limits")?
                .to_string(),
        )
        .map(drop)
    }
}

impl Watch {
    pub fn run(self) -> Result<()> {
        let request = json!({"op": "subscribe", "period_ms": self.period_ms});
        let mut answers = Answers::to(&self.socket, request)?;
        for _ in 0..self.count.unwrap_or(usize::MAX) {
            if !print(&answers.next("snapshot")?.to_string())? {
                break;
            }
        }
        Ok(())
    }
}
