// SPDX-License-Identifier: GPL-2.0-only
/* Sockets that close, and programs that die, with RDMA under way. */
#include "cases.h"

#define WRITES		16
#define WRITE_BYTES	(16 * PAGE)

static void *mend_later(void *unused)
{
	sleep_ms(300);
	peer_path_mend();
	return NULL;
}

RDMA_CASE(close_waits_for_a_read, FABRICS)
{
	struct channel ch = channel_open(), other = channel_beside(ch);
	struct remote remote = peer_offer(ch, WRITE_BYTES, 0, 1);
	struct buffer buf = buffer_new(WRITE_BYTES, 0, 2);
	struct rds_iovec range = range_of(buf);
	pthread_t thread;

	peer_path_cut();
	CHECK_SYS(send_op(ch, 1, op_on(remote.cookie, &range, OP_READ, 1)));
	CHECK(!pthread_create(&thread, NULL, mend_later, NULL));
	CHECK_SYS(close(ch.fd));
	buffer_check(buf, 1);
	pattern_fill(buf.data, buf.len, 3);
	CHECK(!pthread_join(thread, NULL));
	peer_expect_note(ch, 1);
	channel_sync(other);
	buffer_check(buf, 3);
}

RDMA_CASE(close_loses_no_write, FABRICS)
{
	struct buffer buf = buffer_new(WRITE_BYTES, 0, 2);
	struct rds_iovec range = range_of(buf);
	struct channel ch = channel_open();
	struct remote remotes[WRITES];

	for (int i = 0; i < WRITES; i++)
		remotes[i] = peer_offer(ch, WRITE_BYTES, 0, 1);
	for (int i = 0; i < WRITES; i++)
		CHECK_SYS(send_op(ch, EMPTY,
				  op_on(remotes[i].cookie, &range, OP_WRITE | RDS_RDMA_SILENT, i)));
	send_note(ch, 1);
	CHECK_SYS(close(ch.fd));
	pattern_fill(buf.data, buf.len, 3);
	peer_expect_note(ch, 1);
	for (int i = 0; i < WRITES; i++)
		peer_free_and_check(ch, remotes[i], 2);
}

static void *break_later(void *unused)
{
	sleep_ms(300);
	break_links();
	peer_break_links();
	path_mend();
	return NULL;
}

RDMA_CASE(write_that_fails_in_close_takes_the_rest_along, FABRICS)
{
	struct channel ch = channel_open(), other = channel_beside(ch);
	struct remote remote = peer_offer(ch, BLOCK, 0, 1);
	struct rds_iovec range = range_of(buffer_new(BLOCK, 0, 2));
	pthread_t thread;

	channel_sync(ch);
	path_cut();
	CHECK_SYS(send_op(ch, EMPTY, op_on(remote.cookie, &range, OP_WRITE | RDS_RDMA_SILENT, 1)));
	send_note(ch, 1);
	CHECK(!pthread_create(&thread, NULL, break_later, NULL));
	CHECK_SYS(close(ch.fd));
	CHECK(!pthread_join(thread, NULL));
	channel_sync(other);
	peer_expect_nothing(ch);
}

/* The WRITE never reaches the adapter: it is queued with no link, and its key has been revoked. */
RDMA_CASE(revoked_write_in_close_takes_the_rest_along, FABRICS)
{
	struct channel ch = channel_open(), other = channel_beside(ch), owner = channel_open();
	struct remote remote = peer_offer(owner, BLOCK, 0, 1);
	struct rds_iovec range = range_of(buffer_new(BLOCK, 0, 2));
	pthread_t thread;

	channel_sync(owner);
	peer_close(owner);
	channel_sync(ch);
	peer_path_cut();
	send_note(ch, 1);
	break_links();
	peer_break_links();
	WAIT_UNTIL(!link_is_up());
	counters_mark();
	CHECK_SYS(send_op(ch, EMPTY, op_on(remote.cookie, &range, OP_WRITE | RDS_RDMA_SILENT, 1)));
	send_note(ch, 2);
	CHECK(!pthread_create(&thread, NULL, mend_later, NULL));
	CHECK_SYS(close(ch.fd));
	CHECK(!pthread_join(thread, NULL));

	peer_expect_note(ch, 1);
	channel_sync(other);
	peer_expect_nothing(ch);
	CHECK_EQ(counted("rdma_key_revoked"), 1);
}

/* Has a process that is killed be the last to hold the socket. */
static void die_with(struct channel ch)
{
	pid_t pid = CHECK_SYS(fork());

	if (!pid)
		pause();
	CHECK_SYS(close(ch.fd));
	CHECK_SYS(kill(pid, SIGKILL));
	CHECK_SYS(waitpid(pid, NULL, 0));
}

RDMA_CASE(killed_program_leaves_a_prefix, FABRICS)
{
	struct channel ch = channel_open(), other = channel_beside(ch);
	struct remote remote = peer_offer(ch, BLOCK, 0, 1);
	struct rds_iovec range = range_of(buffer_new(BLOCK, 0, 2));

	channel_sync(ch);
	path_cut();
	break_links();
	peer_break_links();
	WAIT_UNTIL(!link_is_up());
	send_note(ch, 1);
	CHECK_SYS(send_op(ch, EMPTY, op_on(remote.cookie, &range, OP_WRITE | RDS_RDMA_SILENT, 1)));
	send_note(ch, 2);
	set_number(CONNECT_TIMEOUT, 100);
	die_with(ch);
	settings_restore();
	path_mend();

	peer_expect_note(ch, 1);
	channel_sync(other);
	peer_expect_nothing(ch);
	peer_free_and_check(ch, remote, 1);
}

RDMA_CASE(close_leaves_no_key_alive, FABRICS)
{
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	struct channel ch = channel_open();

	CHECK_SYS(file_write(MR_MODE, "fmr"));
	offer(ch, BY_MAP, buf, 0);
	CHECK_SYS(free_mr(ch, get_mr(ch, buffer_new(BLOCK, 0, 1), 0), 0));
	set_number(HOLD_US, 200000);
	CHECK_SYS(close(ch.fd));
	CHECK_EQ(pool("in_use") + pool("dirty") + pool("invalidating"), 0);
}

/* The peer answers requests whose sender has died. */
RDMA_CASE(killed_owner_breaks_no_qp, FABRICS)
{
	struct channel ch = channel_open(), other = channel_beside(ch);
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	uint64_t cookies[] = {
		offer(ch, BY_MAP, buf, RDS_RDMA_USE_ONCE),
		offer(ch, BY_GET_MR, buf, 0),
		get_mr(ch, buf, 0),
	};

	counters_mark();
	die_with(ch);
	for (size_t i = 0; i < ARRAY_SIZE(cookies); i++)
		CHECK_EQ(peer_transfer(ch, cookies[i], i % 2, 0, BLOCK, 2), RDS_RDMA_REMOTE_ERROR);
	channel_sync(other);
	CHECK_EQ(counted("conn_reset"), 0);
	buffer_check(buf, 1);
}

RDMA_CASE(cookie_that_outlives_its_socket_breaks_no_qp, FABRICS)
{
	struct channel ch = channel_open(), other = channel_beside(ch);
	uint64_t cookie;

	path_cut();
	break_links();
	peer_break_links();
	WAIT_UNTIL(!link_is_up());
	CHECK_SYS(try_register(ch, BY_MAP, range_of(buffer_new(BLOCK, 0, 1)), 0, &cookie));
	die_with(ch);
	path_mend();
	CHECK_EQ(peer_expect_note(ch, OFFER_NOTE), cookie);
	channel_sync(other);

	counters_mark();
	CHECK_EQ(peer_transfer(ch, cookie, OP_WRITE, 0, BLOCK, 2), RDS_RDMA_REMOTE_ERROR);
	channel_sync(other);
	CHECK_EQ(counted("conn_reset"), 0);
}
