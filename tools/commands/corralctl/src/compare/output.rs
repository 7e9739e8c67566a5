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
        let default = || Path::new(workload.file_name().unwrap_or_default()).with_extension("html");
        let json: Render = |results| format!("{}\n", report::json(results));
        let wanted: [(_, Render); 2] = [
            (
                arguments.output.clone().or_else(|| Some(default())),
                report::html,
            ),
            (arguments.save_json.clone(), json),
        ];
        let (mut taken, mut files) = (Vec::from_iter(fs::canonicalize(workload)), Vec::new());
        for (path, render) in wanted {
            let Some(path) = path else { continue };
            let destination = destination::for_user(&path)?;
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
        let save = |(destination, render): &(AtomicFile, Render)| {
            let path = destination.path();
            if destination.has_content() && !results.has_figures() {
                return Ok(format!("no mix has finished, so {path:?} stays as it was"));
            }
            let draft = destination.draft(render(results).as_bytes())?;
            destination.replace_with(draft)?;
            Ok(format!("wrote {path:?}"))
        };
        self.0
            .iter()
            .filter(|_| results.has_runs())
            .map(save)
            .collect()
    }
}

/// The one name of a file whose folder exists. It fails for a name that is too long.
fn resolved(path: &Path) -> Result<PathBuf> {
    let path = path::absolute(path)?;
    path.try_exists()
        .with_context(|| format!("cannot write {path:?}"))?;
    let folder = fs::canonicalize(path.parent().unwrap_or(&path))?;
    Ok(folder.join(path.file_name().unwrap_or_default()))
}
