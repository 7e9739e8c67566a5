# SPDX-License-Identifier: GPL-2.0
# README.md describes the targets.

KDIR ?= /lib/modules/$(shell uname -r)/build
OUT ?= build/modules
PREFIX ?= /usr/local
KERNEL ?= stock
MINUTES ?= 30
CYCLES ?= 1000

MAKEFLAGS += --no-print-directory
jobs := $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
# A module must be built by the kind of compiler that built its kernel.
configured = $(shell grep -sx 'CONFIG_$(1)=y' $(KDIR)/.config)
compiler = $(if $(call configured,CC_IS_CLANG),$(if $(call configured,LD_IS_LLD),LLVM=1,CC=clang))
# Without a vmlinux there is no BTF to make, and no need to say so for each module.
kbuild = $(MAKE) $(jobs) -C $(KDIR) M=$(CURDIR) MO=$(abspath $(OUT)) $(compiler) \
	$(if $(wildcard $(KDIR)/vmlinux),,CONFIG_DEBUG_INFO_BTF_MODULES=)
cargo = cargo $(1) --release --locked --manifest-path tools/Cargo.toml
built := build/cargo/release

.PHONY: all modules tools install clean demo test soak bench guest guest-tools

all: modules
	@$(MAKE) tools

modules:
	@tools/check-kernel $(KDIR)
	@mkdir -p $(OUT)
	@ln -sfn $(abspath $(KDIR)) $(OUT)/kernel
	@+$(kbuild) modules

tools:
	@$(call cargo,build) $(CARGOFLAGS)
	@mkdir -p build/bin
	@cp -pu --remove-destination $(addprefix $(built)/,corralctl corral-bench corral-testbed libcorral_omp.so) build/bin/

install:
	@test -e $(OUT)/corral.ko -a -e build/bin/corralctl || { echo 'corral: run make first' >&2; exit 1; }
	@+$(kbuild) INSTALL_MOD_PATH=$(DESTDIR) modules_install
	install -Dt $(DESTDIR)$(PREFIX)/bin build/bin/corralctl
	install -Dt $(DESTDIR)$(PREFIX)/lib/corral -m 644 build/bin/libcorral_omp.so
	install -Dt $(DESTDIR)$(PREFIX)/lib -m 644 $(built)/libcorral.so $(built)/libcorral.a
	install -Dt $(DESTDIR)$(PREFIX)/include -m 644 tools/libcorral/include/corral.h

clean:
	rm -rf build

demo:
	@tools/demo/run

test:
	@tools/env/run tests/run $(T)

soak:
	@tests/soak "$(MINUTES)" "$(CYCLES)"

bench:
	@QUICK=$(QUICK) tools/bench/run $(B)

# All that a guest needs; tools/vm/run makes this inside the toolchain root.
guest:
	@mkdir -p build
	@kernel=$$(tools/env/kernel $(KERNEL)) && \
		flock build/$(KERNEL).lock $(MAKE) -s modules KDIR=$$kernel/build OUT=build/$(KERNEL) CORRAL_TESTS=1
	@flock build/tools.lock $(MAKE) -s guest-tools

programs = $(patsubst $(1)/%.c,build/bin/$(2)-%,$(wildcard $(1)/*.c))
compile = $(CC) -O2 -Wall -Werror -o $@ $< $(1)

guest-tools: CARGOFLAGS := $(if $(wildcard $(built)/corralctl),--quiet)
guest-tools: tools
	@$(MAKE) $(jobs) $(call programs,tests/omp,omp) $(call programs,tests/vm/programs,test) \
		$(call programs,tools/bench/workloads,bench) build/bin/corral-sample-malleable

build/bin/omp-%: tests/omp/%.c $(wildcard tests/omp/*.h)
	$(call compile,-fopenmp)
build/bin/bench-%: tools/bench/workloads/%.c
	$(call compile,-fopenmp)
build/bin/test-%: tests/vm/programs/%.c $(wildcard tests/vm/programs/*.h tests/vm/programs/*/*.h) rust/uapi/corral_uapi.h
	$(call compile,-D_GNU_SOURCE -pthread -Irust/uapi)
build/bin/corral-sample-malleable: samples/malleable/malleable.c $(built)/libcorral.a
	$(call compile,-pthread -Itools/libcorral/include $(built)/libcorral.a)
