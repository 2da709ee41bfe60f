// SPDX-License-Identifier: GPL-2.0-only
/* rdsx's files in debugfs, whose lines are key=value words. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "debugfs.h"
#include "module.h"

#define DEBUGFS		"/sys/kernel/debug/rdsx"

static FILE *debugfs_open(const char *name, bool writing)
{
	char path[sizeof(DEBUGFS) + 32];
	int fd;

	snprintf(path, sizeof(path), DEBUGFS "/%s", name);
	fd = open(path, writing ? O_WRONLY : O_RDONLY);
	return fd < 0 ? NULL : fdopen(fd, writing ? "w" : "r");
}

static void debugfs_parse(char *line, struct record *record)
{
	while (line) {
		char *value = strsep(&line, "\n "), *key = strsep(&value, "=");

		record_add(record, key, value);
	}
}

bool debugfs_read(const char *name, struct records *list)
{
	FILE *file = debugfs_open(name, false);
	char *line = NULL;
	size_t size = 0;
	int err;

	if (!file)
		return false;
	while (getline(&line, &size, file) > 0)
		debugfs_parse(line, records_add(list));
	err = ferror(file) ? errno : 0;
	free(line);
	fclose(file);
	if (err)
		records_free(list);
	errno = err;
	return !err;
}

bool debugfs_write(const char *name, const char *text)
{
	FILE *file = debugfs_open(name, true);

	if (!file)
		return false;
	/* The one write, and so any refusal, comes with the close. */
	fputs(text, file);
	return !fclose(file);
}

const char *debugfs_explain(int err)
{
	if (module_loaded() == MODULE_IN_TREE)
		return "the in-tree module is loaded, and only rdsx has this";
	if (err == EACCES)
		return "debugfs is for root only";
	if (err == EPERM)
		return "the kernel is locked down, which closes debugfs";
	if (err != ENOENT)
		return strerror(err);
	if (!access(DEBUGFS, F_OK))
		return "the rdsx module is older than this command";
	return "debugfs is not mounted: run \"mount -t debugfs none /sys/kernel/debug\"";
}
