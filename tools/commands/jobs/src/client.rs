// SPDX-License-Identifier: GPL-2.0

//! A connection to a server, and the commands that use one.

use crate::{
    printable_lines,
    protocol::{self, Limits, Request, Submission},
    socket,
};
use anyhow::{bail, ensure, Context, Result};
use corral_io::print;
use corral_steal::server::JobId;
use serde_json::Value;
use std::{
    io::{self, BufRead, BufReader, IsTerminal, Write},
    os::unix::net::UnixStream,
    path::Path,
};

struct Answers(io::Lines<BufReader<UnixStream>>);

impl Answers {
    fn to(request: Request, path: &Path) -> Result<Self> {
        let name = path.display();
        let stream = UnixStream::connect(path);
        let stream = stream.with_context(|| format!("cannot connect to {name}"))?;
        let is_own = socket::is_same_user(&stream);
        ensure!(is_own, "the server at {name} is another user's");
        // A server that has hung up has sent the reason, which is a better error than this one.
        let _ = protocol::send(&stream, request, None);
        Ok(Self(BufReader::new(stream).lines()))
    }

    /// One field of the next answer. It stays untyped, so that all of it is printed.
    fn next(&mut self, field: &str) -> Result<Value> {
        let line = self.0.next().context("the server has hung up")??;
        let answer: Value = serde_json::from_str(&line).context("the answer is not JSON")?;
        match (answer.get(field), answer["message"].as_str()) {
            (Some(value), _) => Ok(value.clone()),
            (None, message) => bail!("{}", message.unwrap_or("the answer makes no sense")),
        }
    }
}

pub fn submit(socket: &Path, job: Submission) -> Result<()> {
    let announces = job.announce;
    let mut answers = Answers::to(Request::Submit(job), socket)?;
    if announces {
        eprintln!("job {}", answers.next("accepted")?);
    }
    let output = answers.next("output")?;
    let output = output.as_str().unwrap_or_default();
    if io::stdout().is_terminal() {
        return print(printable_lines(output));
    }
    print(output)
}

/// Goes on after a failure, and returns the first.
pub fn cancel(socket: &Path, jobs: &[JobId]) -> Result<()> {
    let cancel = |&job| Answers::to(Request::Cancel { job }, socket)?.next("cancelling");
    let answers = Vec::from_iter(jobs.iter().map(cancel));
    answers.into_iter().try_for_each(|answer| answer.map(drop))
}

pub fn limit(socket: &Path, limits: Limits) -> Result<()> {
    print(Answers::to(Request::Limit(limits), socket)?.next("limits")?)
}

pub fn watch(socket: &Path, period_ms: u64, count: Option<usize>) -> Result<()> {
    let mut answers = Answers::to(Request::Subscribe { period_ms }, socket)?;
    for _ in 0..count.unwrap_or(usize::MAX) {
        // `print` would hide that the reader has gone, and this loop would never end.
        match writeln!(io::stdout(), "{}", answers.next("snapshot")?) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            written => written?,
        }
    }
    Ok(())
}
