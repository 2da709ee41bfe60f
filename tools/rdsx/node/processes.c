// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which processes hold a socket. The kernel gives its inode, and /proc has the rest. That takes a
 * system call for each descriptor of each process, so several threads share the work.
 */
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "alloc.h"
#include "file.h"
#include "node.h"

#define SOCKET_LINK	"socket:["
/* Of directory entries: about a thousand descriptors. */
#define BATCH_BYTES	32768
/* The threads take turns to list descriptors, so more would only wait. */
#define MOST_THREADS	4

/* A socket, and the last process that was found to hold it. */
struct held {
	u64 inode;
	struct record *sock;
	u64 pid;
};

/* Some descriptors of the process @pid, and the @count sockets that were @found among them. */
struct batch {
	struct batch *next;
	u64 pid;
	struct held **found;
	size_t count;
};

struct search {
	struct held *sockets;	/* sorted by inode */
	size_t count;
	pthread_mutex_t lock;	/* guards the rest */
	DIR *proc;
	u64 pid;		/* the process whose descriptors are being listed */
	int fds;		/* its /proc/PID/fd, or -1 */
	struct batch *batches;	/* in the order of /proc */
	struct batch **tail;
};

static int processes_order(const void *one, const void *other)
{
	const struct held *a = one, *b = other;

	return (a->inode > b->inode) - (a->inode < b->inode);
}

static struct held *processes_socket(const struct search *search, int fds, const char *fd)
{
	char target[64] = {};
	struct held like = {};

	if (readlinkat(fds, fd, target, sizeof(target) - 1) < 0 ||
	    strncmp(target, SOCKET_LINK, strlen(SOCKET_LINK)))
		return NULL;
	like.inode = strtoull(target + strlen(SOCKET_LINK), NULL, 10);
	return bsearch(&like, search->sockets, search->count, sizeof(like), processes_order);
}

/* Goes on to the next process whose descriptors we may list. Returns false after the last. */
static bool processes_next(struct search *search)
{
	const struct dirent *entry;

	while (search->fds < 0 && (entry = readdir(search->proc))) {
		char *path;

		if (!isdigit((u8)entry->d_name[0]))
			continue;
		search->pid = strtoull(entry->d_name, NULL, 10);
		path = alloc_printf("%s/fd", entry->d_name);
		search->fds = openat(dirfd(search->proc), path, O_RDONLY | O_DIRECTORY);
		free(path);
	}
	return search->fds >= 0;
}

/*
 * Begins a batch, whose @len bytes of @entries are of the directory @fds, which the caller closes.
 * Returns NULL at the end, or if there is no descriptor for that: other threads then do the rest.
 */
static struct batch *processes_list(struct search *search, char *entries, ssize_t *len, int *fds)
{
	struct batch *batch = NULL;

	pthread_mutex_lock(&search->lock);
	while ((search->fds >= 0 || processes_next(search)) && (*fds = dup(search->fds)) >= 0) {
		*len = getdents64(*fds, entries, BATCH_BYTES);
		if (*len > 0) {
			batch = alloc_array(NULL, 1, sizeof(*batch));
			*batch = (struct batch){ .pid = search->pid };
			*search->tail = batch;
			search->tail = &batch->next;
			break;
		}
		close(*fds);
		close(search->fds);
		search->fds = -1;
	}
	pthread_mutex_unlock(&search->lock);
	return batch;
}

static void *processes_thread(void *search)
{
	char *entries = alloc_array(NULL, BATCH_BYTES, 1);
	const struct dirent64 *entry;
	struct batch *batch;
	ssize_t len;
	int fds;

	while ((batch = processes_list(search, entries, &len, &fds))) {
		batch->found = alloc_array(NULL, len / offsetof(struct dirent64, d_name),
					   sizeof(*batch->found));
		for (ssize_t at = 0; at < len; at += entry->d_reclen) {
			struct held *held;

			entry = (const void *)(entries + at);
			held = processes_socket(search, fds, entry->d_name);
			if (held)
				batch->found[batch->count++] = held;
		}
		close(fds);
	}
	free(entries);
	return NULL;
}

static void processes_search(struct search *search)
{
	int started = 0, others = MIN(get_nprocs(), MOST_THREADS) - 1;
	pthread_t threads[MOST_THREADS];

	search->proc = opendir("/proc");
	if (!search->proc)
		return;
	while (started < others &&
	       !pthread_create(&threads[started], NULL, processes_thread, search))
		started++;
	processes_thread(search);
	while (started--)
		pthread_join(threads[started], NULL);
	if (search->fds >= 0)
		close(search->fds);
	closedir(search->proc);
}

/* Adds the process of @batch to the records of its sockets, unless it has ended meanwhile. */
static void processes_record(const struct batch *batch)
{
	u64 pid = batch->pid;
	struct file_text name = file_read("/proc/%llu/comm", pid);
	char *both;

	if (!*name.text && kill(pid, 0) && errno == ESRCH)
		return;
	both = alloc_printf("%llu %s", pid, name.text);
	for (size_t i = 0; i < batch->count; i++) {
		struct held *held = batch->found[i];

		/* A process may have several descriptors for one socket. */
		if (held->pid == pid)
			continue;
		record_add(held->sock, "processes", both);
		if (!held->pid) {
			record_add(held->sock, "process", name.text);
			record_add_number(held->sock, "pid", pid);
		}
		held->pid = pid;
	}
	free(both);
}

/* Gives each socket its "processes", and the "process" and "pid" of the first. */
void node_find_processes(struct node *node, struct records *list)
{
	struct held *sockets = alloc_array(NULL, list->count, sizeof(*sockets));
	struct search search = {
		.sockets = sockets,
		.count = list->count,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.fds = -1,
		.tail = &search.batches,
	};
	bool all = true;

	for (size_t i = 0; i < list->count; i++) {
		struct record *sock = &list->rows[i];

		sockets[i] = (struct held){ record_number(sock, "inode"), sock, 0 };
	}
	qsort(sockets, list->count, sizeof(*sockets), processes_order);
	processes_search(&search);
	for (struct batch *next, *batch = search.batches; batch; batch = next) {
		next = batch->next;
		if (batch->count)
			processes_record(batch);
		free(batch->found);
		free(batch);
	}

	for (size_t i = 0; i < list->count; i++)
		all &= sockets[i].pid > 0;
	if (!all && geteuid())
		node_note_missing(node, "processes of other users", "only root sees them");
	free(sockets);
}
