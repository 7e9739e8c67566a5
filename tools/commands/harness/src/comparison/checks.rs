// SPDX-License-Identifier: GPL-2.0

//! Finds out whether a program can start, without running it.
//!
//! A shell is asked in the program's place, since the answer depends on its user, its
//! directory and its `PATH`.

use super::cast::{LaunchEnv, SHELL};
use crate::launch::IS_EXECUTABLE;
use crate::workload::{Invocation, Program};
use anyhow::{ensure, Context, Result};
use corral::CpuSet;
use corral_io::escape::{printable, quoted};
use std::fs;
use std::path::Path;
use std::process::Command;

/// Succeeds if the shell itself knows `$1`, and otherwise goes on.
const IS_BUILT_IN: &str = r#"case $(command -v -- "$1") in '' | */*) ;; *) exit 0; esac"#;

pub(super) fn check(cast: &LaunchEnv, program: &Program) -> Result<()> {
    let probe = Probe { cast, program };
    if let Some((cpus, place)) = &program.cpus {
        place.blame(check_online(cpus))?;
    }
    if let Some((directory, place)) = &program.directory {
        place.blame(probe.check_directory(directory))?;
    }
    let (command, place) = &program.command;
    place.blame(probe.check_command(command))?;
    match program.preload {
        true => place.blame(probe.check_preload()),
        false => Ok(()),
    }
}

pub(super) fn online_cpus() -> Result<CpuSet> {
    let list = fs::read_to_string("/sys/devices/system/cpu/online");
    Ok(list.context("cannot read which CPUs are online")?.parse()?)
}

fn check_online(cpus: &CpuSet) -> Result<()> {
    let online = online_cpus()?;
    let are_online = cpus.iter().all(|cpu| online.iter().any(|it| it == cpu));
    ensure!(are_online, "cpus is {cpus}, but only {online} are online");
    Ok(())
}

/// The first word of a shell's `line`, if that is surely the name of a command.
fn plain_command<'a>(line: &str, word: &'a str) -> Option<&'a str> {
    let is_plain = |it: char| it.is_alphanumeric() || "_-+./".contains(it);
    let defines_it = line.trim_start()[word.len()..]
        .trim_start()
        .starts_with('(');
    (word.chars().all(is_plain) && !defines_it).then_some(word)
}

struct Probe<'a> {
    cast: &'a LaunchEnv,
    program: &'a Program,
}

impl Probe<'_> {
    fn check_directory(&self, directory: &str) -> Result<()> {
        let shown = quoted(directory);
        ensure!(Path::new(directory).is_dir(), "{shown} is not a directory");
        let (is_open, _) = self.ask(self.shell(&["-c", "test -x ."]))?;
        ensure!(is_open, "{} cannot enter {shown}", self.who());
        Ok(())
    }

    fn check_command(&self, command: &Invocation) -> Result<()> {
        let word = command.first_word();
        let script = match command {
            Invocation::Words(_) => IS_EXECUTABLE.into(),
            Invocation::Shell(line) => {
                let (is_valid, complaint) = self.ask(self.shell(&["-n", "-c", line]))?;
                ensure!(is_valid, "the shell refuses the command: {complaint}");
                if plain_command(line, word).is_none() {
                    return Ok(());
                }
                [IS_BUILT_IN, IS_EXECUTABLE].concat()
            }
        };
        let (is_found, _) = self.ask(self.shell(&["-c", &script, SHELL, word]))?;
        ensure!(
            is_found,
            "there is no program {} that {} can run; install it, or give its path",
            quoted(word),
            self.who()
        );
        Ok(())
    }

    /// The dynamic loader only warns, and the program would then not follow its cores.
    fn check_preload(&self) -> Result<()> {
        let mut shell = self.shell(&["-c", ":"]);
        self.cast.add_preload(&mut shell);
        let (_, complaint) = self.ask(shell)?;
        ensure!(
            !complaint.contains("libcorral_omp"),
            "{} cannot load the OpenMP preload; install Corral, or set preload = false: {complaint}",
            self.who()
        );
        Ok(())
    }

    fn who(&self) -> String {
        let account = self.cast.account(self.program);
        account.map_or("this user".into(), |it| printable(&it.name))
    }

    fn shell(&self, arguments: &[&str]) -> Command {
        let mut shell = self.cast.surround(SHELL, self.program);
        shell.args(arguments);
        shell
    }

    /// Whether `shell` succeeded, and what it complained of.
    fn ask(&self, mut shell: Command) -> Result<(bool, String)> {
        (self.cast.placement(self.program, None)).impose(&mut shell, None)?;
        let output = shell
            .output()
            .context("cannot start a shell in its place")?;
        let complaint = printable(String::from_utf8_lossy(&output.stderr).trim());
        Ok((output.status.success(), complaint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::Workload;
    use corral_control::toml;

    fn refusal(program: &str, library: &str) -> Option<String> {
        let file = toml::parse("w", &format!("version = 1\n[[program]]\n{program}")).unwrap();
        let workload = Workload::from_toml("w".into(), &file).unwrap();
        let preload = || Ok(vec![("LD_PRELOAD".into(), library.into())]);
        Some(LaunchEnv::new(&workload, preload).err()?.to_string())
    }

    #[test]
    fn what_can_start_is_accepted() {
        for program in [
            "command = ['false']",
            "command = ['./sh']\ndir = '/bin'",
            "command = 'for i in 1; do exit 1; done'",
            "command = 'A=1 false'",
            "command = ' work () { false; }; work'",
        ] {
            assert_eq!(refusal(program, ""), None, "{program}");
        }
    }

    #[test]
    fn each_command_of_a_service_is_checked() {
        let with = |[server, ready, load]: [&str; 3]| {
            let text = format!(
                "command = 'true'\n[service]\ncommand = '{server}'\nready = '{ready}'\n\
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
            assert!(refusal.starts_with(&expected), "{refusal}");
        }
    }

    #[test]
    fn what_cannot_is_refused_with_its_line() {
        for (program, expected) in [
            (
                "command = ['no-such']",
                "w:3: there is no program \"no-such\"",
            ),
            ("command = 'no-such | cat'", "w:3: there is no program"),
            ("command = '/etc/passwd'", "w:3: there is no program"),
            ("command = ['exit']", "w:3: there is no program"),
            (
                "command = ['sh']\nenv.PATH = '/none'",
                "w:3: there is no program",
            ),
            ("command = 'true; ('", "w:3: the shell refuses"),
            (
                "command = 'true'\ndir = '/none'",
                "w:4: \"/none\" is not a directory",
            ),
            (
                "command = 'true'\ncpus = '0-1023'",
                "w:4: cpus is 0-1023, but only",
            ),
            ("command = 'true'\nuser = 'no one'", "w:4: there is no user"),
        ] {
            let refusal = refusal(program, "").expect(program);
            assert!(refusal.starts_with(expected), "{refusal}");
        }
        let refusal = refusal("command = 'true'", "/none/libcorral_omp.so");
        assert!(refusal.unwrap().contains("cannot load the OpenMP preload"));
    }
}
