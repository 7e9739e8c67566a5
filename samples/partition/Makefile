# SPDX-License-Identifier: GPL-2.0
# Builds the plugin in this folder twice, into build/: as a kernel module, and as the simulator build/sim.
# CORRAL is the folder that holds corral.ko, and CORRAL_SOURCE the checkout. Away from a checkout
# the default is what the package corral-dkms has built for the kernel KVER, which has no simulator.

KVER ?= $(shell uname -r)
packaged := /var/lib/dkms/corral/kernel-$(KVER)-x86_64/interface
CORRAL ?= $(if $(wildcard ../../tools/check-kernel),../../build/modules,$(packaged))
CORRAL_SOURCE ?= $(CORRAL)/../..
RUSTC ?= rustc
# The root of the crate: the source that declares the plugin.
ROOT ?= $(shell grep -l "plugin! *{" *.rs)
corral := $(abspath $(CORRAL))
source := $(abspath $(CORRAL_SOURCE))
libraries := $(source)/build/cargo/release

.PHONY: all modules sim clean

all: modules $(if $(filter /var/lib/dkms/%,$(corral)),,sim)

modules:
	@test -e $(corral)/libcorral.rmeta || \
		{ echo 'no build of Corral in $(corral); install corral-dkms, or set CORRAL to the folder with corral.ko' >&2; exit 1; }
	$(MAKE) -C $(corral)/kernel M=$(CURDIR) MO=$(CURDIR)/build \
		CORRAL=$(corral) KBUILD_EXTRA_SYMBOLS=$(corral)/Module.symvers modules

# Here `corral` is the simulator's library, whose plugin! declares a main. Overflow is checked,
# as it is in the kernel.
sim:
	@test -e $(source)/tools/sim || \
		{ echo 'no checkout of Corral in $(source); set CORRAL or CORRAL_SOURCE' >&2; exit 1; }
	$(MAKE) -C $(source) tools CARGOFLAGS=--quiet
	@mkdir -p build
	$(RUSTC) --edition 2021 -O -Coverflow-checks -Cpanic=abort -L dependency=$(libraries)/deps \
		--extern corral=$(libraries)/libcorral_sim.rlib \
		--extern corral_algorithms=$(libraries)/libcorral_algorithms.rlib -o build/sim $(ROOT)

clean:
	rm -rf build
