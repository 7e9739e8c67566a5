// SPDX-License-Identifier: GPL-2.0

//! The figures that follow from the runs.

use super::variant::Variant::{self, *};
use super::workload::Workload;
use crate::options::name;
use crate::trials::{Trial, Trials};
use corral_stats::{mean, Ratio};

pub type Results = Trials<Workload, Variant>;

const STANDARD: [Variant; 3] = [Static, Dynamic, Guided];

fn by_value(a: &Ratio, b: &Ratio) -> std::cmp::Ordering {
    a.value.total_cmp(&b.value)
}

/// The speed of a loop program over that of the best of `baselines`, with the better wait policy
/// on both sides. There is none if one of the baselines was left out.
fn speed(
    results: &Results,
    workload: Workload,
    variant: Variant,
    baselines: &[Variant],
) -> Option<Ratio> {
    let mut rivals = Vec::new();
    for baseline in baselines {
        let policies = baseline.wait_policies();
        let first_trial = |&policy: &Variant| results.repeats(workload, policy).next();
        policies.iter().find_map(first_trial)?;
        rivals.extend(policies);
    }
    let of_policy = |policy| {
        results.compare(&[workload], policy, &rivals, |baseline, own| {
            baseline.summary(0).wall / own.summary(0).wall
        })
    };
    let speeds = variant.wait_policies().into_iter().filter_map(of_policy);
    speeds.map(|speeds| Ratio::of(&speeds)).max_by(by_value)
}

fn worst_against_best_standard(results: &Results, variant: Variant) -> Option<Ratio> {
    let each = Workload::LOOPS.map(|workload| speed(results, workload, variant, &STANDARD));
    let each: Vec<Ratio> = each.into_iter().collect::<Option<_>>()?;
    each.into_iter().min_by(by_value)
}

/// The figures of one mix, without their prefix. There are none if its programs did not run alone.
fn mix_figures(results: &Results, mix: Workload) -> Vec<(String, Option<Ratio>)> {
    let alone = Vec::from_iter(results.repeats(mix, Alone));
    if alone.is_empty() {
        return Vec::new();
    }
    // The average normalised turnaround time.
    let antt = |trial: &Trial<Workload, Variant>| {
        let slowdown = |index| trial.summary(index).wall / alone[trial.repeat].summary(index).wall;
        mean(&Vec::from_iter((0..trial.runs.len()).map(slowdown)))
    };
    let mean_antt = |variant| {
        let each = Vec::from_iter(results.repeats(mix, variant).map(antt));
        (!each.is_empty()).then(|| Ratio::of(&each))
    };
    let cut = |baseline: Variant| {
        let policies = baseline.wait_policies();
        let gains = results.compare(&[mix], Aid, &policies, |base, own| antt(base) / antt(own))?;
        Some(Ratio::of(&Vec::from_iter(gains.into_iter().map(f64::recip))).cut())
    };

    let mut figures = vec![
        ("hsp_antt_cut".into(), cut(Stock)),
        ("hsp_antt_cut_vs_pinned".into(), cut(Pinned)),
        ("hsp_antt".into(), mean_antt(Aid)),
    ];
    for baseline in [Stock, Pinned] {
        let each = Vec::from_iter(baseline.wait_policies().into_iter().map(mean_antt));
        let better = each.iter().flatten().copied().min_by(by_value);
        figures.push((format!("{}_antt", name(baseline)), better));
        for (policy, antt) in ["spinning", "passive"].into_iter().zip(each) {
            figures.push((format!("{}_{policy}_antt", name(baseline)), antt));
        }
    }
    figures
}

/// Those that the trials allow, the headlines first.
pub fn figures(results: &Results) -> Vec<(String, Ratio)> {
    let mut figures = Vec::new();
    let mut add = |name: String, ratio: Option<Ratio>| {
        figures.extend(ratio.map(|ratio| (name, ratio)));
    };
    let against_static = |variant| speed(results, Workload::Even, variant, &[Static]);
    let schedules = [Aid, Static, Dynamic, Guided];

    add("aid_vs_static".into(), against_static(Aid));
    for variant in schedules {
        let figure = format!("{}_vs_best_standard", name(variant));
        add(figure, worst_against_best_standard(results, variant));
    }
    for (prefix, mix) in [("", Workload::Mix), ("long_", Workload::Long)] {
        for (figure, ratio) in mix_figures(results, mix) {
            add(format!("{prefix}{figure}"), ratio);
        }
    }
    add("hsp_static_vs_static".into(), against_static(HspStatic));
    for workload in Workload::LOOPS {
        for variant in schedules {
            let figure = format!("{}_{}_vs_best_standard", name(workload), name(variant));
            add(figure, speed(results, workload, variant, &STANDARD));
        }
    }
    figures
}

#[cfg(test)]
mod tests {
    use super::*;
    use Workload::*;

    fn figure(rows: &[(Workload, Variant, [f64; 2])], wanted: &str) -> Option<f64> {
        let mut figures = figures(&Trials::with_times(rows.to_vec())).into_iter();
        let (_, ratio) = figures.find(|(name, _)| name == wanted)?;
        Some((ratio.value * 1000.0).round() / 1000.0)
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
