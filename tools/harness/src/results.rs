// SPDX-License-Identifier: GPL-2.0

//! All that a comparison has measured.

use crate::launch::Run;
use crate::workload::{Member, Workload};
use corral::CpuSet;
use corral_sim::untrusted::printable;
use std::cell::OnceCell;

/// The place of stock Linux among the variants.
pub(crate) const STOCK: usize = 0;

/// What a trial runs: a program or a variant, by its place in the workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    WarmUp(usize),
    Alone(usize),
    /// Alone on the small cores, for the aggregate speedup.
    Small(usize),
    Mix(usize),
}

pub(crate) struct Trial {
    /// From 0.
    pub(crate) repeat: usize,
    pub(crate) step: Step,
    /// Only a complete trial counts in the figures.
    pub(crate) is_complete: bool,
    /// The finished runs of each of the step's members.
    pub(crate) runs: Vec<Vec<Run>>,
}

/// The machine on which the trials ran.
#[derive(Default)]
pub(crate) struct Facts {
    pub(crate) kernel: String,
    /// Those that the programs may use by default.
    pub(crate) cpus: CpuSet,
    /// Empty if there is one kind of core.
    pub(crate) small_cpus: CpuSet,
    /// The testbed stands in for some of the hardware.
    pub(crate) is_modelled: bool,
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Complete,
    Interrupted,
    /// The reason is fit to print.
    Failed(String),
}

pub struct Results {
    pub(crate) workload: Workload,
    pub(crate) facts: Facts,
    /// For each variant, the value of every `PLUGIN.PARAMETER`.
    pub(crate) parameters: Vec<Vec<(String, String)>>,
    /// What the reader should know, fit to print.
    pub(crate) notes: Vec<String>,
    /// In the order in which they ran.
    pub(crate) trials: Vec<Trial>,
    pub ending: Ending,
    /// The largest significant p-value, if any. The first verdict works it out, after all trials.
    pub(crate) significance: OnceCell<Option<f64>>,
}

impl Step {
    pub(crate) fn members(self, workload: &Workload) -> Vec<Member> {
        match self {
            Self::WarmUp(program) | Self::Alone(program) | Self::Small(program) => {
                vec![Member { program, copy: 1 }]
            }
            Self::Mix(_) => workload.members(),
        }
    }

    pub(crate) fn title(self, workload: &Workload) -> String {
        let name = |program: usize| &workload.programs[program].name;
        printable(&match self {
            Self::WarmUp(program) => format!("{} warming up", name(program)),
            Self::Alone(program) => format!("{} alone", name(program)),
            Self::Small(program) => format!("{} alone on small cores", name(program)),
            Self::Mix(variant) => format!("the mix under {}", workload.variants[variant].name),
        })
    }
}

impl Results {
    pub(crate) fn evidence(&self) -> &'static str {
        match self.facts.is_modelled {
            true => "modelled",
            false => "measured",
        }
    }

    /// The complete trials of `step`, one for each repeat.
    pub(crate) fn of(&self, step: Step) -> impl Iterator<Item = &Trial> {
        (self.trials.iter()).filter(move |it| it.step == step && it.is_complete)
    }

    /// Whether any run has finished, other than to warm up.
    pub fn has_runs(&self) -> bool {
        self.of(Step::Alone(0)).next().is_some()
    }

    /// Whether a mix has finished, which gives slowdowns.
    pub fn has_figures(&self) -> bool {
        self.of(Step::Mix(STOCK)).next().is_some()
    }
}
