/* SPDX-License-Identifier: GPL-2.0 */
/* Makes values for sysfs: by each file's grammar, and then often damaged. */
#ifndef FUZZ_VALUES_H
#define FUZZ_VALUES_H

#include "fuzz.h"

static void make_cpus(struct text *value)
{
	int cpus = get_nprocs_conf();

	if (!below(3))
		return append(value, below(4) ? "auto" : "none");
	for (int ranges = 1 + below(3); ranges--;) {
		append(value, "%llu", below(12) ? below(cpus) : edgy_number());
		if (below(2))
			append(value, "-%llu", below(12) ? cpus - 1 - below(2) : edgy_number());
		append(value, ranges ? "," : "");
	}
}

static void make_subject(struct text *value)
{
	static const char *const components[] = {
		"fuzz", "fuzz", "a", "a", "b.slice", "*", "", ".", "..", "a b", "\xc3\xa9", "%s%n",
	};

	if (!below(3))
		return append(value, "%llu", below(3) ? bystander : edgy_number());
	for (int depth = below(20) ? 1 + below(2) : below(600); depth--;)
		append(value, "/%s", PICK(components));
}

static void make_plugins(struct text *value)
{
	glob_t found;

	if (!below(5) || glob(SYS "plugins/*", 0, NULL, &found))
		return append(value, "none");
	for (int names = 1 + !below(3); names--;) {
		const char *name = basename(found.gl_pathv[below(found.gl_pathc)]);

		/* The tests' own plugins misbehave on purpose. */
		append(value, "%s%s", strncmp(name, "test_", 5) ? name : "no", names ? " " : "");
	}
	globfree(&found);
}

static void make_model(struct text *value)
{
	static const char *const numbers[] = {
		"0", "1", "1.5", "150", "-0.0001", "9999.9999", "-9999.9999",
	};
	static const char *const features[] = { "ipc", "loads" };

	if (!below(6))
		return append(value, "none");
	append(value, "corral-speedup-model 1\n");
	for (int part = 0; part < 2; part++) {
		append(value, "%s %s\n", part ? "small" : "big", PICK(numbers));
		for (int steps = below(4) ? below(4) : 46 + below(4); steps--;) {
			append(value, "%s ", PICK(features));
			append(value, "%s ", PICK(numbers));
			append(value, "%s\n", PICK(numbers));
		}
	}
	append(value, "checksum %s\n", below(8) ? "none" : "1");
}

enum grammar { SUBJECT, CPUS, PLUGINS, LINES, SCALAR };

/* Learns what a parameter takes from the reason for which it refuses a question mark. */
static enum grammar make_parameter(const char *name, struct text *value)
{
	unsigned long long least = 0, most = 1;
	char *words[32], *found;
	struct text reason;
	int count = 0;

	put_string(name, "?");
	get("last_error", &reason);
	if (strstr(reason.bytes, ": line ")) {
		make_model(value);
		return LINES;
	}
	found = strstr(reason.bytes, "one of: ");
	if (found) {
		for (found += 8; count < COUNT(words) && (words[count] = strtok(found, "\n "));) {
			found = NULL;
			count++;
		}
		append(value, "%s", count ? words[below(count)] : "?");
		return SCALAR;
	}
	found = strstr(reason.bytes, "a number from ");
	CHECK(!found || sscanf(found, "a number from %llu to %llu", &least, &most) == 2);

	unsigned long long inside = least + roll() % ((most - least) | 1);
	unsigned long long numbers[] = { least, most, inside, least - 1, most + 1, edgy_number() };

	append(value, "%llu", PICK(numbers));
	return SCALAR;
}

static enum grammar make_value(const char *name, struct text *value)
{
	*value = (struct text){};
	if (!strcmp(name, "attach") || !strcmp(name, "borrow") || !strcmp(name, "exclude") ||
	    !strcmp(name, "detach")) {
		make_subject(value);
		return SUBJECT;
	} else if (!strchr(name, '/') && strstr(name, "cpus")) {
		make_cpus(value);
		return CPUS;
	} else if (!strcmp(name, "plugin")) {
		make_plugins(value);
		return PLUGINS;
	}
	return make_parameter(name, value);
}

static void insert(struct text *value, int at, const char *bytes, int length)
{
	if (value->length + length >= (int)sizeof(value->bytes))
		return;
	memmove(value->bytes + at + length, value->bytes + at, value->length - at + 1);
	memcpy(value->bytes + at, bytes, length);
	value->length += length;
}

static void mutate(struct text *value)
{
	static const char *const pieces[] = {
		" ", "\t", "\n", "\r\n", "-", "+", ",", "/", "*", ".", "0", "0x", "%s", "\033[2J",
		"\xff", "\xc2\x9b", "\xe2\x80", "\xf0\x9f\x90\x8e", "18446744073709551616",
	};
	static const int lengths[] = { 80, 81, 1023, 1024, 4095, 4096, 5000 };
	int at = below(value->length + 1), length = PICK(lengths);
	const char *piece = PICK(pieces);
	char byte = below(3) ? roll() : 0;

	switch (below(6)) {
	case 0:
		return insert(value, at, piece, strlen(piece));
	case 1:
		return insert(value, at, &byte, 1);
	case 2:
		if (at < value->length)
			value->bytes[at] ^= 1 << below(8);
		return;
	case 3:
		value->bytes[value->length = at] = 0;
		return;
	case 4:
		while (value->length < length)
			insert(value, at, piece, strlen(piece));
		return;
	default:
		insert(value, 0, " \t", below(3));
		return append(value, below(2) ? "\n" : " \r\n");
	}
}

#endif
