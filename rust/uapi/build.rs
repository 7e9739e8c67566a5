// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs the same `bindgen` command as Kbuild, so that both sides agree.

use std::{env, error::Error, fs, path::Path, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=corral_uapi.h");
    println!("cargo::rerun-if-changed=bindgen_parameters");
    let status = Command::new(env::var_os("BINDGEN").unwrap_or("bindgen".into()))
        .arg("corral_uapi.h")
        .args(fs::read_to_string("bindgen_parameters")?.lines())
        .arg("--output")
        .arg(Path::new(&env::var("OUT_DIR")?).join("uapi_generated.rs"))
        .status()
        .map_err(|error| format!("cannot run bindgen ({error}); install the bindgen package"))?;
    if !status.success() {
        return Err("bindgen failed on corral_uapi.h".into());
    }
    Ok(())
}
