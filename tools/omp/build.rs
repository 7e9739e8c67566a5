// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tells the linker what the library exports, and keeps it from needing more than the C library.

use std::fs;

const GOMP_TABLE: &str = "src/gomp/abi.rs";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed={GOMP_TABLE}");
    // libcorral's C functions would otherwise override a program's own copy.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--exclude-libs,ALL");
    // With this, `std` needs no libgcc_s, which a chroot or a container may lack.
    println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");

    // The entry points below are written in assembly, from which Rust cannot export a name.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--defsym=__kmpc_fork_call=corral_fork_call");
    let table = fs::read_to_string(GOMP_TABLE).expect(GOMP_TABLE);
    for name in table
        .split_whitespace()
        .filter(|word| word.starts_with("GOMP_"))
    {
        println!("cargo::rustc-cdylib-link-arg=-Wl,--defsym={name}=corral_{name}");
    }
}
