// SPDX-License-Identifier: GPL-2.0

//! The runs, and the figures that follow from them.

use super::workload::{Variant, Workload};
use crate::job::Run;
use crate::mix::Summary;
use crate::stats::{geometric_mean, mean, Ratio};

/// One variant of one workload, run once.
pub struct Trial {
    pub workload: Workload,
    pub variant: Variant,
    pub repeat: usize,
    pub programs: Vec<&'static str>,
    /// Those of each program.
    pub runs: Vec<Vec<Run>>,
}

#[derive(Default)]
pub struct Results {
    pub trials: Vec<Trial>,
}

/// Divides repeat by repeat. There is no ratio if a variant was left out.
fn ratio(above: &[f64], below: &[f64]) -> Option<Ratio> {
    let samples = Vec::from_iter(above.iter().zip(below).map(|(above, below)| above / below));
    (!samples.is_empty()).then(|| Ratio::of(&samples))
}

impl Trial {
    fn times(&self) -> impl Iterator<Item = f64> + '_ {
        self.runs.iter().map(|runs| Summary::of(runs).wall)
    }
}

impl Results {
    /// One trial for each repeat.
    pub fn repeats(&self, workload: Workload, variant: Variant) -> impl Iterator<Item = &Trial> {
        (self.trials.iter()).filter(move |it| it.workload == workload && it.variant == variant)
    }

    /// The time of a loop program in each repeat.
    fn times(&self, workload: Workload, variant: Variant) -> Vec<f64> {
        let repeats = self.repeats(workload, variant);
        repeats.flat_map(Trial::times).collect()
    }

    fn speed(&self, workload: Workload, variant: Variant, baseline: Variant) -> Option<Ratio> {
        let [own, theirs] = [variant, baseline].map(|it| self.times(workload, it));
        ratio(&theirs, &own)
    }

    /// The best is chosen over all repeats: the best of each would also be its luckiest.
    fn against_best_standard(&self, workload: Workload, variant: Variant) -> Option<Ratio> {
        let times = Variant::STANDARD.map(|standard| self.times(workload, standard));
        let best = (times.iter()).min_by(|a, b| geometric_mean(a).total_cmp(&geometric_mean(b)))?;
        let is_complete = times.iter().all(|times| !times.is_empty());
        ratio(best, &self.times(workload, variant)).filter(|_| is_complete)
    }

    fn worst_against_best_standard(&self, variant: Variant) -> Option<Ratio> {
        let each = Workload::LOOPS.map(|workload| self.against_best_standard(workload, variant));
        let each: Vec<Ratio> = each.into_iter().collect::<Option<_>>()?;
        each.into_iter().min_by(|a, b| a.value.total_cmp(&b.value))
    }

    /// A mix's average normalised turnaround time in each repeat.
    fn antt(&self, mix: Workload, variant: Variant) -> Vec<f64> {
        let [alone, shared] = [Variant::Alone, variant].map(|it| self.repeats(mix, it));
        let of_repeat = |(alone, shared): (&Trial, &Trial)| {
            let pairs = shared.times().zip(alone.times());
            mean(&Vec::from_iter(pairs.map(|(shared, alone)| shared / alone)))
        };
        alone.zip(shared).map(of_repeat).collect()
    }

    /// Those that the trials allow, the headlines first.
    pub fn figures(&self) -> Vec<(String, Ratio)> {
        use Variant::{Aid, Dynamic, Guided, HspStatic, Static, Stock};
        let mut figures = Vec::new();
        let mut add = |name: &str, ratio: Option<Ratio>| {
            figures.extend(ratio.map(|ratio| (name.to_string(), ratio)));
        };
        let schedules = [Aid, Static, Dynamic, Guided];

        add("aid_vs_static", self.speed(Workload::Even, Aid, Static));
        for variant in schedules {
            let name = format!("{}_vs_best_standard", variant.name());
            add(&name, self.worst_against_best_standard(variant));
        }
        for (prefix, mix) in [("", Workload::Mix), ("long_", Workload::Long)] {
            let (hsp, stock) = (self.antt(mix, Aid), self.antt(mix, Stock));
            let cut = ratio(&hsp, &stock).map(Ratio::cut);
            add(&format!("{prefix}hsp_antt_cut"), cut);
            for (name, antt) in [("hsp", hsp), ("stock", stock)] {
                let antt = (!antt.is_empty()).then(|| Ratio::of(&antt));
                add(&format!("{prefix}{name}_antt"), antt);
            }
        }
        let hsp_alone = self.speed(Workload::Even, HspStatic, Static);
        add("hsp_static_vs_static", hsp_alone);
        for workload in Workload::LOOPS {
            for variant in schedules {
                let name = format!("{}_{}_vs_best_standard", workload.name(), variant.name());
                add(&name, self.against_best_standard(workload, variant));
            }
        }
        figures
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use {Variant::*, Workload::*};

    fn figure(rows: &[(Workload, Variant, &[f64])], name: &str) -> Option<f64> {
        let run = |&wall| Run {
            wall,
            cpu: 0.0,
            waiting: 0.0,
        };
        let trials = rows.iter().map(|&(workload, variant, times)| Trial {
            workload,
            variant,
            repeat: 0,
            programs: Vec::new(),
            runs: times.iter().map(|time| vec![run(time)]).collect(),
        });
        let trials = trials.collect();
        let mut figures = Results { trials }.figures().into_iter();
        let (_, ratio) = figures.find(|(it, _)| it == name)?;
        Some((ratio.value * 1000.0).round() / 1000.0)
    }

    #[test]
    fn a_schedule_is_judged_by_its_worst_loop() {
        let times = [[6., 4., 5., 4.], [8., 4., 6., 5.], [6., 20., 5., 4.]];
        let mut rows = Vec::new();
        for (workload, times) in Workload::LOOPS.into_iter().zip(&times) {
            let each = [Static, Dynamic, Guided, Aid]
                .into_iter()
                .zip(times.chunks(1));
            rows.extend(each.map(|(variant, time)| (workload, variant, time)));
        }
        assert_eq!(figure(&rows, "aid_vs_static"), Some(1.5));
        assert_eq!(figure(&rows, "aid_vs_best_standard"), Some(0.8));
        assert_eq!(figure(&rows, "dynamic_vs_best_standard"), Some(0.25));
        assert_eq!(figure(&rows[1..], "aid_vs_best_standard"), None);
    }

    #[test]
    fn the_cut_compares_mean_slowdowns() {
        let rows: [(_, _, &[f64]); 3] = [
            (Mix, Alone, &[1., 2., 4.]),
            (Mix, Stock, &[2., 4., 4.]),
            (Mix, Aid, &[1., 2., 8.]),
        ];
        assert_eq!(figure(&rows, "hsp_antt_cut"), Some(0.2));
    }
}
