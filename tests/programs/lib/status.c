// SPDX-License-Identifier: GPL-2.0-only
/* RDS_INFO records, counters and sysctls. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "testlib.h"

void *info_read(int option, size_t record_size, size_t *count)
{
	int fd = rds_socket();
	void *records = NULL;
	socklen_t len = 0;
	int ret;

	while ((ret = getsockopt(fd, SOL_RDS, option, records, &len)) < 0) {
		if (errno != ENOSPC)
			FAIL("info option %d: %m", option);
		records = realloc(records, len);
		CHECK(records);
		/* Make bytes that the kernel does not write stand out. */
		memset(records, 0xa5, len);
	}
	close(fd);
	CHECK_EQ(ret, record_size);
	CHECK_EQ(len % record_size, 0);
	*count = len / record_size;
	return records;
}

uint64_t counter_read(const char *name)
{
	struct rds_info_counter *counters;
	size_t count;

	counters = info_read(RDS_INFO_COUNTERS, sizeof(*counters), &count);
	for (size_t i = 0; i < count; i++) {
		__u64 value = counters[i].value;

		if (!strncmp((char *)counters[i].name, name, sizeof(counters[i].name))) {
			free(counters);
			return value;
		}
	}
	FAIL("no counter \"%s\"", name);
}

static int sysctl_open(const char *name, int flags)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "/proc/sys/%s", name);
	fd = open(path, flags);
	if (fd < 0)
		FAIL("%s: %m", path);
	return fd;
}

long sysctl_read(const char *name)
{
	int fd = sysctl_open(name, O_RDONLY);
	char text[32] = "";

	CHECK(read(fd, text, sizeof(text) - 1) > 0);
	close(fd);
	return strtol(text, NULL, 10);
}

int sysctl_write(const char *name, long value)
{
	int fd = sysctl_open(name, O_WRONLY);
	char text[32];
	ssize_t ret;

	ret = write(fd, text, snprintf(text, sizeof(text), "%ld\n", value));
	close(fd);
	return ret < 0 ? -1 : 0;
}
