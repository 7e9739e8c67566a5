// SPDX-License-Identifier: GPL-2.0

//! Shortens the start of `corralctl`, which every program under `corralctl run` waits for.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The dynamic loader then reads a few kilobytes of relocations, in place of several hundred.
    println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    // With this, `std` needs no libgcc_s.
    println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
}
