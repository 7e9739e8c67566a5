// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tells the linker what the library exports.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // libcorral's C functions would otherwise override a program's own copy.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--exclude-libs,ALL");
    // Rust can neither define a variadic function nor export a name from assembly.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--defsym=__kmpc_fork_call=corral_fork_call");
}
