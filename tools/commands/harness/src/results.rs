// SPDX-License-Identifier: GPL-2.0

//! All that a comparison has measured.

use crate::launch::Run;
use crate::workload::{Member, Service, Workload};
use corral::CpuSet;
use corral_io::escape::printable;
use std::{collections::BTreeMap, sync::OnceLock, time::SystemTime};

/// The index of stock Linux among the variants.
pub(crate) const STOCK: usize = 0;

/// What a trial runs: a program or a variant, by its index in the workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    WarmUp(usize),
    Alone(usize),
    /// Alone on the small cores, for the aggregate speedup.
    Small(usize),
    ServiceWarmUp,
    /// The service under its load, with no program.
    ServiceAlone,
    Mix(usize),
}

/// A finished run of the load generator.
pub(crate) struct LoadRun {
    pub(crate) run: Run,
    /// In milliseconds, for each of the workload's percentiles.
    pub(crate) latencies: Vec<f64>,
}

pub(crate) struct Trial {
    /// From 0.
    pub(crate) repeat: usize,
    pub(crate) step: Step,
    /// Only a complete trial counts in the metrics.
    pub(crate) is_complete: bool,
    /// The finished runs of each of the step's members.
    pub(crate) runs: Vec<Vec<Run>>,
    /// Empty if the step has no service.
    pub(crate) load: Vec<LoadRun>,
}

/// The machine on which the trials ran.
#[derive(Default)]
pub(crate) struct HostInfo {
    pub(crate) name: String,
    pub(crate) cpu_model: Option<String>,
    pub(crate) kernel: String,
    /// Those that the programs may use by default.
    pub(crate) cpus: CpuSet,
    /// Empty if there is one kind of core.
    pub(crate) small_cpus: CpuSet,
    /// The testbed stands in for some of the hardware.
    pub(crate) is_modelled: bool,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Complete,
    Interrupted,
    /// The reason is fit to print.
    Failed(String),
}

pub struct Results {
    pub(crate) workload: Workload,
    pub(crate) host: HostInfo,
    pub(crate) start: SystemTime,
    /// For each variant, the value of every `PLUGIN.PARAMETER`.
    pub(crate) parameters: Vec<BTreeMap<String, String>>,
    /// What the reader should know, fit to print.
    pub(crate) notes: Vec<String>,
    /// In the order in which they ran.
    pub(crate) trials: Vec<Trial>,
    pub outcome: Outcome,
    /// The largest significant p-value, if any. The first verdict works it out, after all trials.
    pub(crate) significance: OnceLock<Option<f64>>,
}

impl Step {
    pub(crate) fn members(self, workload: &Workload) -> Vec<Member> {
        match self {
            Self::WarmUp(program) | Self::Alone(program) | Self::Small(program) => {
                vec![Member { program, copy: 1 }]
            }
            Self::ServiceWarmUp | Self::ServiceAlone => Vec::new(),
            Self::Mix(_) => workload.members(),
        }
    }

    /// The service, if it runs in this step.
    pub(crate) fn service(self, workload: &Workload) -> Option<&Service> {
        match self {
            Self::WarmUp(_) | Self::Alone(_) | Self::Small(_) => None,
            Self::ServiceWarmUp | Self::ServiceAlone | Self::Mix(_) => workload.service.as_ref(),
        }
    }

    pub(crate) fn title(self, workload: &Workload) -> String {
        let name = |program: usize| &workload.programs[program].name;
        printable(&match self {
            Self::WarmUp(program) => format!("{} warming up", name(program)),
            Self::Alone(program) => format!("{} alone", name(program)),
            Self::Small(program) => format!("{} alone on small cores", name(program)),
            Self::ServiceWarmUp => "the service warming up".into(),
            Self::ServiceAlone => "the service alone".into(),
            Self::Mix(variant) => format!("the mix under {}", workload.variants[variant].name),
        })
    }
}

impl Results {
    pub(crate) fn evidence(&self) -> &'static str {
        if self.host.is_modelled {
            "modelled"
        } else {
            "measured"
        }
    }

    pub(crate) fn is_hybrid(&self) -> bool {
        !self.host.small_cpus.is_empty()
    }

    /// The complete trials of `step`, one for each repeat.
    pub(crate) fn trials_of(&self, step: Step) -> impl Iterator<Item = &Trial> {
        let trials = self.trials.iter();
        trials.filter(move |trial| trial.step == step && trial.is_complete)
    }

    /// Whether any run has finished, other than to warm up.
    pub fn has_runs(&self) -> bool {
        let has_finished = |step| self.trials_of(step).next().is_some();
        has_finished(Step::ServiceAlone) || has_finished(Step::Alone(0))
    }

    /// Whether a mix has finished, which gives slowdowns.
    pub fn has_mix(&self) -> bool {
        self.trials_of(Step::Mix(STOCK)).next().is_some()
    }
}
