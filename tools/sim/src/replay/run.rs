// SPDX-License-Identifier: GPL-2.0

//! One instance of a policy, called as `corral.ko` calls it.

use super::Outcome;
use crate::{catalog::Plugin, seat::Instance};
use corral_policy::{Activity, Counting, Event, List, Plan, Result, Subscriptions, View};

const NOT_RECORDED: &str = "the recorded machine had none";

/// The input of a decision.
pub(super) struct Question {
    pub(super) number: u64,
    pub(super) dropped: u64,
    pub(super) events: List<Event>,
    pub(super) view: View,
}

pub(super) struct Run {
    /// The recorded plugin.
    pub(super) plugin: String,
    pub(super) policy: Plugin,
    /// It waits for its answer, since one that has none may panic or never end.
    pub(super) question: Option<Question>,
    /// Or why it did not start.
    instance: std::result::Result<Box<dyn Instance>, String>,
}

impl Run {
    pub(super) fn start(plugin: String, policy: Plugin, view: &View) -> Self {
        let mut instance = (policy.create)(0);
        let started = policy
            .check_needs(view, NOT_RECORDED)
            .and_then(|()| instance.start(view));
        Self {
            plugin,
            policy,
            question: None,
            instance: (started.map(|()| instance)).map_err(|it| format!("cannot start: {it}")),
        }
    }

    /// Whether the policy is the one that was recorded.
    pub(super) fn is_own(&self) -> bool {
        self.plugin == self.policy.name
    }

    /// What the policy would be told in the kernel, and a plugin with these wishes was not.
    pub(super) fn unrecorded(&self, heard: Subscriptions, counted: Counting) -> Vec<&'static str> {
        let unheard = Subscriptions(self.policy.subscriptions.0 & !heard.0);
        let within = |ours: &[_], theirs: &[_]| ours.iter().all(|it| theirs.contains(it));
        let Counting { big, small, .. } = self.policy.counting;
        let kinds = [
            (
                "activity vectors",
                unheard.overlaps(Subscriptions::ACTIVITY),
            ),
            ("events", unheard.overlaps(Subscriptions::EVENTS)),
            (
                "counts",
                !within(big, counted.big) || !within(small, counted.small),
            ),
        ];
        kinds.iter().filter(|it| it.1).map(|it| it.0).collect()
    }

    /// Offers a text, if the policy has such a file. Returns why it was refused.
    pub(super) fn offer(&mut self, name: &str, text: Option<&str>) -> Option<String> {
        let file = self.policy.files.iter().find(|it| it.name == name)?;
        let instance = self.instance.as_mut().ok()?;
        match text.map(file.check) {
            Some(Err(flaw)) => Some(flaw.to_string()),
            _ => instance.on_file(name, text).err().map(|it| it.to_string()),
        }
    }

    pub(super) fn answer(&mut self, question: &mut Question) -> Outcome {
        if !self.is_own() {
            self.withhold(question);
        }
        let planned = match &mut self.instance {
            Ok(instance) => decide(&mut **instance, &self.policy, question),
            Err(refusal) => return Outcome::Failed(refusal.clone()),
        };
        planned.map_or_else(|it| Outcome::Failed(it.to_string()), Outcome::Planned)
    }

    /// Takes out what the policy has not asked for.
    fn withhold(&self, question: &mut Question) {
        let wants = |it| self.policy.subscriptions.overlaps(it);
        question.events.retain(|it| wants(it.kind.subscription()));
        if !wants(Subscriptions::EVENTS) {
            question.dropped = 0;
        }
        for application in question.view.applications.iter_mut() {
            if !wants(Subscriptions::ACTIVITY) {
                application.activity = Activity::default();
            }
            if self.policy.counting.is_none() {
                application.samples.clear();
            }
        }
    }
}

fn decide(instance: &mut dyn Instance, policy: &Plugin, question: &Question) -> Result<Plan> {
    policy.check_needs(&question.view, NOT_RECORDED)?;
    if question.dropped > 0 {
        instance.on_events_dropped(question.dropped);
    }
    // An error does not cost the policy the later events.
    let heard = question.events.iter().map(|it| instance.on_event(it));
    Vec::from_iter(heard).into_iter().collect::<Result>()?;

    let values = Vec::from_iter(policy.parameters[1..].iter().map(|it| it.1));
    let mut plan = Plan::default();
    if !question.view.cpus.is_empty() {
        instance.decide(&question.view, &values, &mut plan)?;
    }
    plan.check(&question.view, policy.owns)?;
    Ok(plan)
}
