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
configured = $(shell grep -sx 'CONFIG_$(1)=y' $(OUT)/kernel/.config)
compiler = $(if $(call configured,CC_IS_CLANG),$(if $(call configured,LD_IS_LLD),LLVM=1,CC=clang))
# Without a vmlinux there is no BTF to make, and no need to say so for each module.
kbuild = $(MAKE) $(jobs) -C $(OUT)/kernel M=$(CURDIR) MO=$(abspath $(OUT)) $(compiler) \
	$(shell test -e $(OUT)/kernel/vmlinux || echo CONFIG_DEBUG_INFO_BTF_MODULES=)
cargo = cargo build --locked --manifest-path tools/Cargo.toml $(CARGOFLAGS)
copy_to_bin := cp -pu --remove-destination -t build/bin
built := build/cargo/release
unwinding := build/cargo/unwinding

.PHONY: all kernel modules tools install uninstall deb clean demo test test-full test-install test-openmp soak \
	bench manual guest guest-tools

all: modules
	@$(MAKE) tools

# $(OUT)/kernel is KDIR, or a tree that adds the Rust metadata to it.
kernel:
	@kdir=$$(tools/kbuild/kdir $(KDIR)) && mkdir -p $(OUT) && ln -sfn "$$kdir" $(OUT)/kernel

modules: kernel
	@+$(kbuild) $(or $(ONLY_MODULES:%=%.ko),modules)

# What `make install` installs. corralctl has the simulator and the algorithms in it anyway; naming
# them leaves their libraries where an outside plugin's Makefile looks.
tools:
	@command -v cargo >/dev/null || { echo 'corral: cargo is missing; install the cargo package' >&2; exit 1; }
	@$(cargo) --release $(addprefix -p ,corralctl corral_omp libcorral corral_sim corral_algorithms $(dev_commands))
	@$(cargo) --profile unwinding -p corral-jobs -p corral_steal
	@mkdir -p build/bin
	@$(copy_to_bin) $(addprefix $(built)/,corralctl libcorral_omp.so libcorral.so libcorral.a $(dev_commands)) \
		$(unwinding)/corral-jobs tools/commands/cc/corral-cc
	@ln -sf corral-cc build/bin/corral-c++
	@if [ -e "$$(llvm-config-19 --includedir 2>/dev/null)/llvm" ] && command -v clang++-19 >/dev/null; \
	then $(MAKE) -s $(jobs) build/bin/corral-beacon.so; \
	else echo 'corral: llvm-19-dev or clang-19 is missing, so corral-cc is left out' >&2; fi

# It takes LLVM's symbols from the clang that loads it.
build/bin/corral-beacon.so: $(patsubst tools/commands/cc/%.cpp,build/beacon/%.o,$(wildcard tools/commands/cc/*.cpp))
	clang++-19 -shared -s -o $@ $^
build/beacon/%.o: tools/commands/cc/%.cpp $(wildcard tools/commands/cc/*.h)
	@mkdir -p $(@D)
	clang++-19 $(patsubst -I%,-isystem %,$(shell llvm-config-19 --cxxflags)) -O1 -fPIC -DNDEBUG \
		-fvisibility-inlines-hidden -Wall -Wextra -Werror -c -o $@ $<

install uninstall:
	@OUT='$(OUT)' PREFIX='$(PREFIX)' packaging/install $@

deb: manual
	@tools/env/run packaging/deb

clean:
	rm -rf build

demo:
	@tools/dev/demo/run

test:
	@tools/env/run tests/run $(T)

test-full:
	@tools/env/run tests/run --full $(T)

manual:
	@tools/dev/manual

test-install:
	@tests/install/run $(if $(filter 1,$(QUICK)),--quick) $(STEPS)

test-openmp:
	@tools/env/run env WHOLE_SUITE=1 tests/run --full --silence 7200 openmp

soak:
	@tests/soak "$(MINUTES)" "$(CYCLES)"

bench:
	@QUICK=$(QUICK) tools/dev/bench/run $(B)

# The targets from here on run inside the toolchain root.
.PHONY: emulator guest-modules demo-modules demo-tools

# All that a guest needs. tools/vm/run makes this.
guest: emulator guest-modules
	@flock build/tools.lock $(MAKE) -s guest-tools

emulator:
	@tools/env/emulator >/dev/null

guest-modules:
	@mkdir -p build
	@out=$$(bash -c '. tools/env/lib.sh; modules_folder $(KERNEL)') && \
		kernel=$$(tools/env/kernel $(KERNEL)) && \
		flock $$out.lock $(MAKE) -s modules KDIR=$$kernel/build OUT=$$out CORRAL_TESTS=1

demo-modules:
	@$(MAKE) guest-modules ONLY_MODULES='corral corral_elastic corral_fair corral_testbed'

demo-tools:
	@mkdir -p build/bin
	@flock build/tools.lock sh -c '$(cargo) --quiet --release -p corralctl -p corral-bench -p corral-testbed \
		-p corral_omp && $(copy_to_bin) $(addprefix $(built)/,corralctl corral-bench corral-testbed libcorral_omp.so)'

programs = $(patsubst $(1)/%.c,build/bin/$(2)-%,$(wildcard $(1)/*.c))
llvm_programs = $(addprefix build/bin/llvm-,aid edges experiment loops phases restricted shrink waits)
compile = $(CC) -O2 -Wall -Werror -o $@ $< $(1)

guest-tools: CARGOFLAGS := $(if $(wildcard $(built)/corralctl),--quiet)
guest-tools: dev_commands := corral-bench corral-testbed
guest-tools: tools
	@$(cargo) --profile unwinding -p corral-jobs -p corral_steal --examples
	@$(MAKE) $(jobs) $(call programs,tests/omp,omp) $(call programs,tests/vm/programs,test) \
		$(call programs,tools/dev/bench/workloads,bench) $(llvm_programs) build/bin/corral-sample-malleable \
		$(addprefix build/bin/,job-crash.so job-fib.so job-hold.so job-primes.so steal-forks beacon-caller beacon-kernels) \
		build/copies/second.so

build/bin/omp-fftw: LDLIBS := -lfftw3_omp -lfftw3
build/bin/omp-%: tests/omp/%.c $(wildcard tests/omp/*.h)
	$(call compile,-fopenmp $(LDLIBS))
# Two libraries for omp-copies, of which the second brings its own libgomp.
build/copies/first.so: tests/omp/copies.c tests/omp/check.h
	@mkdir -p $(@D)
	$(call compile,-fopenmp -shared -fPIC -DLIBRARY)
build/copies/second.so: rename := s/libgomp.so.1/libgomp.so.X/
build/copies/second.so: build/copies/first.so
	sed $(rename) "$$($(CC) -print-file-name=libgomp.so.1)" >$(@D)/libgomp.so.X
	sed $(rename) $< >$@
build/bin/llvm-%: override CC := clang
build/bin/llvm-%: tests/omp/%.c $(wildcard tests/omp/*.h)
	$(call compile,-fopenmp)
build/bin/bench-blas: LDLIBS := -l:libopenblas.so.0
build/bin/bench-fft: LDLIBS := -lfftw3_omp -lfftw3
build/bin/bench-service: LDLIBS := -lm
build/bin/bench-%: tools/dev/bench/workloads/%.c $(wildcard tools/dev/bench/workloads/*.h)
	$(call compile,-fopenmp $(LDLIBS))
build/bin/test-%: tests/vm/programs/%.c $(wildcard tests/vm/programs/*.h tests/vm/programs/*/*.h) rust/uapi/corral_uapi.h
	$(call compile,-D_GNU_SOURCE -pthread -Irust/uapi)
build/bin/corral-sample-malleable: samples/malleable/malleable.c $(built)/libcorral.a
	$(call compile,-pthread -Itools/libcorral/include $(built)/libcorral.a)

steal = -Itools/steal/include -L$(unwinding) -Wl,-rpath,$(abspath $(unwinding)) -lcorral_steal
build/bin/job-fib.so: samples/jobs/fib.c tools/steal/include/corral_steal.h
	$(call compile,-shared -fPIC $(steal))
build/bin/job-crash.so: tests/steal/crash.c tools/steal/include/corral_steal.h
	$(call compile,-shared -fPIC $(steal))
build/bin/job-hold.so: tests/steal/hold.c tests/vm/programs/expect.h tools/steal/include/corral_steal.h
	$(call compile,-shared -fPIC $(steal))
build/bin/job-primes.so: $(unwinding)/examples/libprimes.so
	cp $< $@
build/bin/steal-forks: tests/steal/forks.c tests/vm/programs/expect.h $(unwinding)/libcorral_steal.a
	$(call compile,-Itools/steal/include -Itools/libcorral/include $(unwinding)/libcorral_steal.a)

build/bin/beacon-caller: tests/beacon/caller.c tests/vm/programs/expect.h $(built)/libcorral.a
	$(call compile,-Itools/libcorral/include $(built)/libcorral.a)
build/bin/beacon-kernels: override CC := build/bin/corral-cc
build/bin/beacon-kernels: tests/beacon/kernels.c tests/beacon/listings.h build/bin/corral-beacon.so
	$(call compile,-lm)
