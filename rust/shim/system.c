// SPDX-License-Identifier: GPL-2.0
/* Wrappers for functions that some configurations make inline. */

#include <linux/module.h>

#include "shim.h"

int shim_register_pm_notifier(struct notifier_block *block)
{
	return register_pm_notifier(block);
}

int shim_unregister_pm_notifier(struct notifier_block *block)
{
	return unregister_pm_notifier(block);
}

int shim_register_sysrq_key(u8 key, const struct sysrq_key_op *operation)
{
	return register_sysrq_key(key, operation);
}

void shim_unregister_sysrq_key(u8 key, const struct sysrq_key_op *operation)
{
	unregister_sysrq_key(key, operation);
}

bool shim_try_module_get(struct module *module)
{
	return try_module_get(module);
}

void shim_module_put(struct module *module)
{
	module_put(module);
}
