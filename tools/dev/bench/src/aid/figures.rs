// SPDX-License-Identifier: GPL-2.0

//! The figures that follow from the runs.

use super::variant::Variant::{self, *};
use super::{Trials, Workload};
use crate::stats::{highest, lowest, ratio_of};
use crate::{figures::Figures, mix::MixRuns, options::Choice, trials::Trial};
use corral_stats::{mean_of, Ratio};

const STANDARD: [Variant; 3] = [Static, Dynamic, Guided];
const SCHEDULES: [Variant; 4] = [Aid, Static, Dynamic, Guided];

/// The speed of a loop program over that of the best of `baselines`, with the better wait policy
/// on both sides. There is none if one of the baselines was left out.
fn speed(trials: &Trials, loops: Workload, own: Variant, baselines: &[Variant]) -> Option<Ratio> {
    let mut rivals = Vec::new();
    for baseline in baselines {
        let policies = baseline.wait_policies();
        policies.iter().find(|&&policy| trials.has(loops, policy))?;
        rivals.extend(policies);
    }
    highest(own.wait_policies().into_iter().filter_map(|policy| {
        trials.speed_ratio(&[loops], policy, &rivals, |trial| {
            1.0 / trial.outcome.seconds(0)
        })
    }))
}

/// There are none if the programs of `mix` did not run alone.
fn add_mix_figures(figures: &mut Figures, prefix: &str, trials: &Trials, mix: Workload) {
    let alone = trials.select(&[mix], Alone);
    if alone.is_empty() {
        return;
    }
    // The average normalised turnaround time.
    let antt = |trial: &Trial<Workload, Variant, MixRuns>| {
        let (own, alone) = (&trial.outcome, &alone[trial.repeat].outcome);
        mean_of((0..own.programs.len()).map(|index| own.seconds(index) / alone.seconds(index)))
    };
    let mean_antt = |variant| ratio_of(trials.select(&[mix], variant).into_iter().map(antt));
    let mut add = |name: &str, figure| figures.add(format!("{prefix}{name}"), figure);

    for (name, baseline) in [("hsp_antt_cut", Stock), ("hsp_antt_cut_vs_pinned", Pinned)] {
        let left = trials.cost_ratio(&[mix], Aid, &baseline.wait_policies(), antt);
        add(name, left.map(Ratio::cut));
    }
    add("hsp_antt", mean_antt(Aid));
    for baseline in [Stock, Pinned] {
        let each = baseline.wait_policies().into_iter().map(mean_antt);
        let name = baseline.name();
        add(&format!("{name}_antt"), lowest(each.clone().flatten()));
        for (policy, antt) in ["spinning", "passive"].into_iter().zip(each) {
            add(&format!("{name}_{policy}_antt"), antt);
        }
    }
}

/// Those that the trials allow, the headlines first.
pub fn all(trials: &Trials) -> Figures {
    let mut figures = Figures::default();
    let against_static = |variant| speed(trials, Workload::Even, variant, &[Static]);
    figures.add("aid_vs_static", against_static(Aid));
    figures.add("aid_team_vs_static", against_static(AidTeam));
    figures.add(
        "aid_team_vs_stock_team",
        speed(trials, Workload::Even, AidTeam, &[StockTeam]),
    );
    for variant in SCHEDULES {
        let each = Workload::LOOPS.map(|loops| speed(trials, loops, variant, &STANDARD));
        if each.iter().all(Option::is_some) {
            let worst = lowest(each.into_iter().flatten());
            figures.add(format!("{}_vs_best_standard", variant.name()), worst);
        }
    }
    add_mix_figures(&mut figures, "", trials, Workload::Mix);
    add_mix_figures(&mut figures, "long_", trials, Workload::Long);
    figures.add("hsp_static_vs_static", against_static(HspStatic));
    for loops in Workload::LOOPS {
        for variant in SCHEDULES {
            let name = format!("{}_{}_vs_best_standard", loops.name(), variant.name());
            figures.add(name, speed(trials, loops, variant, &STANDARD));
        }
    }
    figures
}

#[cfg(test)]
mod tests {
    use super::*;
    use Workload::*;

    fn figure(rows: &[(Workload, Variant, [f64; 2])], wanted: &str) -> Option<f64> {
        let figures = all(&Trials::with_times(rows.to_vec())).json();
        figures.get(wanted)?.as_f64()
    }

    #[test]
    fn a_schedule_is_judged_by_its_worst_loop() {
        let times = [[6., 4., 5., 4.], [8., 4., 6., 5.], [6., 20., 5., 4.]];
        let mut rows = Vec::new();
        for (workload, times) in Workload::LOOPS.into_iter().zip(times) {
            let each = [Static, Dynamic, Guided, Aid].into_iter().zip(times);
            rows.extend(each.map(|(variant, time)| (workload, variant, [time; 2])));
        }
        assert_eq!(figure(&rows, "aid_vs_static"), Some(1.5));
        assert_eq!(figure(&rows, "aid_vs_best_standard"), Some(0.8));
        assert_eq!(figure(&rows, "dynamic_vs_best_standard"), Some(0.25));
        assert_eq!(figure(&rows[1..], "aid_vs_best_standard"), None);
    }

    #[test]
    fn a_schedule_has_its_better_wait_policy() {
        let times = [
            (Static, 6.),
            (StaticPassive, 5.),
            (Dynamic, 2.),
            (DynamicPassive, 3.),
            (Guided, 9.),
            (Aid, 4.),
        ];
        let rows = times.map(|(variant, time)| (Even, variant, [time; 2]));
        assert_eq!(figure(&rows, "aid_vs_static"), Some(1.25));
        assert_eq!(figure(&rows, "even_aid_vs_best_standard"), Some(0.5));
        assert_eq!(figure(&rows, "even_static_vs_best_standard"), Some(0.4));
    }

    #[test]
    fn the_cut_compares_mean_slowdowns_with_the_better_baseline() {
        let rows = [
            (Mix, Alone, [1., 4.]),
            (Mix, StockSpinning, [3., 4.]),
            (Mix, Stock, [1., 16.]),
            (Mix, Aid, [1., 8.]),
        ];
        assert_eq!(figure(&rows, "hsp_antt_cut"), Some(0.25));
        assert_eq!(figure(&rows, "stock_antt"), Some(2.0));
        assert_eq!(figure(&rows, "stock_passive_antt"), Some(2.5));
        assert_eq!(figure(&rows[1..], "hsp_antt_cut"), None);
    }
}
