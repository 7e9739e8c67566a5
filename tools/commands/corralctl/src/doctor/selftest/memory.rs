// SPDX-License-Identifier: GPL-2.0

//! The self-tests of masks, monitors, caps and the peak bandwidth. All run under the profiler.

use super::{
    microbenchmark::{
        Loop,
        Microbenchmark::{Chase, Mix, Modify},
        LINE_BYTES,
    },
    runner::{on_cpu, prepare, Meter, Runner},
    verdict::{self, SEND_THE_REPORT},
};
use crate::{
    doctor::{Figure, Finding, Status},
    sysfs,
};
use anyhow::{Context, Result};
use corral::Details;
use corral_control::Transaction;
use std::time::{Duration, Instant};

/// The kernel reads the monitors at the first decision after 250 ms.
const MONITOR_INTERVAL: Duration = Duration::from_millis(310);
/// Intel's delay is adjusted once in each interval.
const MAX_CAP_INTERVALS: u32 = 12;
/// What a new mask may take to reach a running thread: a decision and a tick.
const MASK_LATENCY: Duration = Duration::from_millis(100);
const MASK_SLICE: Duration = Duration::from_millis(10);
const MAX_CHASE_BYTES: usize = 256 << 20;
const ONE_WAY: &str = "the cache has only one way";

/// Half of the cache fits in all ways with room to spare, and not in one.
fn prepare_chase(runner: &Runner, cpu: u32) -> Result<Loop> {
    let bytes = (runner.cache_bytes(cpu)? / 2).min(MAX_CHASE_BYTES);
    prepare(Chase, cpu, bytes)
}

fn megabytes(lines: f64) -> f64 {
    lines * LINE_BYTES as f64 / 1e6
}

/// The MB/s of the lines that the loops visit, and what the monitors say of an interval of that.
fn monitor(meter: &Meter<'_>) -> Result<(f64, Details)> {
    let visited_mbps = megabytes(meter.speed_over(2 * MONITOR_INTERVAL)?);
    let device = sysfs::open_device()?.context("Corral is not loaded")?;
    let id = sysfs::read("plugins/profiler/application")?;
    Ok((visited_mbps, device.details(id)?))
}

fn monitored_mbps(details: &Details) -> f64 {
    details.bandwidth_mbps.map_or(f64::NAN, f64::from)
}

pub(super) fn cache_mask(runner: &mut Runner) -> Result<Finding> {
    let (cpu, profiler) = (runner.fastest()?, runner.profiler()?);
    let ways: u32 = profiler.statistic("cache_ways")?;
    if ways < 2 {
        return Ok(Status::Skipped.with(ONE_WAY));
    }
    let speed_with = |ways: u32| -> Result<f64> {
        profiler.set("ways", ways)?;
        let speed = runner.time(&mut prepare_chase(runner, cpu)?)?;
        if !runner.follows_profiles {
            return Ok(speed);
        }
        profiler.await_decision()?;
        Ok(profiler.statistic::<f64>("instructions")? / profiler.statistic::<f64>("cycles")?)
    };
    // The narrow mask goes first: it would not evict what a wide one had left in other ways.
    let (narrow, wide) = (speed_with(1)?, speed_with(ways)?);
    let (what, compared) = ("a cache-bound loop", format!("with {ways} ways as with 1"));
    let cure = "if masks have no effect (see events/altered_masks), use neither lfoc, dc nor fair";
    Ok(verdict::speedup(what, wide / narrow, &compared, cure))
}

/// A mask limits fills, not hits. So a wider one should take a few passes over the working set to
/// pay off, and a narrower one may not act until another program evicts the old lines.
pub(super) fn mask_delay(runner: &mut Runner) -> Result<Finding> {
    const PASSES: f64 = 4.0;
    let (cpu, profiler) = (runner.fastest()?, runner.profiler()?);
    let ways: u32 = profiler.statistic("cache_ways")?;
    if ways < 2 {
        return Ok(Status::Skipped.with(ONE_WAY));
    }
    flush_cache(runner, cpu)?;
    profiler.set("ways", 1)?;
    let mut chase = prepare_chase(runner, cpu)?;
    let lines = chase.lines();
    let figures = runner.while_running([&mut chase], |meter| {
        let narrow = meter.speed()?;
        let allowed = MASK_LATENCY + Duration::try_from_secs_f64(PASSES * lines as f64 / narrow)?;
        let (start, mut speeds) = (Instant::now(), Vec::new());
        sysfs::write("plugins/profiler/ways", ways)?;
        while start.elapsed() < allowed * 3 / 2 {
            speeds.push((meter.speed_over(MASK_SLICE)?, start.elapsed()));
        }
        let wide = meter.speed()?;
        profiler.set("ways", 1)?;
        let narrowed = meter.speed()?;

        let has_gained = |(speed, _): &&(f64, Duration)| *speed >= narrow + 0.8 * (wide - narrow);
        let delay = speeds.iter().find(has_gained).filter(|_| wide > narrow);
        let milliseconds = |time: Duration| time.as_secs_f64() * 1e3;
        let delay_ms = delay.map_or(f64::NAN, |&(_, time)| milliseconds(time));
        let kept = (narrowed - narrow) / (wide - narrow);
        Ok([
            Figure::new("ms until a wider mask had paid off", delay_ms)
                .between(0.0, milliseconds(allowed)),
            Figure::new("share of that gain that outlasted the mask", kept),
        ])
    })?;
    Ok(verdict::judge(figures, SEND_THE_REPORT))
}

/// Replaces what the cache of `cpu` holds, as far as the mask in force allows.
fn flush_cache(runner: &Runner, cpu: u32) -> Result<()> {
    let mut stream = runner.prepare_stream(cpu)?;
    let lines = stream.lines();
    runner.while_running([&mut stream], |meter| meter.await_steps(lines))
}

/// A line counts for the monitor under which it was filled. So the working set is first evicted,
/// under no monitor.
pub(super) fn occupancy(runner: &mut Runner) -> Result<Finding> {
    let mut figures = Vec::new();
    for (node, cpu) in runner.nodes() {
        // This thread's own lines would otherwise count on another cache.
        figures.push(on_cpu(cpu, || {
            let mut chase = prepare_chase(runner, cpu)?;
            let lines = chase.lines();
            flush_cache(runner, cpu)?;
            let _profiler = runner.profiler()?;
            let (_, details) = runner.while_running([&mut chase], |meter| {
                meter.await_steps(lines)?;
                monitor(meter)
            })?;
            let held = details
                .occupancy_bytes
                .map_or(f64::NAN, |bytes| bytes as f64);
            let figure = Figure::new(format!("KiB held on node {node}"), held / 1024.0);
            // Some of it is in an L2 only, and the kernel's lines count too.
            Ok(figure.near((lines * LINE_BYTES / 1024) as f64, 0.5))
        })?);
    }
    Ok(verdict::judge(figures, SEND_THE_REPORT))
}

/// Each node is tried, since with Sub-NUMA clustering each has monitors of its own.
pub(super) fn traffic(runner: &mut Runner) -> Result<Finding> {
    let _profiler = runner.profiler()?;
    let mut figures = Vec::new();
    for (index, (node, cpu)) in runner.nodes().into_iter().enumerate() {
        let mut stream = runner.prepare_stream(cpu)?;
        let mut compare = |stream: &mut Loop, verb, transfers: f64| -> Result<()> {
            let (visited_mbps, details) = runner.while_running([stream], monitor)?;
            let figure = Figure::new(
                format!("MB/s {verb} on node {node}"),
                monitored_mbps(&details),
            );
            figures.push(figure.near(visited_mbps * transfers, 0.25));
            Ok(())
        };
        compare(&mut stream, "reading", 1.0)?;
        if index == 0 {
            stream.benchmark = Modify;
            compare(&mut stream, "modifying", 2.0)?;
        }
    }
    Ok(verdict::judge(figures, SEND_THE_REPORT))
}

/// The loop's own speed is the judge, so that a monitor's error cannot hide the cap's.
pub(super) fn cap(runner: &mut Runner) -> Result<Finding> {
    const MOST_OF_CAP: f64 = 1.25;
    /// Intel's steps are coarse, and Corral takes the one below the cap.
    const LEAST_OF_CAP: f64 = 0.4;
    let (cpu, profiler) = (runner.fastest()?, runner.profiler()?);
    let mut stream = runner.prepare_stream(cpu)?;
    let mut changes = Transaction::default();
    let figures = runner.while_running([&mut stream], |meter| {
        let free_mbps = megabytes(meter.speed()?);
        let cap_mbps = (free_mbps / 2.0).ceil();
        changes.set_parameter("profiler", "cap_mbps", &cap_mbps.to_string())?;
        profiler.await_decision()?;
        let (mut mbps, mut intervals_within) = (free_mbps, 0);
        let allowed = cap_mbps * LEAST_OF_CAP..=cap_mbps * MOST_OF_CAP;
        for _ in 0..MAX_CAP_INTERVALS {
            mbps = megabytes(meter.speed_over(MONITOR_INTERVAL)?);
            intervals_within = if allowed.contains(&mbps) {
                intervals_within + 1
            } else {
                0
            };
            if intervals_within == 2 {
                break;
            }
        }
        let capped = Figure::new("MB/s under a cap of half of that", mbps);
        Ok([
            Figure::new("MB/s without a cap", free_mbps),
            Figure {
                expected: Some(cap_mbps),
                ..capped.between(*allowed.start(), *allowed.end())
            },
        ])
    })?;
    Ok(verdict::judge(figures, SEND_THE_REPORT))
}

/// Compares the kernel's measurement with what programs reach, and what the monitors say of that.
pub(super) fn peak(runner: &mut Runner) -> Result<Finding> {
    /// Half of the lines are written back.
    const TRANSFERS_PER_LINE: f64 = 1.5;
    let Some(cpus) = runner.widest_socket() else {
        return Ok(Status::Skipped.with("this process may not use all of a socket's CPUs"));
    };
    sysfs::write("peak_mbps", "measure")?;
    let peak_mbps: f64 = sysfs::read("peak_mbps")?;
    let _profiler = runner.profiler()?;
    let share = |cpu| Ok(runner.cache_bytes(cpu)? / runner.group_of(cpu)?.cpus.len());
    let cache_bytes = cpus.iter().map(share).sum::<Result<usize>>()?;
    let bytes = Runner::stream_bytes(cache_bytes)? / cpus.len();
    let loops = cpus.iter().map(|cpu| prepare(Mix, cpu, bytes));
    let mut loops = loops.collect::<Result<Vec<_>>>()?;
    let (visited_mbps, details) = runner.while_running(&mut loops, monitor)?;

    let reached = format!("MB/s that {} threads reached", cpus.len());
    let mut figures = vec![Figure::new(reached, visited_mbps * TRANSFERS_PER_LINE)];
    if runner
        .hardware
        .unavailable_reason("bandwidth_monitoring")
        .is_none()
    {
        figures.push(Figure::new(
            "MB/s by the monitors",
            monitored_mbps(&details),
        ));
    }
    let judged = figures
        .into_iter()
        .map(|figure| figure.near(peak_mbps, 0.25));
    let earlier = runner.earlier_peak_mbps;
    let earlier = earlier.map(|mbps| Figure::new("peak_mbps before this test", mbps.into()));
    let cure = "write the traffic at which memory saturates to peak_mbps, and send us the report";
    Ok(verdict::judge(judged.chain(earlier), cure))
}
