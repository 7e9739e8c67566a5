// SPDX-License-Identifier: GPL-2.0

//! Finds `libcorral_omp.so` and has the dynamic loader preload it.

use corral::omp;
use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

const LIBRARY: &str = "libcorral_omp.so";

/// The directory that holds the library, in a build tree or an installation.
pub(crate) fn find() -> io::Result<PathBuf> {
    let mut own = env::current_exe()?;
    own.pop();
    let prefix = own.parent().unwrap_or(&own);
    [own.clone(), prefix.join("lib"), prefix.join("lib/corral")]
        .into_iter()
        .find(|directory| directory.join(LIBRARY).is_file())
        .ok_or_else(|| {
            io::Error::other(format!(
                "{LIBRARY} is not in {}, nor in ../lib or ../lib/corral from there; \
                 run: make install",
                own.display()
            ))
        })
}

pub(crate) fn add(command: &mut Command, directory: &Path) -> io::Result<()> {
    let has = |byte| directory.as_os_str().as_bytes().contains(&byte);
    if has(b':') || has(b' ') && has(b';') {
        return Err(io::Error::other(format!(
            "the dynamic loader cannot take the path {}; move Corral to a plainer one",
            directory.display()
        )));
    }
    let mut prepend = |variable, entry: &OsStr| {
        command.env(
            variable,
            prepended(entry, env::var_os(variable).unwrap_or_default()),
        );
    };
    // The preload makes this the default, but a program can have defaults of its own.
    let options = OsStr::from_bytes(omp::ASAN_OPTIONS.to_bytes());
    prepend("ASAN_OPTIONS", options);
    // LD_PRELOAD splits at spaces, and has no way to quote one.
    if has(b' ') {
        prepend("LD_LIBRARY_PATH", directory.as_os_str());
        prepend("LD_PRELOAD", LIBRARY.as_ref());
    } else {
        prepend("LD_PRELOAD", directory.join(LIBRARY).as_os_str());
    }
    // This process uses the device under its filters before the command runs, so the preload may.
    let filters = omp::seccomp_filters("/proc/self/status");
    if filters != 0 {
        command.env(omp::SECCOMP_FILTERS, filters.to_string());
    }
    Ok(())
}

fn prepended(entry: &OsStr, list: OsString) -> OsString {
    let first = list.as_bytes().split(|&byte| byte == b':').next();
    if list.is_empty() {
        entry.into()
    } else if first == Some(entry.as_bytes()) {
        list
    } else {
        [entry, &list].join(OsStr::new(":"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_list_is_kept() {
        for (list, expected) in [("", "a"), ("b c", "a:b c"), ("a:b", "a:b"), ("ab", "a:ab")] {
            assert_eq!(prepended("a".as_ref(), list.into()), expected);
        }
    }

    #[test]
    fn a_space_goes_through_the_search_path() {
        let mut command = Command::new("true");
        add(&mut command, Path::new("/my tools")).unwrap();
        let first_entries: Vec<_> = command
            .get_envs()
            .filter(|(variable, _)| variable.as_bytes().starts_with(b"LD_"))
            .map(|(_, list)| list.unwrap().to_str().unwrap().split(':').next().unwrap())
            .collect();
        assert_eq!(first_entries, ["/my tools", LIBRARY]);
    }

    #[test]
    fn a_colon_is_refused() {
        assert!(add(&mut Command::new("true"), Path::new("/a:b")).is_err());
    }
}
