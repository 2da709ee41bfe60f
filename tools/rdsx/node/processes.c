// SPDX-License-Identifier: GPL-2.0-only
/* Which processes hold a socket. The kernel gives its inode, and /proc has the rest. */
#include <ctype.h>
#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "alloc.h"
#include "file.h"
#include "node.h"

static struct record *processes_socket(DIR *fds, const char *fd, const struct records *sockets)
{
	char target[64] = {}, inode[24];
	struct word word = { "inode", inode };
	struct record like = { .words = &word, .count = 1 };

	if (readlinkat(dirfd(fds), fd, target, sizeof(target) - 1) < 0 ||
	    sscanf(target, "socket:[%23[0-9]]", inode) != 1)
		return NULL;
	return records_find(sockets, &like, KEYS("inode"));
}

static void processes_note(struct record *sock, const char *pid)
{
	struct file_text name;
	char *both;

	/* A process may have several descriptors for one socket. */
	if (record_is(sock, "last_pid", pid))
		return;
	record_set(sock, "last_pid", pid);

	name = file_read("/proc/%s/comm", pid);
	both = alloc_printf("%s %s", pid, name.text);
	record_add(sock, "processes", both);
	free(both);
	if (!record_get(sock, "process")) {
		record_add(sock, "process", name.text);
		record_add(sock, "pid", pid);
	}
}

static void processes_search(const char *pid, struct records *sockets)
{
	char *path = alloc_printf("/proc/%s/fd", pid);
	DIR *fds = opendir(path);
	struct dirent *entry;

	free(path);
	if (!fds)
		return;
	while ((entry = readdir(fds))) {
		struct record *sock = processes_socket(fds, entry->d_name, sockets);

		if (sock)
			processes_note(sock, pid);
	}
	closedir(fds);
}

/* Gives each socket its "processes", and the "process" and "pid" of the first. */
void node_find_processes(struct node *node, struct records *sockets)
{
	DIR *proc = opendir("/proc");
	struct dirent *entry;

	records_sort(sockets, KEYS("inode"));
	while (proc && (entry = readdir(proc)))
		if (isdigit((u8)entry->d_name[0]))
			processes_search(entry->d_name, sockets);
	if (proc)
		closedir(proc);

	for (size_t i = 0; i < sockets->count; i++)
		if (!record_get(&sockets->rows[i], "pid") && geteuid())
			node_note_missing(node, "processes of other users", "only root sees them");
}
