// SPDX-License-Identifier: GPL-2.0

//! The files that a comparison writes.

use super::Arguments;
use crate::destination::{self, AtomicFile};
use anyhow::{ensure, Context, Result};
use corral_harness::{report, results::Results};
use std::{
    fs,
    path::{self, Path, PathBuf},
};

type Render = fn(&Results) -> String;

pub(super) struct Outputs(Vec<(AtomicFile, Render)>);

impl Outputs {
    /// Finds out whether the files can be written, and changes none.
    pub(super) fn prepare(arguments: &Arguments) -> Result<Self> {
        let workload = &arguments.workload;
        let default = Path::new(workload.file_name().unwrap_or_default()).with_extension("html");
        let page = arguments.output.as_ref().unwrap_or(&default);
        let json: Render = |results| report::json(results) + "\n";
        let mut wanted = vec![(page, report::html as Render)];
        wanted.extend(arguments.save_json.as_ref().map(|path| (path, json)));
        let (mut taken, mut files) = (Vec::from_iter(fs::canonicalize(workload)), Vec::new());
        for (path, render) in wanted {
            let destination = destination::for_user(path)?;
            destination.draft(b"")?;
            let resolved = resolved(destination.path())?;
            ensure!(
                !taken.contains(&resolved),
                "{path:?} is the workload or the other report; choose another name"
            );
            taken.push(resolved);
            files.push((destination, render));
        }
        Ok(Self(files))
    }

    /// Says what became of each file.
    pub(super) fn save(&self, results: &Results) -> Vec<Result<String>> {
        if !results.has_runs() {
            return Vec::new();
        }
        let save = |(destination, render): &(AtomicFile, Render)| {
            let path = destination.path();
            if destination.has_content() && !results.has_mix() {
                return Ok(format!("no mix has finished, so {path:?} stays as it was"));
            }
            destination.write(render(results).as_bytes())?;
            Ok(format!("wrote {path:?}"))
        };
        self.0.iter().map(save).collect()
    }
}

/// The one name of a file whose directory exists. It fails for a name that is too long.
fn resolved(path: &Path) -> Result<PathBuf> {
    let path = path::absolute(path)?;
    path.try_exists()
        .with_context(|| format!("cannot write {path:?}"))?;
    let directory = fs::canonicalize(path.parent().unwrap_or(&path))?;
    Ok(directory.join(path.file_name().unwrap_or_default()))
}
