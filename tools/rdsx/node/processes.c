// SPDX-License-Identifier: GPL-2.0-only
/* Which processes hold a socket. The kernel gives its inode, and /proc has the rest. */
#include <ctype.h>
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "alloc.h"
#include "file.h"
#include "node.h"

#define SOCKET_LINK	"socket:["

/* A socket, and the last process that was found to hold it. */
struct held {
	u64 inode;
	struct record *sock;
	u64 pid;
};

static int processes_order(const void *one, const void *other)
{
	const struct held *a = one, *b = other;

	return (a->inode > b->inode) - (a->inode < b->inode);
}

static struct held *processes_socket(DIR *fds, const char *fd, struct held *sockets, size_t count)
{
	char target[64] = {};
	struct held like = {};

	if (readlinkat(dirfd(fds), fd, target, sizeof(target) - 1) < 0 ||
	    strncmp(target, SOCKET_LINK, strlen(SOCKET_LINK)))
		return NULL;
	like.inode = strtoull(target + strlen(SOCKET_LINK), NULL, 10);
	return bsearch(&like, sockets, count, sizeof(like), processes_order);
}

static void processes_search(u64 pid, struct held *sockets, size_t count)
{
	char *path = alloc_printf("/proc/%llu/fd", pid), *both = NULL;
	DIR *fds = opendir(path);
	struct dirent *entry;

	free(path);
	if (!fds)
		return;
	while ((entry = readdir(fds))) {
		struct held *held = processes_socket(fds, entry->d_name, sockets, count);

		/* A process may have several descriptors for one socket. */
		if (!held || held->pid == pid)
			continue;
		both = both ?: alloc_printf("%llu %s", pid, file_read("/proc/%llu/comm", pid).text);
		record_add(held->sock, "processes", both);
		if (!held->pid) {
			record_add(held->sock, "process", strchr(both, ' ') + 1);
			record_add_number(held->sock, "pid", pid);
		}
		held->pid = pid;
	}
	free(both);
	closedir(fds);
}

/* Gives each socket its "processes", and the "process" and "pid" of the first. */
void node_find_processes(struct node *node, struct records *list)
{
	struct held *sockets = alloc_array(NULL, list->count, sizeof(*sockets));
	DIR *proc = opendir("/proc");
	struct dirent *entry;
	bool all = true;

	for (size_t i = 0; i < list->count; i++) {
		struct record *sock = &list->rows[i];

		sockets[i] = (struct held){ record_number(sock, "inode"), sock, 0 };
	}
	qsort(sockets, list->count, sizeof(*sockets), processes_order);
	while (proc && (entry = readdir(proc)))
		if (isdigit((u8)entry->d_name[0]))
			processes_search(strtoull(entry->d_name, NULL, 10), sockets, list->count);
	if (proc)
		closedir(proc);

	for (size_t i = 0; i < list->count; i++)
		all &= sockets[i].pid > 0;
	if (!all && geteuid())
		node_note_missing(node, "processes of other users", "only root sees them");
	free(sockets);
}
