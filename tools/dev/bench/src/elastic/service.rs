// SPDX-License-Identifier: GPL-2.0

//! The service part of the elastic benchmark: what does a batch job do to the latency of a service?

use super::window::{self, numbers};
use crate::cgroup::Cgroup;
use crate::inputs;
use crate::job::{Job, Program, PASSIVE};
use crate::options::name;
use crate::plugin::{self, Plugin};
use crate::schedule::save;
use anyhow::Result;
use corral_stats::{flat_object, geometric_mean, Ratio};
use serde_json::{json, Value};
use std::time::Duration;
use std::{path, thread};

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

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    common: crate::options::Options<Layout, Variant>,
    /// The name of this machine.
    #[arg(long, value_parser = MACHINES)]
    machine: String,
}

/// What one run has shown.
struct Trial {
    layout: Layout,
    variant: Variant,
    repeat: usize,
    p50_us: f64,
    p99_us: f64,
    regions_per_second: f64,
}

pub fn file(machine: &str) -> String {
    format!("elastic-service-{machine}.json")
}

pub fn run(Options { common, machine }: &Options) -> Result<()> {
    plugin::ensure_absent()?;
    let folder = common.results.as_ref().map(path::absolute).transpose()?;
    inputs::enter_scratch_folder()?;
    let service = Cgroup::new("service")?;
    service.write("../cgroup.subtree_control", "+cpu")?;
    let (top, parent) = (Cgroup::new("batch")?, Cgroup::new("user")?);
    parent.write("cgroup.subtree_control", "+cpu")?;
    let nested = Cgroup::new("user/batch")?;

    println!("\nA service beside a batch job on {machine} (measured)\n");
    println!("layout  variant             p50, us   p99, us  regions/s");
    let (mut trials, mut plugin) = (Vec::new(), None);
    for repeat in 0..common.repeats() {
        for (layout, variant) in common.schedule(repeat, |variant| variant.has_plugin()) {
            if (layout, variant) == (Layout::Nested, Variant::Alone) {
                continue;
            }
            let load = || super::load_plugin(&common.settings, &service, &top);
            plugin::keep_loaded_if(variant.has_plugin(), &mut plugin, load)?;
            let batch = if layout == Layout::Top { &top } else { &nested };
            let has_rule = matches!(variant, Variant::Rule | Variant::RuleSpinning);
            let measure = || measure(common, variant, repeat, &service, batch);
            let [p50_us, p99_us, regions_per_second] = super::borrow_if(has_rule, batch, measure)?;
            plugin.as_ref().map(Plugin::ensure_running).transpose()?;
            println!(
                "{:8}{:18}{p50_us:9.0} {p99_us:9.0} {regions_per_second:10.1}",
                name(layout),
                name(variant)
            );
            trials.push(Trial {
                layout,
                variant,
                repeat,
                p50_us,
                p99_us,
                regions_per_second,
            });
        }
    }
    plugin.map_or(Ok(()), Plugin::unload)?;

    println!();
    let figures = figures(&trials, machine);
    for (name, ratio) in &figures {
        println!("{name:56}{ratio}");
    }
    if let Some(folder) = &folder {
        let runs = format!("elastic-service-{machine}-runs.json");
        save(folder, &runs, &trials.iter().map(raw_run).collect())?;
        save(folder, &file(machine), &flat_object(figures).into())?;
    }
    Ok(())
}

/// The service for a machine with `cpus`, which measures itself over `window`.
pub fn server(cpus: usize, speed: u64, seed: usize, window: &str) -> Program {
    let (workers, steps) = (cpus.div_ceil(CPUS_PER_WORKER), STEPS_PER_REQUEST * speed);
    Program::new(
        "service",
        &format!("bench-service {workers} {steps} {seed} {window}"),
    )
}

/// The median and the 99th percentile of the service's latency, and the batch's throughput.
fn measure(
    options: &crate::options::Options<Layout, Variant>,
    variant: Variant,
    seed: usize,
    service: &Cgroup,
    batch: &Cgroup,
) -> Result<[f64; 3]> {
    let cpus = thread::available_parallelism()?.get();
    let (workers, iterations) = (cpus.div_ceil(CPUS_PER_WORKER), cpus * ITERATIONS_PER_CPU);
    let is_idle = CPU_IDLE.contains(&variant);
    batch.write("cpu.idle", &u8::from(is_idle).to_string())?;

    let window = window::arguments(WORKER_TIME / workers.try_into()?, options.is_lockstep())?;
    let server = server(cpus, options.speed(), seed, &window);
    let iteration = STEPS_PER_ITERATION * options.speed();
    let loops = format!("bench-regions dynamic {iterations} {iteration} {window}");
    let loops = Program::new("batch", &loops);
    let mut job = Job::new(&loops, batch);
    match variant {
        Variant::Stock | Variant::CpuIdle | Variant::Rule => job.environment = &[PASSIVE],
        Variant::Elastic => job.launcher = &["corralctl", "run", "--"],
        Variant::Alone | Variant::CpuIdleSpinning | Variant::RuleSpinning => {}
    }

    let serving = Job::new(&server, service).start("latency".as_ref())?;
    let mut regions_per_second = 0.0;
    if variant != Variant::Alone {
        job.start("throughput".as_ref())?.finish()?;
        [regions_per_second] = numbers("throughput")?;
    }
    serving.finish()?;
    let [p50_us, p99_us] = numbers("latency")?;
    Ok([p50_us, p99_us, regions_per_second])
}

/// The baselines always have their batch at the top, where `cpu.idle` works best. Of its two wait
/// policies each figure takes the one that does better.
fn figures(trials: &[Trial], machine: &str) -> Vec<(String, Ratio)> {
    let p99: fn(&Trial) -> f64 = |trial| trial.p99_us;
    let throughput: fn(&Trial) -> f64 = |trial| trial.regions_per_second;
    let values = |layout, variant, value: fn(&Trial) -> f64| {
        let own =
            (trials.iter()).filter(|trial| (trial.layout, trial.variant) == (layout, variant));
        Vec::from_iter(own.map(value))
    };
    let [idle_p99, idle_throughput] = [(p99, 1.0), (throughput, -1.0)].map(|(value, sign)| {
        let all = CPU_IDLE.map(|variant| values(Layout::Top, variant, value));
        let badness = |values: &Vec<f64>| sign * geometric_mean(values);
        let present = all.into_iter().filter(|values| !values.is_empty());
        let best = present.min_by(|one, other| badness(one).total_cmp(&badness(other)));
        best.unwrap_or_default()
    });
    let alone = values(Layout::Top, Variant::Alone, p99);

    let mut figures = Vec::new();
    let mut add = |name: String, above: &[f64], below: &[f64]| {
        let ratios = Vec::from_iter(above.iter().zip(below).map(|(above, below)| above / below));
        figures.extend((!ratios.is_empty()).then(|| (name, Ratio::of(&ratios))));
    };
    let service = match machine {
        _ if machine == MACHINES[0] => "service".into(),
        other => format!("service_{other}"),
    };
    add(
        format!("{service}_cpu_idle_p99_vs_alone"),
        &idle_p99,
        &alone,
    );
    for (layout, place) in [(Layout::Top, ""), (Layout::Nested, "_nested")] {
        for (variant, way) in [
            (Variant::Elastic, ""),
            (Variant::Rule, "_rule"),
            (Variant::RuleSpinning, "_rule_spinning"),
        ] {
            let named = |figure| format!("{service}{place}{way}_{figure}");
            let [own_p99, own_throughput] =
                [p99, throughput].map(|value| values(layout, variant, value));
            add(named("p99_vs_alone"), &own_p99, &alone);
            add(named("p99_vs_cpu_idle"), &own_p99, &idle_p99);
            add(
                named("batch_vs_cpu_idle"),
                &own_throughput,
                &idle_throughput,
            );
        }
    }
    figures
}

fn raw_run(trial: &Trial) -> Value {
    json!({
        "layout": name(trial.layout),
        "variant": name(trial.variant),
        "repeat": trial.repeat,
        "p50_us": trial.p50_us,
        "p99_us": trial.p99_us,
        "regions_per_second": trial.regions_per_second,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_figure_has_the_better_wait_policy_of_a_top_level_cpu_idle() {
        let trials = [
            (Layout::Top, Variant::Alone, 1000.0, 0.0),
            (Layout::Top, Variant::CpuIdle, 1600.0, 500.0),
            (Layout::Top, Variant::CpuIdleSpinning, 2000.0, 800.0),
            (Layout::Nested, Variant::CpuIdle, 1.0, 9000.0),
            (Layout::Nested, Variant::Elastic, 1200.0, 600.0),
        ];
        let trials = trials.map(|(layout, variant, p99_us, regions_per_second)| Trial {
            layout,
            variant,
            repeat: 0,
            p50_us: 0.0,
            p99_us,
            regions_per_second,
        });
        let figures = figures(&trials, "smt8").into_iter();
        let lines = Vec::from_iter(figures.map(|(name, ratio)| format!("{name} {ratio}")));
        let expected = [
            "service_smt8_cpu_idle_p99_vs_alone 1.600",
            "service_smt8_nested_p99_vs_alone 1.200",
            "service_smt8_nested_p99_vs_cpu_idle 0.750",
            "service_smt8_nested_batch_vs_cpu_idle 0.750",
        ];
        assert_eq!(lines, expected);
    }
}
