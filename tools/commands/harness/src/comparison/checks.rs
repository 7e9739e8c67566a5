// SPDX-License-Identifier: GPL-2.0

//! Finds out whether a program can start, without running it.
//!
//! A shell is asked in the program's place, since the answer depends on its user, its
//! directory and its `PATH`.

use super::LaunchEnv;
use crate::launch::{IS_EXECUTABLE, SHELL};
use crate::workload::{Invocation, Program};
use anyhow::{ensure, Context, Result};
use corral::CpuSet;
use corral_io::escape::{printable, quoted};
use std::fs;
use std::path::Path;
use std::process::Command;

/// Succeeds if the shell itself knows `$1`, and otherwise goes on.
const IS_BUILT_IN: &str = r#"case $(command -v -- "$1") in '' | */*) ;; *) exit 0; esac"#;

pub(super) fn check(env: &LaunchEnv, program: &Program) -> Result<()> {
    let probe = Probe { env, program };
    if let Some((cpus, place)) = &program.cpus {
        place.annotate(check_online(cpus))?;
    }
    if let Some((directory, place)) = &program.directory {
        place.annotate(probe.check_directory(directory))?;
    }
    let (command, place) = &program.command;
    place.annotate(probe.check_command(command))?;
    if program.preload {
        place.annotate(probe.check_preload())?;
    }
    Ok(())
}

pub(super) fn online_cpus() -> Result<CpuSet> {
    let list = fs::read_to_string("/sys/devices/system/cpu/online");
    Ok(list.context("cannot read which CPUs are online")?.parse()?)
}

fn check_online(cpus: &CpuSet) -> Result<()> {
    let online = online_cpus()?;
    let are_online = cpus.intersection(&online) == *cpus;
    ensure!(are_online, "cpus is {cpus}, but only {online} are online");
    Ok(())
}

/// Whether `word`, the first of a shell's `line`, is surely the name of a command.
fn is_command_name(line: &str, word: &str) -> bool {
    let is_plain = |letter: char| letter.is_alphanumeric() || "_-+./".contains(letter);
    let rest = line.trim_start()[word.len()..].trim_start();
    let defines_function = rest.starts_with('(');
    word.chars().all(is_plain) && !defines_function
}

struct Probe<'a> {
    env: &'a LaunchEnv,
    program: &'a Program,
}

impl Probe<'_> {
    fn check_directory(&self, directory: &str) -> Result<()> {
        let shown = quoted(directory);
        ensure!(Path::new(directory).is_dir(), "{shown} is not a directory");
        let (is_open, _) = self.run(self.shell(&["-c", "test -x ."]))?;
        ensure!(is_open, "{} cannot enter {shown}", self.user_name());
        Ok(())
    }

    fn check_command(&self, command: &Invocation) -> Result<()> {
        let word = command.first_word();
        let script = match command {
            Invocation::Words(_) => IS_EXECUTABLE.into(),
            Invocation::Shell(line) => {
                let (is_valid, stderr) = self.run(self.shell(&["-n", "-c", line]))?;
                ensure!(is_valid, "the shell refuses the command: {stderr}");
                if !is_command_name(line, word) {
                    return Ok(());
                }
                [IS_BUILT_IN, IS_EXECUTABLE].concat()
            }
        };
        let (is_found, _) = self.run(self.shell(&["-c", &script, SHELL, word]))?;
        ensure!(
            is_found,
            "there is no program {} that {} can run; install it, or give its path",
            quoted(word),
            self.user_name()
        );
        Ok(())
    }

    /// The dynamic loader only warns, and the program would then not follow its cores.
    fn check_preload(&self) -> Result<()> {
        let mut shell = self.shell(&["-c", ":"]);
        self.env.add_preload(&mut shell);
        let (_, stderr) = self.run(shell)?;
        ensure!(
            !stderr.contains("libcorral_omp"),
            "{} cannot load the OpenMP preload; install Corral, or set preload = false: {stderr}",
            self.user_name()
        );
        Ok(())
    }

    fn user_name(&self) -> String {
        let account = self.env.account(self.program);
        account.map_or("this user".into(), |user| printable(&user.name))
    }

    fn shell(&self, arguments: &[&str]) -> Command {
        let mut shell = self.env.base_command(SHELL, self.program);
        shell.args(arguments);
        shell
    }

    /// Whether `shell` succeeded, and its standard error.
    fn run(&self, mut shell: Command) -> Result<(bool, String)> {
        if let Some(account) = self.env.account(self.program) {
            account.credentials.apply_to(&mut shell);
        }
        let output = shell.output().context("cannot start a shell to check it")?;
        let stderr = printable(String::from_utf8_lossy(&output.stderr).trim());
        Ok((output.status.success(), stderr))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    fn refusal(program: &str, library: &str) -> Option<String> {
        let workload = fixtures::workload(&format!("[[program]]\ncommand = {program}"));
        let preload = || Ok(vec![("LD_PRELOAD".into(), library.into())]);
        Some(LaunchEnv::new(&workload, preload).err()?.to_string())
    }

    #[test]
    fn what_can_start_is_accepted() {
        for program in [
            "['false']",
            "['./sh']\ndir = '/bin'",
            "'for i in 1; do exit 1; done'",
            "'A=1 false'",
            "' work () { false; }; work'",
        ] {
            assert_eq!(refusal(program, ""), None, "{program}");
        }
    }

    #[test]
    fn each_command_of_a_service_is_checked() {
        let with = |[server, ready, load]: [&str; 3]| {
            let text = format!(
                "'true'\n[service]\ncommand = '{server}'\nready = '{ready}'\n\
                 [load]\ncommand = '{load}'\nlatency = '{{p50}} {{p99}}'"
            );
            refusal(&text, "")
        };
        assert_eq!(with(["true"; 3]), None);
        for (missing, line) in [5, 6, 8].into_iter().enumerate() {
            let mut commands = ["true"; 3];
            commands[missing] = "no-such";
            let refusal = with(commands).unwrap();
            let expected = format!("w:{line}: there is no program");
            assert!(refusal.contains(&expected), "{refusal}");
        }
    }

    #[test]
    fn what_cannot_is_refused_with_its_line() {
        let missing = "w:3: there is no program";
        for (program, expected) in [
            ("['no-such']", "w:3: there is no program \"no-such\""),
            ("'no-such | cat'", missing),
            ("'/etc/passwd'", missing),
            ("['exit']", missing),
            ("['sh']\nenv.PATH = '/none'", missing),
            ("'true; ('", "w:3: the shell refuses"),
            ("'true'\ndir = '/none'", "w:4: \"/none\" is not a directory"),
            ("'true'\ncpus = '0-1023'", "w:4: cpus is 0-1023, but only"),
            ("'true'\nuser = 'no one'", "w:4: there is no user"),
        ] {
            let refusal = refusal(program, "").expect(program);
            assert!(refusal.contains(expected), "{refusal}");
        }
        let refusal = refusal("'true'", "/none/libcorral_omp.so");
        assert!(refusal.unwrap().contains("cannot load the OpenMP preload"));
    }
}
