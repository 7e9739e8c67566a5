/* SPDX-License-Identifier: GPL-2.0 */
/* Writes to every writable file in sysfs, and checks what became of each write. */
#ifndef FUZZ_SYSFS_H
#define FUZZ_SYSFS_H

#include "values.h"

#define MOST_FILES 256
#define LARGEST_PID 4194304

static struct file {
	char *name;
	struct text original;
} files[MOST_FILES];
static int file_count, top_file_count;

/* What it has attached or excluded lately. Older rules are removed. */
static struct text subjects[4];

static void find_files(const char *pattern)
{
	struct stat status;
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		return;
	for (size_t index = 0; index < found.gl_pathc; index++) {
		const char *path = found.gl_pathv[index];

		if (stat(path, &status) || !S_ISREG(status.st_mode) ||
		    !(status.st_mode & 0200) || strstr(path, "/test_"))
			continue;
		CHECK(file_count < MOST_FILES);
		files[file_count].name = strdup(path + strlen(SYS));
		get(path, &files[file_count++].original);
	}
	globfree(&found);
}

static char *trim(struct text *text)
{
	static const char blanks[] = " \t\n\f\r";

	while (text->length && memchr(blanks, text->bytes[text->length - 1], strlen(blanks)))
		text->bytes[--text->length] = 0;
	return text->bytes + strspn(text->bytes, blanks);
}

static bool is_number(const char *string)
{
	return *string && !string[strspn(string, "0123456789")];
}

/* Whether it could be the pid of a process that is none of the fuzzer's business. */
static bool names_a_stranger(struct text value)
{
	const char *string = trim(&value);
	unsigned long long pid = strtoull(string, NULL, 10);

	return is_number(string) && pid && pid <= LARGEST_PID && pid != bystander;
}

static cpu_set_t cpus_in(const char *list)
{
	cpu_set_t cpus = {};
	char *rest;

	for (; *list && !isalpha(*list); list = rest + strspn(rest, " ,\n")) {
		long first = strtol(list, &rest, 10), last = first;

		CHECK(rest != list);
		rest += strspn(rest, " ");
		if (*rest == '-')
			last = strtol(rest + 1, &rest, 10);
		while (first <= last)
			CPU_SET(first++, &cpus);
	}
	return cpus;
}

static void check_cpus(const char *name, const char *written, const char *shown)
{
	cpu_set_t wanted = cpus_in(written), found = cpus_in(shown), other;
	struct text list;

	get("/sys/devices/system/cpu/online", &list);
	other = cpus_in(list.bytes);
	CPU_AND(&wanted, &wanted, &other);
	if (!strcmp(name, "slow_cpus") && get("big_cpus", &list)) {
		other = cpus_in(list.bytes);
		CPU_AND(&other, &other, &wanted);
		CPU_XOR(&wanted, &wanted, &other);
	}
	CHECK(!strcmp(written, "auto") || CPU_EQUAL(&wanted, &found));
}

static bool has_rule(const char *kind, char *subject)
{
	struct text rules, line = {};

	append(&line, "%s ", kind);
	if (is_number(subject))
		append(&line, "%d", atoi(subject));
	else if (!subject[strspn(subject, "/")])
		append(&line, "/");
	else
		for (char *part = strtok(subject, "/"); part; part = strtok(NULL, "/"))
			append(&line, "/%s", part);
	append(&line, "\n");
	CHECK(get("rules", &rules));
	return strstr(rules.bytes, line.bytes);
}

/* A setting may take away what a plugin needs. Nothing else is a reason to eject one. */
static bool has_failed(void)
{
	struct text text;

	if (!get("state", &text) || strcmp(text.bytes, "failed\n"))
		return false;
	CHECK(get("last_exit", &text) && strstr(text.bytes, "it needs"));
	return true;
}

static void check_accepted(const char *name, enum grammar grammar, const struct text *value)
{
	struct text trimmed = *value, shown;
	char *written = trim(&trimmed);

	CHECK(value->length < PAGE_BYTES && strlen(value->bytes) == value->length);
	get(name, &shown);
	if (grammar == SUBJECT && !strcmp(name, "detach")) {
		CHECK(!has_rule("attach", written));
	} else if (grammar == SUBJECT) {
		CHECK(has_rule(name, written));
	} else if (grammar == CPUS) {
		check_cpus(name, written, shown.bytes);
	} else if (grammar == PLUGINS) {
		for (char *word = strtok(written, " "); word; word = strtok(NULL, " "))
			CHECK(strstr(shown.bytes, word) || has_failed());
	} else if (grammar == LINES && strcmp(written, "none")) {
		CHECK(same(value, &shown));
	} else {
		while (is_number(written) && written[0] == '0' && written[1])
			written++;
		CHECK(!strcmp(written, trim(&shown)));
	}
}

/* The settings at the top of the tree, the rules, and the file `name`. */
static void describe(const char *name, struct text *all)
{
	struct text one;

	get("rules", all);
	for (int index = 0; index <= top_file_count; index++) {
		get(index < top_file_count ? files[index].name : name, &one);
		append(all, "%s", one.bytes);
	}
}

static void check_refused(const char *name, const struct text *before)
{
	const char *file = basename(name);
	struct text text;

	CHECK(get("last_error", &text) && text.length > strlen(file) + 8);
	CHECK(!strncmp(text.bytes, file, strlen(file)) && text.bytes[strlen(file)] == ':');
	for (int index = 0; index < text.length - 1; index++)
		CHECK(!iscntrl((unsigned char)text.bytes[index]));
	describe(name, &text);
	CHECK(same(before, &text) || has_failed());
}

static bool is_documented(int error, enum grammar grammar)
{
	if (grammar == SUBJECT &&
	    (error == ESRCH || error == ENOENT || error == ENOSPC || error == ENAMETOOLONG))
		return true;
	if (grammar == PLUGINS && (error == ENOENT || error == EBUSY || error == ENODEV))
		return true;
	return error == EINVAL || error == ERANGE || error == E2BIG;
}

static void sysfs_step(void)
{
	struct text value, before, *subject = &subjects[below(COUNT(subjects))];
	enum grammar grammar;
	const struct file *file;
	const char *name;
	int error;

	if (!top_file_count) {
		find_files(SYS "*");
		top_file_count = file_count;
		if (file_count)
			find_files(SYS "plugins/*/*");
		CHECK(file_count || !alone);
		return;
	}
	file = &files[below(below(2) ? top_file_count : file_count)];
	name = file->name;
	grammar = make_value(name, &value);
	if (!strcmp(name, "detach") && below(2))
		value = *subject;
	while (below(2))
		mutate(&value);
	if (!value.length || (grammar == SUBJECT && names_a_stranger(value)))
		return;
	snprintf(progress->doing, sizeof(progress->doing), "%s: %.100s", name, value.bytes);
	for (char *byte = progress->doing; *byte; byte++)
		*byte = isprint((unsigned char)*byte) ? *byte : '?';

	/* Leaves another file's name in last_error. */
	put_string(strcmp(name, "scope") ? "scope" : "group_by", "?");
	if (alone)
		describe(name, &before);
	error = put(name, &value);
	errno = error;
	CHECK(!error || is_documented(error, grammar) || is_interference(error) ||
	      (!alone && grammar == PLUGINS));
	if (alone && error)
		check_refused(name, &before);
	else if (alone)
		check_accepted(name, grammar, &value);
	if (!error && grammar == SUBJECT && strcmp(name, "detach")) {
		put("detach", subject);
		*subject = value;
	}
	/* A slow machine must not look like a stalled plugin. */
	if (!strcmp(name, "watchdog_ms"))
		put(name, &file->original);
	if (alone)
		has_failed();
}

static void sysfs_finish(void)
{
	for (int index = 0; index < COUNT(subjects); index++)
		put("detach", &subjects[index]);
	put_string("plugin", "none");
	/* A list of CPUs or the peak does not show whether it was chosen, so it is taken not to be. */
	for (int index = 0; index < file_count; index++) {
		const char *name = files[index].name;

		if (index < top_file_count && (strstr(name, "cpus") || !strcmp(name, "peak_mbps")))
			put_string(name, "auto");
		else
			put(name, &files[index].original);
	}
}

#endif
