// SPDX-License-Identifier: GPL-2.0-only
/* Files that hold one value. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "alloc.h"
#include "file.h"

struct file_text file_read(const char *path_fmt, ...)
{
	struct file_text file = {};
	va_list args;
	ssize_t len;
	char *path;
	int fd;

	va_start(args, path_fmt);
	path = alloc_vprintf(path_fmt, args);
	va_end(args);
	fd = open(path, O_RDONLY);
	free(path);
	if (fd < 0)
		return file;
	len = read(fd, file.text, sizeof(file.text) - 1);
	close(fd);
	if (len > 0 && file.text[len - 1] == '\n')
		file.text[len - 1] = '\0';
	return file;
}
