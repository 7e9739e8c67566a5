// SPDX-License-Identifier: GPL-2.0

//! Passes each record to the run that it belongs to.

use super::{
    run::{Question, Run},
    Decision, Observer, Options, Outcome, Reader, Step, Tally,
};
use crate::Catalog;
use anyhow::{anyhow, bail, ensure, Result};
use corral_io::escape::quoted;
use corral_policy::recording::{Owned, Record};
use std::{collections::BTreeMap, io::Read};

/// The kernel has a run for each active plugin, and now and then one that is just ending.
const MAX_OPEN_RUNS: usize = 64;
const MAX_PLUGINS: usize = 1024;

/// A replay in progress.
pub struct Player<'a> {
    catalog: &'a Catalog,
    options: &'a Options,
    observer: Observer<'a>,
    runs: BTreeMap<u64, Run>,
    tallies: BTreeMap<String, Tally>,
    /// Those of [`Options::set`] that no policy has taken so far.
    unused: Vec<&'a String>,
    decisions: u64,
    first_ns: Option<u64>,
    time_ns: u64,
}

impl<'a> Player<'a> {
    /// Checks `options` against `catalog`.
    pub fn new(catalog: &'a Catalog, options: &'a Options, observer: Observer<'a>) -> Result<Self> {
        if let Some(name) = &options.policy {
            catalog.find(name)?;
        }
        for setting in &options.set {
            let Some((key, _)) = setting.split_once('=') else {
                bail!("{} is not PARAMETER=VALUE", quoted(setting));
            };
            ensure!(
                key.trim().rsplit('.').next() != Some("period_ms"),
                "period_ms cannot be set, because a replay decides when the plugin did"
            );
        }
        Ok(Self {
            catalog,
            options,
            observer,
            runs: BTreeMap::new(),
            tallies: BTreeMap::new(),
            unused: options.set.iter().collect(),
            decisions: 0,
            first_ns: None,
            time_ns: 0,
        })
    }

    /// Replays all that can be read. Returns why the recording is not whole, if it is not.
    pub fn play(&mut self, reader: &mut Reader<impl Read>) -> Result<Option<String>> {
        let flaw = loop {
            match reader.read() {
                Ok(Some((run, record))) => self.take(run, record)?,
                Ok(None) => break None,
                Err(flaw) => break Some(flaw.to_string()),
            }
        };
        match (&flaw, &self.options.only) {
            _ if self.tallies.values().any(|it| it.decisions > 0) => {}
            (Some(flaw), _) => bail!("{flaw}"),
            (None, Some(only)) => bail!("it holds no decision of {}", quoted(only)),
            (None, None) => bail!("it holds no decision"),
        }
        match self.unused.first() {
            Some(setting) => bail!("no policy took the setting {}", quoted(setting)),
            None => Ok(flaw),
        }
    }

    /// How it has gone, by recorded plugin.
    pub fn into_tallies(self) -> BTreeMap<String, Tally> {
        self.tallies
    }

    fn take(&mut self, id: u64, record: Owned) -> Result<()> {
        if let Record::Start { view, .. } | Record::Question { view, .. } = &record {
            let first_ns = *self.first_ns.get_or_insert(view.now_ns);
            self.time_ns = view.now_ns.saturating_sub(first_ns);
        }
        self.decisions += u64::from(matches!(record, Record::Question { .. }));
        let is_wanted = |plugin| self.options.only.as_ref().is_none_or(|it| it == plugin);
        match record {
            Record::Start { ref plugin, .. } | Record::Gap { ref plugin, .. }
                if !is_wanted(plugin) => {}
            Record::Start {
                plugin,
                subscriptions,
                counting,
                missed,
                view,
            } => {
                let name = self.options.policy.as_ref().unwrap_or(&plugin);
                let policy = self.catalog.find(name).map_err(|_| unknown(&plugin))?;
                self.tally(&plugin)?.policy = policy.name;
                let mut run = Run::start(plugin, policy, &view);
                self.tell(&run.plugin, Step::Start(missed));
                for kind in run.unrecorded(subscriptions, counting) {
                    let note = format!("{} wants {kind} that were not recorded", run.policy.name);
                    self.tell(&run.plugin, Step::Note(&note));
                }
                self.override_settings(&mut run)?;
                for (name, text) in run.policy.texts.clone() {
                    self.offer(&mut run, name, text.as_deref());
                }
                self.runs.insert(id, run);
                ensure!(
                    self.runs.len() <= MAX_OPEN_RUNS,
                    "it has more than {MAX_OPEN_RUNS} plugins at once"
                );
            }
            Record::Gap { plugin, reason } => {
                self.runs.remove(&id);
                self.tally(&plugin)?.gaps += 1;
                self.tell(&plugin, Step::Gap(&reason));
            }
            // A thread that was ejected for stalling may write a little after its stop.
            record => {
                if let Some(mut run) = self.runs.remove(&id) {
                    let goes_on = !matches!(record, Record::Stop { .. });
                    self.advance(&mut run, record)?;
                    self.runs.extend(goes_on.then_some((id, run)));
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
                    self.tell(&run.plugin, Step::Note(&note));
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
                run.question = Some(Question {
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
            Record::Stop { reason } => {
                if self.options.unanswered {
                    self.compare(run, 0, &Outcome::Failed("it never answered".into()))?;
                } else if run.question.is_some() {
                    let note = "it never answered its last view; --unanswered replays that";
                    self.tell(&run.plugin, Step::Note(note));
                }
                self.tell(&run.plugin, Step::Stop(&reason));
            }
            _ => {}
        }
        Ok(())
    }

    fn offer(&mut self, run: &mut Run, name: &str, text: Option<&str>) {
        if let Some(refusal) = run.offer(name, text) {
            let note = format!("{} refuses the {name}: {refusal}", run.policy.name);
            self.tell(&run.plugin, Step::Note(&note));
        }
    }

    fn compare(&mut self, run: &mut Run, duration_ns: u64, recorded: &Outcome) -> Result<()> {
        let Some(mut question) = run.question.take() else {
            return Ok(());
        };
        let replayed = &run.answer(&mut question);
        let tally = self.tally(&run.plugin)?;
        tally.decisions += 1;
        tally.different += u64::from(replayed != recorded);
        if let Outcome::Planned(plan) = recorded {
            let places = !plan.grants().is_empty() || !plan.placements().is_empty();
            let prioritises = !plan.priorities().is_empty() || !plan.thread_priorities().is_empty();
            let limits = plan.allotments().next().is_some() || !plan.thread_limits().is_empty();
            tally.with_effect += u64::from(places || prioritises || limits);
        }
        let decision = Decision {
            number: question.number,
            view: &question.view,
            duration_ns,
            recorded,
            replayed,
        };
        let since_ns = (question.view.now_ns).saturating_sub(self.first_ns.unwrap_or(0));
        (self.observer)(&run.plugin, since_ns, Step::Decision(decision));
        Ok(())
    }

    fn override_settings(&mut self, run: &mut Run) -> Result<()> {
        for setting in &self.options.set {
            let (key, value) = setting.split_once('=').unwrap_or_default();
            if run.policy.set(key.trim(), value.trim())? {
                self.unused.retain(|it| *it != setting);
            } else if self.options.policy.is_some() || self.options.only.is_some() {
                let names = Vec::from_iter(run.policy.parameters[1..].iter().map(|it| it.0.name));
                let (policy, key, names) = (run.policy.name, quoted(key), names.join(", "));
                bail!("{policy} has no parameter {key}, but these: {names}");
            }
        }
        Ok(())
    }

    fn tally(&mut self, plugin: &str) -> Result<&mut Tally> {
        ensure!(
            self.tallies.len() < MAX_PLUGINS,
            "it has {MAX_PLUGINS} or more different plugins"
        );
        Ok(self.tallies.entry(plugin.into()).or_default())
    }

    fn tell(&mut self, plugin: &str, step: Step<'_>) {
        (self.observer)(plugin, self.time_ns, step);
    }
}

fn unknown(plugin: &str) -> anyhow::Error {
    anyhow!(
        "the plugin {plugin} is not built into this program; replay with that plugin's own \
         simulator, or choose a --policy, or --only another plugin"
    )
}
