// SPDX-License-Identifier: GPL-2.0

//! The command line of `corralctl replay`, and of `replay` in a plugin's own simulator.

use super::{json::Json, text::Text, Options, Player, Reader, Step, Tally};
use crate::{command::shown, Catalog};
use anyhow::{anyhow, bail, Result};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};

/// The exit statuses. The first three are those of `diff`.
const SAME: u8 = 0;
const DIFFERENT: u8 = 1;
const TROUBLE: u8 = 2;
const SAME_BUT_NOT_WHOLE: u8 = 3;

/// What to replay, and what to print.
#[derive(clap::Args)]
pub struct Arguments {
    /// A file from `corralctl record`
    file: PathBuf,
    #[command(flatten)]
    options: Options,
    /// Show every plan, not only the differences
    #[arg(long, conflicts_with = "summary")]
    plans: bool,
    /// Show no plans, and only count the differences
    #[arg(long)]
    summary: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// Which decisions a report shows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Summary,
    Differences,
    Plans,
}

impl Detail {
    pub(super) fn shows(self, step: &Step<'_>) -> bool {
        match (self, step) {
            (Self::Summary, Step::Decision(_)) => false,
            (Self::Differences, Step::Decision(it)) => it.recorded != it.replayed,
            _ => true,
        }
    }
}

pub(super) trait Report {
    fn step(&mut self, plugin: &str, time_ns: u64, step: &Step<'_>) -> io::Result<()>;
    /// `flaw` is why the replay did not reach the end of a whole recording.
    fn finish(&mut self, tallies: &BTreeMap<String, Tally>, flaw: Option<&str>) -> io::Result<()>;
}

impl Arguments {
    /// Replays, and prints the report. `warn` gets what went wrong.
    pub fn run(&self, catalog: &Catalog, warn: impl Fn(&str)) -> ExitCode {
        let out = BufWriter::new(io::stdout());
        self.run_into(out, catalog, warn).into()
    }

    /// The same, but the report goes to `out`.
    pub fn run_into(&self, mut out: impl Write, catalog: &Catalog, warn: impl Fn(&str)) -> u8 {
        self.replay(&mut out, catalog, &warn)
            .unwrap_or_else(|error| {
                warn(&error.to_string());
                TROUBLE
            })
    }

    fn replay(&self, out: &mut dyn Write, catalog: &Catalog, warn: &dyn Fn(&str)) -> Result<u8> {
        let (mut report, mut written) = (self.report(out), Ok(()));
        let mut observer = |plugin: &str, time_ns, step: Step<'_>| {
            if written.is_ok() {
                written = report.step(plugin, time_ns, &step);
            }
        };
        let mut player = Player::new(catalog, &self.options, &mut observer)?;
        let name = shown(&self.file);
        let file = File::open(&self.file).map_err(|it| anyhow!("cannot open {name}: {it}"))?;
        let mut reader = Reader::new(BufReader::new(file)).map_err(|it| anyhow!("{name}: {it}"))?;
        let played = player.play(&mut reader);

        let mut tallies = player.into_tallies();
        let (status, flaw) = match played {
            Err(error) => {
                tallies.clear();
                (TROUBLE, Some(error.to_string()))
            }
            Ok(flaw) if tallies.values().any(|it| it.different > 0) => (DIFFERENT, flaw),
            Ok(None) => (SAME, None),
            Ok(flaw) => (SAME_BUT_NOT_WHOLE, flaw),
        };
        let written = written.and_then(|()| report.finish(&tallies, flaw.as_deref()));
        match flaw {
            Some(flaw) if status == TROUBLE => warn(&format!("{name}: {flaw}")),
            Some(flaw) => warn(&format!("{name}: {flaw}; all before that was replayed")),
            None => {}
        }
        match written {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                bail!("cannot write the report: {error}")
            }
            _ => Ok(status),
        }
    }

    fn report<'a>(&self, out: &'a mut dyn Write) -> Box<dyn Report + 'a> {
        let detail = match (self.plans, self.summary) {
            (true, _) => Detail::Plans,
            (_, true) => Detail::Summary,
            _ => Detail::Differences,
        };
        match self.json {
            true => Box::new(Json::new(out, detail)),
            false => Box::new(Text(out, detail)),
        }
    }
}
