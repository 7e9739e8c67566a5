// SPDX-License-Identifier: GPL-2.0

//! Checks the machine, runs commands on it, and loads its modules.
//!
//! The demo turns a transcript on, which shows each step as the shell command that does the same.

use anyhow::{ensure, Context, Result};
use corral_control::{module, sysfs};
use procfs::process::Process;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const KTHREADD_PID: i32 = 2;

static HAS_TRANSCRIPT: AtomicBool = AtomicBool::new(false);

pub fn start_transcript() {
    HAS_TRANSCRIPT.store(true, Relaxed);
}

/// Adds `command` to the transcript, if there is one.
pub fn show(command: &str) {
    if HAS_TRANSCRIPT.load(Relaxed) {
        println!("guest# {command}");
    }
}

pub fn cpus() -> Result<usize> {
    Ok(std::thread::available_parallelism()?.get())
}

/// The pid and the name of each.
pub fn kernel_threads() -> Result<Vec<(i32, String)>> {
    let named = |pid| Some((pid, Process::new(pid).ok()?.stat().ok()?.comm));
    let children = Process::new(KTHREADD_PID)?.task_main_thread()?.children()?;
    Ok(Vec::from_iter(
        children.iter().filter_map(|&pid| named(pid as i32)),
    ))
}

pub fn run_time_ns(pid: i32) -> Result<u64> {
    Ok(Process::new(pid)?.schedstat()?.sum_exec_runtime)
}

/// A baseline must run on a kernel with no part of Corral in it.
pub fn ensure_stock() -> Result<()> {
    ensure!(!sysfs::is_present(), "Corral is loaded already");
    Ok(())
}

/// The same, on a machine of the size that a benchmark's workloads were made for.
pub fn ensure_stock_with_cpus(needed: usize) -> Result<()> {
    let found = cpus()?;
    ensure!(found == needed, "this needs {needed} CPUs, and has {found}");
    ensure_stock()
}

/// Writes to one of Corral's files.
pub fn write(file: &str, value: &str) -> Result<()> {
    let (quote, root) = (if value.contains('*') { "'" } else { "" }, sysfs::ROOT);
    show(&format!("echo {quote}{value}{quote} > {root}/{file}"));
    sysfs::write(file, value).with_context(|| format!("cannot write {value} to {file}"))
}

pub fn read(file: &str) -> Result<String> {
    let value = sysfs::read(file)?;
    show(&format!("cat {}/{file}\n{value}", sysfs::ROOT));
    Ok(value)
}

/// `arguments` are a module and its parameters, separated by spaces.
pub fn modprobe(arguments: &str) -> Result<()> {
    show(&format!("modprobe {arguments}"));
    let words = Vec::from_iter(arguments.split(' '));
    module::load(words[0], &words[1..])
}

pub fn rmmod(modules: &[&str]) -> Result<()> {
    show(&format!("rmmod {}", modules.join(" ")));
    modules.iter().try_for_each(|name| module::unload(name))
}

/// Runs a command that shares this program's output.
pub fn run(words: &[&str]) -> Result<()> {
    let line = words.join(" ");
    show(&line);
    let status = Command::new(words[0]).args(&words[1..]).status();
    let status = status.with_context(|| format!("cannot run {line}"))?;
    ensure!(status.success(), "{line}: {status}");
    Ok(())
}

/// What `command` prints, if it succeeds.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?}: {complaint}");
    Ok(output.stdout)
}

pub struct KillOnDrop(pub Child);

pub fn spawn(command: &mut Command) -> Result<KillOnDrop> {
    let child = command.spawn().map(KillOnDrop);
    child.with_context(|| format!("cannot run {command:?}"))
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}
