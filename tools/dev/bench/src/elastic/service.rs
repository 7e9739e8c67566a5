// SPDX-License-Identifier: GPL-2.0

//! The service part of the elastic benchmark: what does a batch job do to the latency of a service?

use super::window::{self, numbers};
use crate::job::{Job, CORRALCTL_RUN, PASSIVE};
use crate::stats::{quotients, ratio_of};
use crate::trials::{self, Case};
use crate::{figures::Figures, inputs, plugin::OnDemand, programs::Program, system};
use anyhow::Result;
use corral_harness::cgroup::Cgroup;
use corral_stats::geometric_mean;
use serde::Serialize;
use std::time::Duration;

/// The machines on which it runs. The figures of the first have no machine in their names.
pub const MACHINES: [&str; 3] = ["even8", "even32", "smt8"];

/// On a lockstep CPU a request takes 0.66 ms, and the batch's loop 1.3 ms on all CPUs.
const STEPS_PER_REQUEST: u64 = 1500;
const ITERATIONS_PER_CPU: usize = 21;
const STEPS_PER_ITERATION: u64 = 140;
const CPUS_PER_WORKER: usize = 2;
/// The window lasts this long divided by the workers, which gives 3,200 requests on any machine.
const WORKER_TIME: Duration = Duration::from_secs(16);

/// Where the batch's cgroup is. The service's is always a child of the root.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Layout {
    Top,
    /// One level down, as a job in `user.slice` is.
    Nested,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum Variant {
    /// There is no batch.
    Alone,
    /// Nothing is set, except that OpenMP waits passively.
    Stock,
    /// The batch's cgroup has cpu.idle set, and OpenMP waits passively.
    CpuIdle,
    /// The same with OpenMP's default wait policy.
    CpuIdleSpinning,
    /// The batch is started by `corralctl run`.
    Elastic,
    /// Its cgroup is written to `borrow`, it has no preload, and OpenMP waits passively.
    Rule,
    /// The same with OpenMP's default wait policy.
    RuleSpinning,
}

const CPU_IDLE: [Variant; 2] = [Variant::CpuIdle, Variant::CpuIdleSpinning];

impl Variant {
    fn has_plugin(self) -> bool {
        matches!(self, Self::Elastic | Self::Rule | Self::RuleSpinning)
    }
}

type Options = crate::options::Options<Layout, Variant>;
type Trials = trials::Trials<Layout, Variant, Outcome>;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: Options,
    /// The name of this machine.
    #[arg(long, value_parser = MACHINES)]
    machine: String,
}

/// The service's latency, and the batch's throughput.
#[derive(Serialize)]
struct Outcome {
    p50_us: f64,
    p99_us: f64,
    regions_per_second: f64,
}

impl trials::Outcome for Outcome {}

/// That of the results on `machine`.
pub fn name(machine: &str) -> String {
    format!("elastic-service-{machine}")
}

pub fn run(Arguments { options, machine }: &Arguments) -> Result<()> {
    system::ensure_stock()?;
    inputs::enter_scratch_folder()?;
    let service = Cgroup::new("service")?;
    service.write("../cgroup.subtree_control", "+cpu")?;
    let (top, parent) = (Cgroup::new("batch")?, Cgroup::new("user")?);
    parent.write("cgroup.subtree_control", "+cpu")?;
    let nested = Cgroup::new("user/batch")?;

    let mut cases = options.schedule(Variant::has_plugin);
    cases.retain(|&(_, layout, variant)| (layout, variant) != (Layout::Nested, Variant::Alone));
    let mut trials = Trials::new(cases.len());
    let mut plugin = OnDemand::new(|| super::load(&options.settings, &service, &top));
    let measured = trials.run(&cases, |case @ (_, layout, variant)| {
        let batch = if layout == Layout::Top { &top } else { &nested };
        let has_rule = matches!(variant, Variant::Rule | Variant::RuleSpinning);
        plugin.run(variant.has_plugin(), |_| {
            super::borrow_if(has_rule, batch, || measure(options, case, &service, batch))
        })
    });
    let (results, name) = (&options.results, name(machine));
    results.save_runs(&name, &trials).and(measured)?;
    plugin.unload()?;
    let figures = figures(&trials, machine);
    // The emulator models how hyperthreads slow each other.
    let kind = if machine == "smt8" {
        "modelled"
    } else {
        "measured"
    };
    let title = format!("A service beside a batch job on {machine} ({kind})");
    figures.print(&title)?;
    results.save_figures(&name, &figures, &[])
}

/// The service for a machine with `cpus`, which measures itself over `window`.
pub fn server(cpus: usize, speed: u64, seed: usize, window: &str) -> Program {
    let (workers, steps) = (cpus.div_ceil(CPUS_PER_WORKER), STEPS_PER_REQUEST * speed);
    let command = format!("bench-service {workers} {steps} {seed} {window}");
    Program::new("service", command)
}

fn measure(
    options: &Options,
    (seed, _, variant): Case<Layout, Variant>,
    service: &Cgroup,
    batch: &Cgroup,
) -> Result<Outcome> {
    let cpus = system::cpus()?;
    let (workers, iterations) = (cpus.div_ceil(CPUS_PER_WORKER), cpus * ITERATIONS_PER_CPU);
    super::set_idle(batch, CPU_IDLE.contains(&variant))?;

    let window = window::arguments(WORKER_TIME / workers.try_into()?, options.is_lockstep())?;
    let server = server(cpus, options.speed, seed, &window);
    let iteration = STEPS_PER_ITERATION * options.speed;
    let loops = format!("bench-regions dynamic {iterations} {iteration} {window}");
    let loops = Program::new("batch", loops);
    let mut job = Job::new(&loops, batch);
    match variant {
        Variant::Stock | Variant::CpuIdle | Variant::Rule => job.environment = &[PASSIVE],
        Variant::Elastic => job.launcher = CORRALCTL_RUN,
        Variant::Alone | Variant::CpuIdleSpinning | Variant::RuleSpinning => {}
    }

    let serving = Job::new(&server, service).start("latency")?;
    let mut regions_per_second = 0.0;
    if variant != Variant::Alone {
        job.start("throughput")?.finish()?;
        [regions_per_second] = numbers("throughput")?;
    }
    serving.finish()?;
    let [p50_us, p99_us] = numbers("latency")?;
    Ok(Outcome {
        p50_us,
        p99_us,
        regions_per_second,
    })
}

/// The baselines always have their batch at the top, where `cpu.idle` works best. Of its two wait
/// policies each figure takes the one that does better.
fn figures(trials: &Trials, machine: &str) -> Figures {
    let p99: fn(&Outcome) -> f64 = |outcome| outcome.p99_us;
    let throughput: fn(&Outcome) -> f64 = |outcome| outcome.regions_per_second;
    let [idle_p99, idle_throughput] = [(p99, 1.0), (throughput, -1.0)].map(|(value, sign)| {
        let all = CPU_IDLE.map(|variant| trials.values(Layout::Top, variant, value));
        let badness = |values: &Vec<f64>| sign * geometric_mean(values);
        let present = all.into_iter().filter(|values| !values.is_empty());
        let best = present.min_by(|one, other| badness(one).total_cmp(&badness(other)));
        best.unwrap_or_default()
    });
    let alone = trials.values(Layout::Top, Variant::Alone, p99);

    let mut figures = Figures::default();
    let prefix = match machine {
        "even8" => "service".into(),
        other => format!("service_{other}"),
    };
    let mut add = |name: &str, above: &[f64], below: &[f64]| {
        figures.add(format!("{prefix}{name}"), ratio_of(quotients(above, below)));
    };
    add("_cpu_idle_p99_vs_alone", &idle_p99, &alone);
    for (layout, place) in [(Layout::Top, ""), (Layout::Nested, "_nested")] {
        for (variant, way) in [
            (Variant::Elastic, ""),
            (Variant::Rule, "_rule"),
            (Variant::RuleSpinning, "_rule_spinning"),
        ] {
            for (name, value, baseline) in [
                ("p99_vs_alone", p99, &alone),
                ("p99_vs_cpu_idle", p99, &idle_p99),
                ("batch_vs_cpu_idle", throughput, &idle_throughput),
            ] {
                let own = trials.values(layout, variant, value);
                add(&format!("{place}{way}_{name}"), &own, baseline);
            }
        }
    }
    figures
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_figure_has_the_better_wait_policy_of_a_top_level_cpu_idle() {
        let rows = [
            (Layout::Top, Variant::Alone, (1000.0, 0.0)),
            (Layout::Top, Variant::CpuIdle, (1600.0, 500.0)),
            (Layout::Top, Variant::CpuIdleSpinning, (2000.0, 800.0)),
            (Layout::Nested, Variant::CpuIdle, (1.0, 9000.0)),
            (Layout::Nested, Variant::Elastic, (1200.0, 600.0)),
        ];
        let trials = Trials::with(rows, |(p99_us, regions_per_second)| Outcome {
            p50_us: 0.0,
            p99_us,
            regions_per_second,
        });
        let expected = [
            "service_smt8_cpu_idle_p99_vs_alone 1.600",
            "service_smt8_nested_p99_vs_alone 1.200",
            "service_smt8_nested_p99_vs_cpu_idle 0.750",
            "service_smt8_nested_batch_vs_cpu_idle 0.750",
        ];
        assert_eq!(figures(&trials, "smt8").lines(), expected);
    }
}
