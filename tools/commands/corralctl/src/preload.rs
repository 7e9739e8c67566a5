// SPDX-License-Identifier: GPL-2.0

//! Finds `libcorral_omp.so` and has the dynamic loader preload it.

use anyhow::{ensure, Context, Result};
use corral::omp;
use corral_harness::comparison::Preload;
use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

const LIBRARY: &str = "libcorral_omp.so";

/// The directory that holds the library, in a build tree or an installation.
pub(crate) fn find() -> Result<PathBuf> {
    let mut own = env::current_exe()?;
    own.pop();
    let prefix = own.parent().unwrap_or(&own);
    [own.clone(), prefix.join("lib"), prefix.join("lib/corral")]
        .into_iter()
        .find(|directory| directory.join(LIBRARY).is_file())
        .context(format!(
            "{LIBRARY} is not in {}, nor in ../lib or ../lib/corral from there; run: make install",
            own.display()
        ))
}

/// What to add to a program's environment, with the library in `directory`.
pub(crate) fn variables(directory: &Path) -> Result<Preload> {
    let has = |byte| directory.as_os_str().as_bytes().contains(&byte);
    ensure!(
        !(has(b':') || has(b' ') && has(b';')),
        "the dynamic loader cannot take the path {}; move Corral to a plainer one",
        directory.display()
    );
    let mut variables = Preload::new();
    let mut prepend = |name: &str, entry: &OsStr| {
        let list = env::var_os(name).unwrap_or_default();
        variables.push((name.into(), prepended(entry, list)));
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
        variables.push((omp::SECCOMP_FILTERS.into(), filters.to_string().into()));
    }
    Ok(variables)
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
        let mut lists = variables("/my tools".as_ref()).unwrap();
        lists.retain(|(name, _)| name.as_bytes().starts_with(b"LD_"));
        let first_entry = |(_, list): &(_, OsString)| env::split_paths(list).next().unwrap();
        let first_entries = Vec::from_iter(lists.iter().map(first_entry));
        assert_eq!(first_entries, ["/my tools", LIBRARY].map(Path::new));
    }

    #[test]
    fn a_colon_is_refused() {
        assert!(variables("/a:b".as_ref()).is_err());
    }
}
