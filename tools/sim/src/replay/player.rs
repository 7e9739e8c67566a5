// SPDX-License-Identifier: GPL-2.0

//! Passes each record to the run that it belongs to.

use super::{
    run::{PendingDecision, Run},
    Arguments, Decision, Kind, NamedOutcome, Names, Outcome, Reader, Step, Summary, Totals,
};
use crate::{catalog::split_setting, Catalog};
use anyhow::{bail, ensure, Result};
use corral_io::escape::{printable, quoted};
use corral_policy::recording::{Owned, Record};
use std::{collections::BTreeMap, io::Read};

/// The kernel has a run for each active plugin, and now and then one that is just ending.
const MAX_OPEN_RUNS: usize = 64;
const MAX_PLUGINS: usize = 1024;

/// A replay in progress.
struct Player<'a> {
    catalog: &'a Catalog,
    options: &'a Arguments,
    observer: &'a mut dyn FnMut(Step),
    plugins: BTreeMap<String, Totals>,
    /// Those of `--set` that no policy has taken so far.
    unused: Vec<&'a String>,
    decisions: u64,
    first_ns: Option<u64>,
    time_ns: u64,
}

/// Replays all that can be read, and passes the steps that are to be shown to `observer`.
pub(super) fn play(
    catalog: &Catalog,
    options: &Arguments,
    reader: Reader<impl Read>,
    observer: &mut dyn FnMut(Step),
) -> Summary {
    let player = Player {
        catalog,
        options,
        observer,
        plugins: BTreeMap::new(),
        unused: options.set.iter().collect(),
        decisions: 0,
        first_ns: None,
        time_ns: 0,
    };
    player.play(reader).unwrap_or_else(|error| Summary {
        plugins: BTreeMap::new(),
        error: Some(error.to_string()),
    })
}

impl Player<'_> {
    fn play(mut self, mut reader: Reader<impl Read>) -> Result<Summary> {
        let mut runs = BTreeMap::new();
        let error = loop {
            match reader.read() {
                Ok(Some((id, record))) => self.take(&mut runs, id, record)?,
                Ok(None) => break None,
                Err(error) => break Some(error.to_string()),
            }
        };
        let plugins = self.plugins;
        match (&error, &self.options.only) {
            _ if plugins.values().any(|totals| totals.decisions > 0) => {}
            (Some(error), _) => bail!("{error}"),
            (None, Some(only)) => bail!("it holds no decision of {}", quoted(only)),
            (None, None) => bail!("it holds no decision"),
        }
        match self.unused.first() {
            Some(setting) => bail!("no policy took the setting {}", quoted(setting)),
            None => Ok(Summary { plugins, error }),
        }
    }

    fn take(&mut self, runs: &mut BTreeMap<u64, Run>, id: u64, record: Owned) -> Result<()> {
        if let Record::Start { view, .. } | Record::Question { view, .. } = &record {
            let first_ns = *self.first_ns.get_or_insert(view.now_ns);
            self.time_ns = view.now_ns.saturating_sub(first_ns);
        }
        self.decisions += u64::from(matches!(record, Record::Question { .. }));
        let only = self.options.only.as_ref();
        match record {
            Record::Start { ref plugin, .. } | Record::Gap { ref plugin, .. }
                if only.is_some_and(|only| only != plugin) => {}
            Record::Start {
                plugin,
                subscriptions,
                counting,
                missed,
                view,
            } => {
                let name = self.options.policy.as_ref().unwrap_or(&plugin);
                let Ok(policy) = self.catalog.find(name) else {
                    bail!(
                        "the plugin {plugin} is not built into this program; replay with that \
                         plugin's own simulator, or choose a --policy, or --only another plugin"
                    );
                };
                self.totals(&plugin)?.policy = Some(policy.name);
                let mut run = Run::start(plugin, policy, &view);
                self.tell(&run.plugin, Kind::Start { missed });
                for kind in run.unrecorded(subscriptions, counting) {
                    let note = format!("{} wants {kind} that were not recorded", run.policy.name);
                    self.note(&run, &note);
                }
                self.override_settings(&mut run)?;
                for (name, text) in run.policy.texts.clone() {
                    self.offer(&mut run, name, text.as_deref());
                }
                runs.insert(id, run);
                ensure!(
                    runs.len() <= MAX_OPEN_RUNS,
                    "it has more than {MAX_OPEN_RUNS} plugins at once"
                );
            }
            Record::Gap { plugin, reason } => {
                runs.remove(&id);
                self.totals(&plugin)?.gaps += 1;
                let text = printable(&reason);
                self.tell(&plugin, Kind::Gap { text });
            }
            Record::Stop { reason } => {
                if let Some(mut run) = runs.remove(&id) {
                    self.stop(&mut run, &reason)?;
                }
            }
            // A thread that was ejected for stalling may write a little after its stop.
            record => {
                if let Some(run) = runs.get_mut(&id) {
                    self.advance(run, record)?;
                }
            }
        }
        Ok(())
    }

    fn advance(&mut self, run: &mut Run, record: Owned) -> Result<()> {
        match record {
            Record::Setting { name, value } if run.is_own() => {
                if !run.policy.set(&name, &value).unwrap_or(false) {
                    let note = format!("this release does not take {name}={}", quoted(&value));
                    self.note(run, &note);
                }
                self.override_settings(run)?;
            }
            Record::File { name, text } if !run.policy.texts.contains_key(&*name) => {
                self.offer(run, &name, text.as_deref());
            }
            Record::Question {
                dropped,
                events,
                view,
            } => {
                run.pending = Some(PendingDecision {
                    number: self.decisions,
                    dropped,
                    events,
                    view,
                });
            }
            Record::Answer {
                duration_ns,
                outcome,
            } if outcome != Outcome::OutOfMemory => self.compare(run, duration_ns, &outcome)?,
            _ => {}
        }
        Ok(())
    }

    fn stop(&mut self, run: &mut Run, reason: &str) -> Result<()> {
        if self.options.unanswered {
            self.compare(run, 0, &Outcome::Failed("it never answered".into()))?;
        } else if run.pending.is_some() {
            let note = "it never answered its last view; --unanswered replays that";
            self.note(run, note);
        }
        let text = printable(reason);
        self.tell(&run.plugin, Kind::Stop { text });
        Ok(())
    }

    fn offer(&mut self, run: &mut Run, name: &str, text: Option<&str>) {
        if let Some(refusal) = run.offer(name, text) {
            let note = format!("{} refuses the {name}: {refusal}", run.policy.name);
            self.note(run, &note);
        }
    }

    fn compare(&mut self, run: &mut Run, duration_ns: u64, recorded: &Outcome) -> Result<()> {
        let Some(mut pending) = run.pending.take() else {
            return Ok(());
        };
        let replayed = &run.decide(&mut pending);
        let (totals, is_same) = (self.totals(&run.plugin)?, replayed == recorded);
        totals.decisions += 1;
        totals.different += u64::from(!is_same);
        if let Outcome::Planned(plan) = recorded {
            let places = !plan.grants().is_empty() || !plan.placements().is_empty();
            let prioritises = !plan.priorities().is_empty() || !plan.thread_priorities().is_empty();
            let limits = plan.allotments().next().is_some() || !plan.thread_limits().is_empty();
            totals.with_effect += u64::from(places || prioritises || limits);
        }
        if !self.options.plans && (is_same || self.options.summary) {
            return Ok(());
        }
        let (names, now_ns) = (Names::of(&pending.view), pending.view.now_ns);
        (self.observer)(Step {
            plugin: &run.plugin,
            time_ns: now_ns.saturating_sub(self.first_ns.unwrap_or(0)),
            kind: Kind::Decision(Decision {
                number: pending.number,
                duration_ns,
                same: is_same,
                now_ns,
                recorded: NamedOutcome(recorded, &names),
                replayed: NamedOutcome(replayed, &names),
            }),
        });
        Ok(())
    }

    fn override_settings(&mut self, run: &mut Run) -> Result<()> {
        for setting in &self.options.set {
            let (key, value) = split_setting(setting)?;
            if run.policy.set(key, value)? {
                self.unused.retain(|&other| other != setting);
            } else if self.options.policy.is_some() || self.options.only.is_some() {
                let fields = run.policy.parameters[1..].iter();
                let names = Vec::from_iter(fields.map(|(field, _)| field.name));
                let (policy, key, names) = (run.policy.name, quoted(key), names.join(", "));
                bail!("{policy} has no parameter {key}, but these: {names}");
            }
        }
        Ok(())
    }

    fn totals(&mut self, plugin: &str) -> Result<&mut Totals> {
        ensure!(
            self.plugins.len() < MAX_PLUGINS,
            "it has {MAX_PLUGINS} or more different plugins"
        );
        let totals = self.plugins.entry(plugin.into()).or_default();
        plugin.clone_into(&mut totals.plugin);
        Ok(totals)
    }

    fn note(&mut self, run: &Run, note: &str) {
        let text = printable(note);
        self.tell(&run.plugin, Kind::Note { text });
    }

    fn tell(&mut self, plugin: &str, kind: Kind) {
        let time_ns = self.time_ns;
        (self.observer)(Step {
            plugin,
            time_ns,
            kind,
        });
    }
}
