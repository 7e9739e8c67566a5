# SPDX-License-Identifier: GPL-2.0

plugins := $(notdir $(wildcard $(src)/rust/plugins/*))
samples := isolate partition
obj-m := corral.o $(plugins:%=corral_%.o) $(samples:%=corral_%.o)

crates := rust/kernel_ext/lib.o rust/uapi/lib.o rust/policy/lib.o rust/corral/lib.o
corral-y := $(crates) $(patsubst $(src)/%.c,%.o,$(sort $(wildcard $(src)/rust/shim/*.c)))
corral-y += rust/corral/trace/events.o
CFLAGS_rust/corral/trace/events.o := -I$(src)

$(foreach name,$(plugins),$(eval corral_$(name)-y := $(addprefix rust/plugins/$(name)/,lib.o module.o)))
$(foreach name,$(samples),$(eval corral_$(name)-y := samples/$(name)/$(name).o))
policies := $(plugins:%=rust/plugins/%/lib.o)
dependents := $(plugins:%=rust/plugins/%/module.o) $(foreach name,$(samples),$(corral_$(name)-y))

# Modules that only guests load.
ifdef CORRAL_TESTS
test_plugins := $(basename $(notdir $(wildcard $(src)/tests/vm/plugins/*.rs)))
obj-m += $(test_plugins:%=corral_test_%.o)
$(foreach name,$(test_plugins),$(eval corral_test_$(name)-y := tests/vm/plugins/$(name).o))
dependents += $(test_plugins:%=tests/vm/plugins/%.o)
obj-m += corral_test_kernel.o
corral_test_kernel-y := tests/vm/modules/kernel.o
obj-m += corral_testbed.o
corral_testbed-y := rust/testbed/lib.o rust/testbed/shim.o
dependents += rust/testbed/lib.o
ifeq ($(CONFIG_KUNIT),y)
obj-m += corral_kunit.o
corral_kunit-y := tests/kunit/lib.o tests/kunit/policies.o
dependents += tests/kunit/lib.o
endif
endif

out := $(abspath $(obj))
export OUT_DIR := $(out)

# Rust's symbol names ignore a crate's contents. With a hash of the sources in them, a plugin
# that was built against any other version finds no symbols and fails to load.
sources := $(sort $(shell cd $(src)/rust && find corral kernel_ext policy shim uapi \
	\( -name '*.rs' -o -name '*.[ch]' \) ! -name '*_generated.*' -print))
source_hash := $(shell cd $(src)/rust && cat $(sources) | sha256sum | cut -c1-16)

# Shared generics would be exported, under names that are too long for modpost.
crate = --crate-name $(1) -Cmetadata=$(source_hash) --emit=metadata=$(out)/lib$(1).rmeta \
	-Zshare-generics=n -L $(out) $(addprefix --extern ,$(2))
RUSTFLAGS_rust/kernel_ext/lib.o := $(call crate,kernel_ext) --cfg linux_$(VERSION)_$(PATCHLEVEL)
RUSTFLAGS_rust/uapi/lib.o := $(call crate,corral_uapi)
RUSTFLAGS_rust/policy/lib.o := $(call crate,corral_policy,kernel_ext)
RUSTFLAGS_rust/corral/lib.o := $(call crate,corral,corral_policy corral_uapi kernel_ext)
$(obj)/rust/policy/lib.o: $(obj)/rust/kernel_ext/lib.o
$(obj)/rust/corral/lib.o: $(addprefix $(obj)/,$(filter-out rust/corral/%,$(crates)))

# The algorithms are in no module of their own, which would outlive its plugins and pin corral.ko.
# Their metadata holds the code, and a crate that uses them compiles the functions that it calls.
algorithms := rust/algorithms/lib.o
RUSTFLAGS_$(algorithms) := $(call crate,corral_algorithms,corral_policy) \
	-Zcross-crate-inline-threshold=always
$(obj)/$(algorithms): private part-of-module := y
$(obj)/$(algorithms): $(obj)/rust/policy/lib.o
targets += $(algorithms)

$(addprefix $(obj)/,$(policies) $(dependents)): $(obj)/$(algorithms)
$(foreach object,$(dependents),$(eval RUSTFLAGS_$(object) := \
	-L $(out) --extern corral --extern corral_algorithms))

define plugin_rules
RUSTFLAGS_rust/plugins/$(1)/lib.o := $(call crate,corral_$(1),corral_algorithms corral_policy)
RUSTFLAGS_rust/plugins/$(1)/module.o += --extern corral_$(1)
$(obj)/rust/plugins/$(1)/module.o: $(obj)/rust/plugins/$(1)/lib.o
endef
$(foreach name,$(plugins),$(eval $(call plugin_rules,$(name))))

# KUnit tests the very objects that the plugins' modules are linked from.
quiet_cmd_corral_link = LD [M]  $@
      cmd_corral_link = $(LD) $(KBUILD_LDFLAGS) -r -o $@ $(real-prereqs)
$(obj)/tests/kunit/policies.o: $(addprefix $(obj)/,$(policies)) FORCE
	$(call if_changed,corral_link)
$(obj)/tests/kunit/lib.o: $(addprefix $(obj)/,$(policies))
RUSTFLAGS_tests/kunit/lib.o += --crate-name corral_kunit \
	$(addprefix --extern ,corral_policy kernel_ext $(plugins:%=corral_%))
RUSTFLAGS_rust/testbed/lib.o += --crate-name corral_testbed --extern kernel_ext
$(addprefix $(obj)/,$(dependents)): $(obj)/rust/corral/lib.o

quiet_cmd_corral_bindgen = BINDGEN $@
      cmd_corral_bindgen = xargs -d '\n' -a $(<D)/bindgen_parameters \
	sh -c '$(BINDGEN) $< -o $@ "$$@" -- -w -std=gnu11 -fms-extensions -D__BINDGEN__ \
		-DMODULE -DCC_USING_FENTRY -DKBUILD_MODNAME=\"corral\" \
		$(NOSTDINC_FLAGS) $(LINUXINCLUDE) -D__KERNEL__ \
		-include $(srctree)/include/linux/compiler_types.h' bindgen

$(obj)/shim_generated.rs: $(src)/rust/shim/shim.h $(src)/rust/shim/bindgen_parameters FORCE
	$(call if_changed,corral_bindgen)
$(obj)/uapi_generated.rs: $(src)/rust/uapi/corral_uapi.h $(src)/rust/uapi/bindgen_parameters FORCE
	$(call if_changed,corral_bindgen)
$(obj)/testbed_generated.rs: $(src)/rust/testbed/shim.h $(src)/rust/testbed/bindgen_parameters FORCE
	$(call if_changed,corral_bindgen)
$(obj)/trace_generated.rs: $(addprefix $(src)/rust/corral/trace/,events.h bindgen_parameters) FORCE
	$(call if_changed,corral_bindgen)
$(obj)/rust/corral/lib.o: $(obj)/trace_generated.rs
$(obj)/rust/kernel_ext/lib.o: $(obj)/shim_generated.rs
$(obj)/rust/testbed/lib.o: $(obj)/testbed_generated.rs
$(obj)/rust/uapi/lib.o: $(obj)/uapi_generated.rs

# The shim is exported too, because generic Rust code calls it from the module that uses it.
quiet_cmd_corral_exports = EXPORTS $@
      cmd_corral_exports = $(NM) -p --defined-only $(real-prereqs) | awk \
	'$$2 ~ /^[TRDB]$$/ && $$3 ~ /^(_R|shim_)/ && $$3 !~ /__module_init/ && !seen[$$3]++ \
		{ print "extern int " $$3 "; EXPORT_SYMBOL_GPL(" $$3 ");" }' >$@

$(obj)/exports_generated.h: $(addprefix $(obj)/,$(filter-out %/exports.o,$(corral-y))) FORCE
	$(call if_changed,corral_exports)
$(obj)/rust/shim/exports.o: $(obj)/exports_generated.h
CFLAGS_rust/shim/exports.o := -I$(out)

targets += $(addsuffix _generated.rs,shim testbed trace uapi) exports_generated.h
clean-files += *.rmeta
