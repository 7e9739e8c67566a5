// SPDX-License-Identifier: GPL-2.0

//! The files that a comparison writes.

use super::Arguments;
use crate::destination::{self, AtomicFile};
use anyhow::{ensure, Context, Result};
use corral_harness::{report, results::Results};
use std::{
    collections::BTreeSet,
    fs,
    path::{self, Path, PathBuf},
};

type Render = fn(&Results) -> String;

pub(super) struct Output(AtomicFile, Render);

/// Finds out whether the files can be written, and changes none.
pub(super) fn prepare(arguments: &Arguments) -> Result<Vec<Output>> {
    let workload = &arguments.workload;
    let default = Path::new(workload.file_name().unwrap_or_default()).with_extension("html");
    let page = arguments.output.as_ref().unwrap_or(&default);
    let json: Render = |results| report::json(results) + "\n";
    let mut wanted = vec![(page, report::html as Render)];
    wanted.extend(arguments.save_json.as_ref().map(|path| (path, json)));
    let mut taken = BTreeSet::from_iter(fs::canonicalize(workload));
    let mut outputs = Vec::new();
    for (path, render) in wanted {
        let file = destination::for_user(path)?;
        file.draft(b"")?;
        ensure!(
            taken.insert(resolved(file.path())?),
            "{path:?} is the workload or the other report; choose another name"
        );
        outputs.push(Output(file, render));
    }
    Ok(outputs)
}

/// Says what became of the file.
pub(super) fn save(Output(file, render): &Output, results: &Results) -> Result<String> {
    let path = file.path();
    if file.has_content() && !results.has_mix() {
        return Ok(format!("no mix has finished, so {path:?} stays as it was"));
    }
    file.write(render(results).as_bytes())?;
    Ok(format!("wrote {path:?}"))
}

/// The one name of a file whose directory exists. It fails for a name that is too long.
fn resolved(path: &Path) -> Result<PathBuf> {
    let path = path::absolute(path)?;
    path.try_exists()
        .with_context(|| format!("cannot write {path:?}"))?;
    let directory = fs::canonicalize(path.parent().unwrap_or(&path))?;
    Ok(directory.join(path.file_name().unwrap_or_default()))
}
