// SPDX-License-Identifier: GPL-2.0-only
/*
 * exhaust verbs|failslab|fail_page_alloc ADDRESS OTHER-ADDRESS
 *
 * Connects two addresses of this node, sends and registers, again and again. Round n
 * fails the nth call of that kind, until a round has fewer. A step may return an error
 * that the documentation names, but must work when tried again, with the right data.
 * A shorter round, which closes a socket that still has a region, is gone through first.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <librdsx.h>

#include "testlib.h"

#define DEBUGFS		"/sys/kernel/debug/"
#define BYTES		20000
#define TRIES		3

static const char *kind;
static struct addr addrs[2];
static char source[BYTES], sink[BYTES];
static int fds[2], errors;
static void (*run_round)(void);

static long knob(const char *name, const long *value)
{
	char path[128], text[32] = "";
	int fd;

	if (*name == '/')
		snprintf(path, sizeof(path), "%s", name);
	else
		snprintf(path, sizeof(path), DEBUGFS "%s/%s", kind, name);
	fd = CHECK_SYS(open(path, value ? O_WRONLY | O_CREAT : O_RDONLY | O_CREAT, 0600));
	CHECK_SYS(value ? dprintf(fd, "%ld\n", *value) : read(fd, text, sizeof(text) - 1));
	close(fd);
	return atol(text);
}

static void set(const char *name, long value)
{
	knob(name, &value);
}

static bool may_retry(int *tries, const char *what)
{
	if ((errno != ENOMEM && errno != ENODEV && errno != ETIMEDOUT) || ++*tries == TRIES)
		FAIL("%s: %m", what);
	errors++;
	return true;
}

static void retry(const char *what, long (*step)(void))
{
	int tries = 0;

	while (step() < 0 && may_retry(&tries, what))
		;
}

static struct arrival next(int fd, void *buf)
{
	CHECK(sock_poll(fd, POLLIN, DEADLINE_MS));
	return receive_with_cmsg(fd, buf, buf ? BYTES : 0);
}

static void expect(size_t len)
{
	memset(sink, 0, BYTES);
	CHECK_EQ(next(fds[1], sink).len, len);
	CHECK(!memcmp(sink, source, len));
}

static int tos;

static long open_sockets(void)
{
	for (int i = 0; i < 2; i++) {
		if (fds[i] <= 0)
			fds[i] = socket(AF_RDS, SOCK_SEQPACKET, 0);
		if (fds[i] < 0 || (bind(fds[i], &addrs[i].sa, addrs[i].len) && errno != EINVAL))
			return -1;
		ioctl(fds[i], SIOCRDSSETTOS, &(uint8_t){ tos });
	}
	sock_set_int(fds[0], SOL_SOCKET, SO_ZEROCOPY, 1);
	return 0;
}

static long send_copied(void)
{
	if (send_to(fds[0], source, BYTES, 0, addrs[1]) < 0)
		return -1;
	expect(BYTES);
	return 0;
}

static long send_lent(void)
{
	struct rds_zcopy_cookies done;
	struct addr from;

	if (send_zerocopy(fds[0], &(struct iovec){ source, BYTES }, 1, addrs[1], 1) < 0)
		return -1;
	expect(BYTES);
	CHECK(sock_poll(fds[0], POLLIN, DEADLINE_MS));
	return CHECK_SYS(receive_cookies(fds[0], NULL, 0, &from, &done));
}

/* The second socket maps @buffer, and the first gets the cookie. */
static long map_region(void *buffer, uint64_t *cookie)
{
	struct rds_get_mr_args map = { .vec = { (uintptr_t)buffer, BYTES } };

	if (send_with_cmsg(fds[1], "", 0, addrs[0], RDS_CMSG_RDMA_MAP, &map, sizeof(map)) < 0)
		return -1;
	*cookie = next(fds[0], NULL).cookie;
	return 0;
}

static long leave_region(void)
{
	uint64_t cookie;

	return map_region(sink, &cookie);
}

/* A transfer that a broken QP has failed counts as an error of its send. */
static long use_region(uint64_t cookie, bool write)
{
	if (send_with_rdma(fds[0], "", 0, addrs[1], write, cookie, write ? source : sink, BYTES,
			   0) < 0)
		return -1;
	if (next(fds[0], NULL).status.status) {
		errno = ENOMEM;
		return -1;
	}
	CHECK_EQ(next(fds[1], NULL).len, 0);
	CHECK(!memcmp(sink, source, BYTES));
	return 0;
}

static long transfer(bool write)
{
	struct rds_free_mr_args region = {};
	uint64_t cookie;
	int err;

	memset(sink, 0, BYTES);
	if (map_region(write ? sink : source, &cookie))
		return -1;
	err = use_region(cookie, write) ? errno : 0;
	region.cookie = cookie;
	CHECK_SYS(setsockopt(fds[1], SOL_RDS, RDS_FREE_MR, &region, sizeof(region)));
	errno = err;
	return err ? -1 : 0;
}

static long write_region(void)
{
	return transfer(true);
}

static long read_region(void)
{
	return transfer(false);
}

static long register_alone(void)
{
	struct rds_free_mr_args region = { .flags = RDS_RDMA_INVALIDATE };
	struct rds_get_mr_args args = { { (uintptr_t)sink, 100 }, (uintptr_t)&region.cookie, 0 };

	return setsockopt(fds[0], SOL_RDS, RDS_GET_MR, &args, sizeof(args)) ?:
	       setsockopt(fds[0], SOL_RDS, RDS_FREE_MR, &region, sizeof(region));
}

static long send_by_ring(void)
{
	struct rdsx_ring_params params = { .sq_entries = 1, .cq_entries = 1, .buffers = 1,
					   .destinations = 1 };
	int fd = socket(AF_RDS, SOCK_SEQPACKET, 0), err;
	struct addr any = addr_with_port(addrs[0], 0);
	struct rdsx_ring *ring = NULL;

	if (fd < 0 || bind(fd, &any.sa, any.len) || ioctl(fd, SIOCRDSSETTOS, &(uint8_t){ tos }))
		err = -errno;
	else
		err = rdsx_ring_open(fd, &params, &ring) ?:
		      rdsx_ring_add_buffer(ring, 0, source, BYTES) ?:
		      rdsx_ring_add_destination(ring, 0, &addrs[1].sa, addrs[1].len);
	if (!err) {
		rdsx_prep_send(rdsx_ring_get_sqe(ring), 0, (struct rdsx_slice){ 0, 0, 3000 }, 0);
		CHECK_EQ(rdsx_ring_submit_and_wait(ring, 1, DEADLINE_MS), 0);
		err = rdsx_ring_peek_cqe(ring)->result;
	}
	if (err > 0)
		expect(err);
	rdsx_ring_close(ring);
	close(fd);
	errno = -err;
	return err;
}

static void close_sockets(void)
{
	CHECK_ERRNO(recv(fds[1], NULL, 0, MSG_DONTWAIT), EAGAIN);
	for (int i = 0; i < 2; i++)
		close(fds[i]);
	memset(fds, 0, sizeof(fds));
}

static void revoking_round(void)
{
	retry("opening", open_sockets);
	retry("mapping", leave_region);
	close_sockets();
}

/*
 * Each of these rounds has a TOS, and so a connection, of its own. It leaves no region to close,
 * which would revoke the key on the connections of all earlier rounds, with ever more calls.
 */
static void full_round(void)
{
	CHECK(++tos < 256);
	pattern_fill(source, BYTES, tos);
	retry("opening", open_sockets);
	retry("sending", send_copied);
	retry("writing", write_region);
	retry("reading", read_region);
	retry("registering", register_alone);
	retry("lending", send_lent);
	retry("using a ring", send_by_ring);
	close_sockets();
}

static bool fail_verb(long nth)
{
	bool hit;

	set(DEBUGFS "rdsx/test/fail_nth_verb", nth);
	run_round();
	hit = !knob(DEBUGFS "rdsx/test/fail_nth_verb", NULL);
	set(DEBUGFS "rdsx/test/fail_nth_verb", 0);
	return hit;
}

/* The kernel fails a call when its count, which nothing resets, reaches the interval. */
static bool fail_allocation(long nth)
{
	char count_file[64];
	long interval;
	bool hit;

	snprintf(count_file, sizeof(count_file), "/tmp/%s.count", kind);
	interval = knob(count_file, NULL) + nth;
	set("interval", interval);
	set("times", 1);
	set("probability", 100);
	run_round();
	hit = !knob("times", NULL);
	while (knob("times", NULL))
		run_round();
	set("probability", 0);
	set(count_file, interval > 1 ? interval : 0);
	return hit;
}

/* Returns how many calls were made to fail. */
static long fail_each_call(void (*round)(void), bool reset)
{
	bool hit = true;
	long nth = 0;

	run_round = round;
	while (hit) {
		fprintf(stderr, "%ld ", ++nth);
		hit = strcmp(kind, "verbs") ? fail_allocation(nth) : fail_verb(nth);
		if (reset)
			set(DEBUGFS "rdsx/reset", 1);
	}
	return nth - 1;
}

int main(int argc, char **argv)
{
	long revoking, failed;

	CHECK_EQ(argc, 4);
	kind = argv[1];
	addrs[0] = addr_parse(argv[2], 4700);
	addrs[1] = addr_parse(argv[3], 4700);
	revoking_round();
	revoking = fail_each_call(revoking_round, false);
	set(DEBUGFS "rdsx/reset", 1);
	failed = fail_each_call(full_round, true);
	printf("revoking=%ld failed=%ld errors=%d\n", revoking, failed, errors);
	return 0;
}
