// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `libcorral_omp.so`: preloaded over libgomp or libomp, it makes a program follow its thread target.
//!
//! By default teams keep their size. Surplus threads sleep between the chunks of a loop, which the
//! program cannot tell from their being slow. `Documentation/runtimes/openmp.rst` is the manual.
//!
//! - [`parking`] decides who runs. It knows neither OpenMP nor the kernel.
//! - [`aid`] sizes chunks for big and small cores, if [`setting`] says so. Nor does it know them.
//! - [`shrinking`] makes teams smaller, also on request.
//! - [`waiting`] decides whether threads spin at a barrier.
//! - [`efficiency`] measures how well the process scales, from the times in [`ledger`].
//! - [`openmp`] applies these to regions and loops, whose entry points are in [`gomp`] and [`kmp`].
//! - [`process`], with [`link`], [`slot`], [`roster`] and [`watcher`], connects them to the page.
//! - [`loader`] tells which libraries there are, and what each object is bound to.
//! - [`seccomp`], [`chroot`] and [`sanitizers`] keep the preload out of a program's way, with the
//!   help of [`passed_on`].

mod aid;
mod chroot;
mod claim;
mod efficiency;
mod gomp;
mod kmp;
mod ledger;
mod link;
mod loader;
mod openmp;
mod parking;
mod passed_on;
mod process;
mod roster;
mod sanitizers;
mod seccomp;
mod setting;
mod shrinking;
mod signals;
mod slot;
mod waiting;
mod watcher;

#[used]
#[link_section = ".init_array"]
static CONSTRUCTOR: extern "C" fn() = initialise;

extern "C" fn initialise() {
    corral::unnoticed(|| {
        seccomp::initialise();
        passed_on::find_all();
        loader::register_fork_handlers();
    });
}
