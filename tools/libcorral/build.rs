// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Links the unwinder into `libcorral.so`.
//!
//! The standard library asks for `libgcc_s.so`, which few C programs load otherwise. That would double
//! what `libcorral.so` adds to their start, for code that only prints the backtrace of a panic.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    // Rust has no option for this, so the linker finds a script in the library's place.
    fs::write(folder.join("libgcc_s.so"), "INPUT(-lgcc_eh)\n")?;
    println!("cargo::rustc-link-arg=-L{}", folder.display());
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
