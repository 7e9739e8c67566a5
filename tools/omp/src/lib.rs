// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `libcorral_omp.so`, a preload over libgomp or libomp that follows the thread target.
//!
//! By default teams keep their size. Surplus threads sleep between the chunks of a loop, which the
//! program cannot tell from their being slow. `Documentation/runtimes/openmp.rst` is the manual.
//!
//! - [`parking`] decides who runs. It knows neither OpenMP nor the kernel.
//! - [`aid`] sizes chunks for big and small cores, if [`setting`] says so. It knows neither of
//!   them.
//! - [`shrinking`] makes teams smaller, also on request.
//! - [`wait_policy`] decides whether threads spin at a barrier.
//! - [`efficiency`] measures how well the process scales, from the times in [`region_times`].
//! - [`openmp`] applies these to regions and loops, whose entry points are in [`gomp`] and [`kmp`].
//! - [`process`], with [`device`], [`slot`], [`registry`] and [`watcher`], talks to the kernel.
//! - [`loader`] tells which libraries there are, and what each object is bound to.
//! - [`seccomp`], [`chroot`] and [`sanitizers`] keep the preload out of a program's way, with the
//!   help of [`interpose`].

mod aid;
mod chroot;
mod claim;
mod device;
mod efficiency;
mod gomp;
mod interpose;
mod kmp;
mod loader;
mod openmp;
mod parking;
mod process;
mod region_times;
mod registry;
mod sanitizers;
mod seccomp;
mod setting;
mod shrinking;
mod signals;
mod slot;
mod wait_policy;
mod watcher;

#[used]
#[link_section = ".init_array"]
static CONSTRUCTOR: extern "C" fn() = initialise;

extern "C" fn initialise() {
    corral::sys::preserve_errno(|| {
        seccomp::initialise();
        interpose::find_all();
        loader::register_fork_handlers();
    });
}
