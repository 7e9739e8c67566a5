// SPDX-License-Identifier: GPL-2.0

//! One instance of a policy, called as `corral.ko` calls it.

use super::Outcome;
use crate::{catalog::Plugin, instance::DynPolicy};
use corral_policy::{Activity, Counting, Event, List, Plan, Result, Subscriptions, View};

const NOT_RECORDED: &str = "the recorded machine had none";

/// The input of a decision.
pub(super) struct PendingDecision {
    pub(super) number: u64,
    pub(super) dropped: u64,
    pub(super) events: List<Event>,
    pub(super) view: View,
}

pub(super) struct Run {
    /// The recorded plugin.
    pub(super) plugin: String,
    pub(super) policy: Plugin,
    /// It is replayed only when its recorded answer comes, since a decision without one may
    /// panic or never end.
    pub(super) pending: Option<PendingDecision>,
    /// Or why it did not start.
    instance: std::result::Result<Box<dyn DynPolicy>, String>,
}

impl Run {
    pub(super) fn start(plugin: String, policy: Plugin, view: &View) -> Self {
        let mut instance = (policy.create)(0);
        let checked = policy.check_needs(view, NOT_RECORDED);
        let instance = match checked.and_then(|()| instance.start(view)) {
            Ok(()) => Ok(instance),
            Err(error) => Err(format!("cannot start: {error}")),
        };
        Self {
            plugin,
            policy,
            pending: None,
            instance,
        }
    }

    /// Whether the policy is the one that was recorded.
    pub(super) fn is_own(&self) -> bool {
        self.plugin == self.policy.name
    }

    /// What the policy would be told in the kernel, but a plugin that subscribed to `heard`
    /// and counted `counted` was not.
    pub(super) fn unrecorded(&self, heard: Subscriptions, counted: Counting) -> Vec<&'static str> {
        let unheard = Subscriptions(self.policy.subscriptions.0 & !heard.0);
        let misses = |kinds| unheard.overlaps(kinds);
        let exceeds = |ours: &[_], theirs: &[_]| ours.iter().any(|event| !theirs.contains(event));
        let Counting { big, small, .. } = self.policy.counting;
        let misses_counts = exceeds(big, counted.big) || exceeds(small, counted.small);
        let kinds = [
            misses(Subscriptions::ACTIVITY).then_some("activity vectors"),
            misses(Subscriptions::EVENTS).then_some("events"),
            misses_counts.then_some("counts"),
        ];
        kinds.into_iter().flatten().collect()
    }

    /// Offers a text, if the policy has such a file. Returns why it was refused.
    pub(super) fn offer(&mut self, name: &str, text: Option<&str>) -> Option<String> {
        let file = self.policy.files.iter().find(|file| file.name == name)?;
        let instance = self.instance.as_mut().ok()?;
        match text.map(file.check) {
            Some(Err(error)) => Some(error.to_string()),
            _ => Some(instance.on_file(name, text).err()?.to_string()),
        }
    }

    pub(super) fn decide(&mut self, input: &mut PendingDecision) -> Outcome {
        if !self.is_own() {
            self.withhold(input);
        }
        let planned = match &mut self.instance {
            Ok(instance) => decide(&mut **instance, &self.policy, input),
            Err(refusal) => return Outcome::Failed(refusal.clone()),
        };
        planned.map_or_else(|error| Outcome::Failed(error.to_string()), Outcome::Planned)
    }

    /// Takes out what the policy has not asked for.
    fn withhold(&self, input: &mut PendingDecision) {
        let wants = |kinds| self.policy.subscribes_to(kinds);
        let events = &mut input.events;
        events.retain(|event| wants(event.kind.subscription()));
        if !wants(Subscriptions::EVENTS) {
            input.dropped = 0;
        }
        for application in input.view.applications.iter_mut() {
            if !wants(Subscriptions::ACTIVITY) {
                application.activity = Activity::default();
            }
            if self.policy.counting.is_none() {
                application.samples.clear();
            }
        }
    }
}

fn decide(instance: &mut dyn DynPolicy, policy: &Plugin, input: &PendingDecision) -> Result<Plan> {
    policy.check_needs(&input.view, NOT_RECORDED)?;
    instance.on_events(input.dropped, &input.events)?;
    let mut plan = Plan::default();
    if !input.view.cpus.is_empty() {
        instance.decide(&input.view, &policy.values(), &mut plan)?;
    }
    plan.check(&input.view, policy.owns)?;
    Ok(plan)
}
