// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the policies tell those who watch.

use crate::hybrid::{cpus, hundredths, Hybrid, CLASSES};
use crate::live::Live;
use crate::mix::{sensitive, streaming, Mix, LIGHT};
use corral_dc::DivideAndContent;
use corral_dino::Dino;
use corral_fair::Fair;
use corral_hsp::Hsp;
use corral_lfoc::Lfoc;
use corral_policy::{Assessment, Facilities, Label, Plan, Policy, Survey};

fn classes_after_learning<P: Policy>() -> [Option<Label>; 3] {
    let mut live = Live::<P>::new(Mix::new(2, 4));
    let ids = [LIGHT, streaming(30), sensitive(60, 8)].map(|kind| live.start(kind, 1));
    let classes = |Live { mix, .. }: &Live<P>| {
        ids.map(|id| mix.policy.assess(mix.app(id), &mix.parameters).class)
    };
    assert_eq!(classes(&live), [None; 3]);
    live.run_ms(5000);
    classes(&live)
}

#[test]
fn the_cache_policies_name_what_they_have_learnt() {
    let expected = ["light", "streaming", "sensitive"].map(|name| Some(Label::new(name)));
    assert_eq!(classes_after_learning::<Lfoc>(), expected);
    assert_eq!(classes_after_learning::<DivideAndContent>(), expected);
    assert_eq!(classes_after_learning::<Fair>(), expected);
    let [light, stream, _] = classes_after_learning::<Dino>();
    assert_eq!(light, Some(Label::new("turtle")));
    assert_eq!(stream, Some(Label::new("superdevil")));
}

#[test]
fn hsp_gives_a_factor_only_once_it_has_measured_one() {
    let mut machine = Hybrid::<Hsp>::new(1, 1);
    machine.view.facilities = Facilities::COUNTERS;
    machine.start(1, CLASSES[2]);
    machine.start(1, CLASSES[3]);
    let findings = |it: &Hybrid<Hsp>| {
        let assess = |app: &_| it.policy.assess(app, &it.parameters);
        let survey = Survey::take(&it.view, &it.plan, &assess).unwrap();
        [0, 1].map(|index| *survey.finding(it.view.applications[index].id).unwrap())
    };
    machine.decide();
    assert_eq!(
        findings(&machine).map(|status| status.assessment.speedup),
        [None; 2]
    );
    machine.run(45);
    let findings = findings(&machine);
    let factors = findings.map(|status| status.assessment.speedup.map(hundredths));
    assert_eq!(factors, [Some(262), Some(131)]);
    assert_eq!(
        findings.map(|status| status.thread_cpus),
        [cpus("0"), cpus("1")]
    );
    assert_eq!(
        findings.map(|status| status.running_cpus),
        [cpus("0"), cpus("1")]
    );
}

#[test]
fn a_sleeper_of_which_nothing_is_known_has_no_finding() {
    let mut mix = Mix::<Lfoc>::new(1, 4);
    let [awake, asleep] = mix.start_all([LIGHT, LIGHT]);
    mix.app_mut(asleep).threads[0].runnable = false;
    let survey = Survey::take(&mix.view, &Plan::default(), &|_| Assessment::default()).unwrap();
    assert!(survey.finding(awake).is_some() && survey.finding(asleep).is_none());
}

#[test]
fn a_long_label_is_cut_and_still_ends() {
    let label = Label::new("a class with a long name");
    assert_eq!(&label.bytes(), b"a class with a \0");
}
