// SPDX-License-Identifier: GPL-2.0-only
/* Pinned pages: all or nothing, charged, and given back. */
#include "cases.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#define NOBODY		65534
#define LIMIT_PAGES	16

static void wait_charged(long pages)
{
	WAIT_UNTIL(charged_pages(getpid()) == pages);
}

RDMA_CASE(hole_pins_nothing, FABRICS)
{
	struct channel ch = channel_open();
	uint64_t cookie;

	for (int hole = 0; hole < 5; hole += 2) {
		struct buffer buf = buffer_new(5 * PAGE, 0, 1);
		struct rds_iovec whole = range_of(buf), pages[5];

		for (int i = 0; i < 5; i++)
			pages[i] = (struct rds_iovec){ whole.addr + i * PAGE, PAGE };
		CHECK_SYS(munmap(buf.data + hole * PAGE, PAGE));
		for (enum method how = 0; how < NR_METHODS; how++) {
			CHECK_ERRNO(try_register(ch, how, whole, 0, &cookie), EFAULT);
			CHECK_EQ(charged_pages(getpid()), 0);
		}
		for (int write = 0; write < 2; write++) {
			struct rds_rdma_args op = op_on(1, &whole, write, 1);

			CHECK_ERRNO(send_op(ch, 1, op), EFAULT);
			op.local_vec_addr = (uintptr_t)pages;
			op.nr_local = ARRAY_SIZE(pages);
			CHECK_ERRNO(send_op(ch, 1, op), EFAULT);
			CHECK_EQ(charged_pages(getpid()), 0);
		}
	}
	WAIT_UNTIL(pool_is_idle());
	channel_sync(ch);
}

static void become_nobody(rlim_t limit)
{
	CHECK_SYS(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ limit, limit }));
	CHECK_SYS(setgid(NOBODY));
	CHECK_SYS(setuid(NOBODY));
}

RDMA_CASE(memlock_limit, FABRICS)
{
	struct buffer most = buffer_new((LIMIT_PAGES - 2) * PAGE, 0, 1);
	struct buffer two = buffer_new(2, PAGE - 1, 1), three = buffer_new(BLOCK, 1, 1);
	struct rds_iovec range = range_of(three);
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, BLOCK, 0, 2);
	uint64_t held, cookie;

	become_nobody(LIMIT_PAGES * PAGE);
	held = get_mr(ch, most, 0);
	CHECK_EQ(charged_pages(getpid()), LIMIT_PAGES - 2);
	for (enum method how = 0; how < NR_METHODS; how++)
		CHECK_ERRNO(try_register(ch, how, range, 0, &cookie), ENOMEM);
	for (int write = 0; write < 2; write++)
		CHECK_ERRNO(send_op(ch, 1, op_on(remote.cookie, &range, write, 1)), ENOMEM);
	/* The limit is the process's, and not the socket's. */
	CHECK_ERRNO(try_register(channel_to(here, absent), BY_GET_MR, range, 0, &cookie), ENOMEM);
	CHECK_EQ(charged_pages(getpid()), LIMIT_PAGES - 2);

	check_usable(ch, offer(ch, BY_MAP, two, 0), two, 3);
	CHECK_EQ(charged_pages(getpid()), LIMIT_PAGES);
	CHECK_SYS(free_mr(ch, held, RDS_RDMA_INVALIDATE));
	wait_charged(2);
	CHECK_EQ(transfer(ch, remote.cookie, OP_READ, 0, BLOCK, 2), 0);
	wait_charged(2);
	CHECK_SYS(close(ch.fd));
	wait_charged(0);
}

/* What the program has given back must not keep it from its limit. */
RDMA_CASE(memlock_limit_counts_only_what_is_held, RXE)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, LIMIT_PAGES * PAGE, 0, 1);

	CHECK_SYS(file_write(MR_MODE, "fmr"));
	become_nobody(LIMIT_PAGES * PAGE);
	for (int i = 0; i < 4; i++)
		CHECK_SYS(free_mr(ch, get_mr(ch, buffer_new(LIMIT_PAGES * PAGE, 0, 1), 0), 0));
	for (int i = 0; i < 4; i++)
		CHECK_EQ(transfer(ch, remote.cookie, OP_WRITE, 0, LIMIT_PAGES * PAGE, i), 0);
}

/* The first WRITE takes the whole limit, and cannot finish until the path is mended. */
RDMA_CASE(memlock_limit_waits_for_operations, FABRICS)
{
	struct channel ch = channel_open(), other = channel_open();
	struct remote remote = peer_offer(ch, LIMIT_PAGES * PAGE, 0, 1);
	struct buffer buf = buffer_new(LIMIT_PAGES * PAGE, 0, 2);
	struct rds_iovec range = range_of(buf);
	struct rds_rdma_args op = op_on(remote.cookie, &range, OP_WRITE, 1);

	become_nobody(LIMIT_PAGES * PAGE);
	peer_path_cut();
	CHECK_SYS(send_op(ch, 1, op));
	CHECK_ERRNO(send_op(other, 1, op), EAGAIN);
	CHECK_EQ(sock_poll(other.fd, POLLOUT, QUIET_MS), 0);
	peer_path_mend();
	CHECK_EQ(sock_poll(other.fd, POLLOUT, DEADLINE_MS), POLLOUT);
	CHECK_SYS(send_op(other, 1, op));

	/* This one has no way to say EAGAIN. */
	get_mr(ch, buf, 0);
	CHECK_EQ(expect_status(ch, 1), 0);
	CHECK_EQ(expect_status(other, 1), 0);
}

RDMA_CASE(memlock_limit_does_not_wait_for_a_dead_peer, FABRICS)
{
	struct buffer buf = buffer_new(LIMIT_PAGES * PAGE, 0, 2);
	struct channel dead = channel_to(here, absent);
	struct rds_iovec range = range_of(buf);
	uint64_t cookie;

	set_number(HEARTBEAT_TIMEOUT, 100);
	become_nobody(LIMIT_PAGES * PAGE);
	CHECK_SYS(send_op(dead, 1, op_on(1, &range, OP_WRITE, 1)));
	CHECK_ERRNO(try_register(dead, BY_GET_MR, range, 0, &cookie), ENOMEM);
	close_abruptly(dead);
}

RDMA_CASE(grace_is_not_charged, TO_INTREE)
{
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	struct channel ch = channel_open();
	uint64_t cookie = offer(ch, BY_MAP, buf, RDS_RDMA_USE_ONCE);

	set_number(MR_GRACE, 60000);
	CHECK_EQ(peer_transfer(ch, cookie, OP_WRITE, 0, BLOCK, 2), 0);
	CHECK_EQ(pool("pinned_pages"), BLOCK / PAGE);
	CHECK_EQ(charged_pages(getpid()), 0);
	CHECK_SYS(free_mr(ch, 0, RDS_RDMA_INVALIDATE));
}

RDMA_CASE(memlock_limit_of_zero, RXE)
{
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	struct rds_iovec range = range_of(buf);
	struct channel ch = channel_open();
	uint64_t cookie;

	/* With CAP_IPC_LOCK the limit does not apply, but the pages are still counted. */
	CHECK_SYS(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){}));
	get_mr(ch, buf, 0);
	CHECK_EQ(charged_pages(getpid()), 2);

	become_nobody(0);
	for (enum method how = 0; how < NR_METHODS; how++)
		CHECK_ERRNO(try_register(ch, how, range, 0, &cookie), EPERM);
	CHECK_ERRNO(send_op(ch, 1, op_on(1, &range, OP_READ, 1)), ENOMEM);
	CHECK_EQ(charged_pages(getpid()), 2);
}

RDMA_CASE(region_outlives_its_mapping, FABRICS | OWN)
{
	struct channel ch = channel_open();
	int file = CHECK_SYS(memfd_create("block", 0));
	struct buffer buf = { .len = BLOCK }, copy = buffer_new(BLOCK, 0, 1);
	uint64_t cookie;

	CHECK_SYS(ftruncate(file, BLOCK));
	buf.data = mmap(NULL, BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	CHECK(buf.data != MAP_FAILED);
	cookie = offer(ch, BY_MAP, buf, 0);
	CHECK_SYS(munmap(buf.data, BLOCK));
	CHECK_EQ(peer_transfer(ch, cookie, OP_WRITE, 0, BLOCK, 2), 0);
	CHECK_SYS(free_mr(ch, cookie, RDS_RDMA_INVALIDATE));
	wait_charged(0);
	CHECK_EQ(read(file, copy.data, BLOCK), BLOCK);
	buffer_check(copy, 2);
}

/* Pins HELD_PAGES: three regions, and two operations that can never begin. */
#define HELD_PAGES	10

static struct channel hold_pages(void)
{
	struct channel ch = channel_to(here, absent);
	uint64_t cookie;

	for (enum method how = 0; how < NR_METHODS; how++)
		CHECK_SYS(try_register(ch, how, range_of(buffer_new(BLOCK, 0, 1)), 0, &cookie));
	for (int write = 0; write < 2; write++) {
		struct rds_iovec range = range_of(buffer_new(BLOCK, 0, 1));

		CHECK_SYS(send_op(ch, 1, op_on(1, &range, write, write)));
	}
	CHECK_EQ(charged_pages(getpid()), HELD_PAGES);
	return ch;
}

static void wait_all_unpinned(void)
{
	CHECK(counted("pages_pinned") >= HELD_PAGES);
	WAIT_UNTIL(counted("pages_unpinned") == counted("pages_pinned"));
}

static void wait_stopped(pid_t pid)
{
	int status;

	CHECK_SYS(waitpid(pid, &status, WUNTRACED));
	CHECK(WIFSTOPPED(status));
}

RDMA_CASE(close_unpins, FABRICS)
{
	set_number(CONNECT_TIMEOUT, 100);
	counters_mark();
	CHECK_SYS(close(hold_pages().fd));
	wait_all_unpinned();
	wait_charged(0);
}

RDMA_CASE(sigkill_unpins, FABRICS)
{
	pid_t pid;

	set_number(CONNECT_TIMEOUT, 100);
	counters_mark();
	pid = CHECK_SYS(fork());
	if (!pid) {
		hold_pages();
		raise(SIGSTOP);
	}
	wait_stopped(pid);
	CHECK_EQ(pool("in_use"), NR_METHODS);
	CHECK_SYS(kill(pid, SIGKILL));
	CHECK_SYS(waitpid(pid, NULL, 0));
	wait_all_unpinned();
}

/* The stopped process's part in the next case. */
static noreturn void hold_through_deletion(void)
{
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	struct channel ch = channel_open(), waiting = hold_pages();
	uint64_t cookie = offer(ch, BY_MAP, buf, 0), second = get_mr(ch, buf, 0);

	raise(SIGSTOP);
	CHECK_SYS(setsockopt(waiting.fd, SOL_RDS, RDS_CANCEL_SENT_TO, NULL, 0));
	for (int token = 0; token < 2; token++)
		CHECK_EQ(expect_status(waiting, token), RDS_RDMA_CANCELED);
	CHECK_SYS(close(waiting.fd));

	/* The CPU serves the old adapter's cookies. */
	channel_sync(ch);
	check_usable(ch, cookie, buf, 3);
	CHECK_SYS(free_mr(ch, cookie, RDS_RDMA_INVALIDATE));
	check_refused(ch, cookie, OP_WRITE, 0, buf.len);
	CHECK_ERRNO(free_mr(ch, cookie, RDS_RDMA_INVALIDATE), EINVAL);

	/* The same socket serves on the new adapter. */
	check_usable(ch, offer(ch, BY_GET_MR, buf, 0), buf, 2);
	CHECK_ERRNO(free_mr(ch, ~cookie, RDS_RDMA_INVALIDATE), EINVAL);
	CHECK_SYS(free_mr(ch, second, 0));
	exit(0);
}

RDMA_CASE(regions_outlive_their_adapter, FABRICS)
{
	int status;
	pid_t pid;

	counters_mark();
	pid = CHECK_SYS(fork());
	if (!pid) {
		/* If the case fails, a stopped child must not hold pages for the next. */
		CHECK_SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
		hold_through_deletion();
	}
	wait_stopped(pid);
	CHECK(getenv("RDMA_RENEW_ADAPTER"));
	CHECK_EQ(system(getenv("RDMA_RENEW_ADAPTER")), 0);
	CHECK_EQ(charged_pages(pid), HELD_PAGES + 2 * BLOCK / PAGE);
	CHECK_SYS(kill(pid, SIGCONT));
	CHECK_SYS(waitpid(pid, &status, 0));
	CHECK_EQ(status, 0);
	wait_all_unpinned();
}
