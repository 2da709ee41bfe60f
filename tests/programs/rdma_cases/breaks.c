// SPDX-License-Identifier: GPL-2.0-only
/* Regions and statuses through links that break or stall. */
#include "cases.h"

#include <stdatomic.h>

#define BREAKS	6
#define DEPTH	12

static void break_and_wait(void)
{
	counters_mark();
	break_links();
	WAIT_UNTIL(counted("conn_reset"));
}

RDMA_CASE(held_regions_survive_reconnects, FABRICS)
{
	struct channel ch = channel_open();
	struct buffer bufs[NR_METHODS];
	uint64_t cookies[NR_METHODS];

	for (enum method how = 0; how < NR_METHODS; how++) {
		bufs[how] = buffer_new(BLOCK, 0, 1);
		cookies[how] = offer(ch, how, bufs[how], 0);
	}
	for (int side = 0; side < 2; side++) {
		counters_mark();
		if (side)
			peer_break_links();
		else
			break_links();
		WAIT_UNTIL(counted("conn_reset"));
		channel_sync(ch);
		for (enum method how = 0; how < NR_METHODS; how++)
			check_usable(ch, cookies[how], bufs[how], 2 + side);
		CHECK_EQ(counted("mr_registered") + counted("mr_dropped"), 0);
	}
	/* The QP that registered them is gone. */
	CHECK_SYS(free_mr(ch, cookies[BY_MAP], RDS_RDMA_INVALIDATE));
	check_refused(ch, cookies[BY_MAP], OP_READ, 0, BLOCK);
}

/* The first WRITE is posted into a cut path, and the rest are queued with no link. */
RDMA_CASE(begun_is_dropped_and_the_rest_is_issued, FABRICS)
{
	struct channel ch = channel_open();
	struct remote lost = peer_offer(ch, BLOCK, 0, 1), kept = peer_offer(ch, BLOCK, 0, 1);
	struct buffer sink = buffer_new(BLOCK, 0, 3);
	struct rds_iovec from = range_of(buffer_new(BLOCK, 0, 2)), into = range_of(sink);

	channel_sync(ch);
	path_cut();
	CHECK_SYS(send_op(ch, 1, op_on(lost.cookie, &from, OP_WRITE, 1)));
	send_note(ch, 2);
	/* On iWARP the WRITE has completed by now, which proves nothing. */
	expect_nothing(ch);
	break_and_wait();
	peer_break_links();
	WAIT_UNTIL(!link_is_up());
	CHECK_SYS(send_op(ch, 3, op_on(kept.cookie, &from, OP_WRITE, 3)));
	CHECK_SYS(send_op(ch, 4, op_on(kept.cookie, &into, OP_READ, 4)));
	path_mend();

	CHECK_EQ(expect_status(ch, 1), RDS_RDMA_DROPPED);
	CHECK_EQ(expect_status(ch, 3), 0);
	CHECK_EQ(expect_status(ch, 4), 0);
	for (int note = 2; note <= 4; note++)
		peer_expect_note(ch, note);
	channel_sync(ch);
	peer_check(lost, 1);
	buffer_check(sink, 2);
}

RDMA_CASE(read_and_use_once_write_are_repeated, FABRICS)
{
	struct buffer sink = buffer_new(BLOCK, 0, 3);
	struct rds_iovec from = range_of(buffer_new(BLOCK, 0, 2)), into = range_of(sink);
	struct channel ch = channel_open();
	struct remote target = peer_offer_once(ch, BLOCK, 1), source = peer_offer(ch, BLOCK, 0, 1);

	channel_sync(ch);
	path_cut();
	CHECK_SYS(send_op(ch, EMPTY, op_on(target.cookie, &from, OP_WRITE | RDS_RDMA_SILENT, 1)));
	CHECK_SYS(send_op(ch, 2, op_on(source.cookie, &into, OP_READ, 2)));
	break_and_wait();
	peer_break_links();
	path_mend();

	CHECK_EQ(expect_status(ch, 1), 0);
	CHECK_EQ(expect_status(ch, 2), 0);
	peer_expect_note(ch, 2);
	peer_free_and_check(ch, target, 2);
	buffer_check(sink, 1);
}

RDMA_CASE(interrupted_read_is_repeated, FABRICS)
{
	struct buffer sink = buffer_new(BLOCK, 0, 3);
	struct rds_iovec into = range_of(sink);
	struct channel ch = channel_open();
	struct remote source = peer_offer(ch, BLOCK, 0, 1);

	channel_sync(ch);
	peer_path_cut();
	CHECK_SYS(send_op(ch, 1, op_on(source.cookie, &into, OP_READ, 1)));
	peer_break_links();
	break_and_wait();
	peer_path_mend();
	CHECK_EQ(expect_status(ch, 1), 0);
	peer_expect_note(ch, 1);
	buffer_check(sink, 1);
}

/* The peer has the data and the datagram, but nothing that it sent has come back. */
RDMA_CASE(delivered_write_is_a_success, FABRICS)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, 64, 0, 1);
	struct rds_iovec range = range_of(buffer_new(64, 0, 2));

	channel_sync(ch);
	peer_path_cut();
	CHECK_SYS(send_op(ch, 1, op_on(remote.cookie, &range, OP_WRITE, 1)));
	peer_expect_note(ch, 1);
	peer_check(remote, 2);
	break_and_wait();
	peer_path_mend();
	CHECK_EQ(expect_status(ch, 1), 0);
	channel_sync(ch);
}

RDMA_CASE(atomic_is_never_repeated, FABRICS)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, 8, 0, 1);
	uint64_t first, old;
	struct rds_atomic_args args = {
		.cookie = remote.cookie, .local_addr = (uintptr_t)&old, .fadd.add = 1,
		.flags = RDS_RDMA_NOTIFY_ME | RDS_RDMA_SILENT,
	};

	pattern_fill(&first, sizeof(first), 1);
	peer_path_cut();
	CHECK_SYS(send_cmsg(ch, EMPTY, RDS_CMSG_ATOMIC_FADD, &args, sizeof(args)));
	expect_nothing(ch);
	break_and_wait();
	WAIT_UNTIL(!link_is_up());
	peer_path_mend();
	/* Its result is lost, so it is no success. */
	CHECK_EQ(expect_status(ch, 0), RDS_RDMA_DROPPED);
	channel_sync(ch);
	CHECK_SYS(send_cmsg(ch, EMPTY, RDS_CMSG_ATOMIC_FADD, &args, sizeof(args)));
	CHECK_EQ(expect_status(ch, 0), 0);
	CHECK(old - first <= 1);
}

/* The peer says that the note never came, but it would say so if its adapter had lost that. */
RDMA_CASE(release_is_not_believed_to_have_missed_a_write, TO_RELEASE)
{
	struct channel ch = channel_open();
	struct remote remote = peer_offer(ch, BLOCK, 0, 1);
	struct rds_iovec range = range_of(buffer_new(BLOCK, 0, 2));

	channel_sync(ch);
	await_idle_link(ch);
	path_cut();
	send_note(ch, 1);
	CHECK_SYS(send_op(ch, 2, op_on(remote.cookie, &range, OP_WRITE, 2)));
	expect_nothing(ch);
	break_and_wait();
	peer_break_links();
	WAIT_UNTIL(!link_is_up());
	path_mend();

	CHECK_EQ(expect_status(ch, 2), iwarp ? RDS_RDMA_SUCCESS : RDS_RDMA_DROPPED);
	peer_expect_note(ch, 1);
}

RDMA_CASE(cancel_and_close_with_a_read_in_flight, FABRICS)
{
	struct channel ch = channel_open(), closing = channel_open();
	struct remote remote = peer_offer(ch, BLOCK, 0, 1);
	struct buffer buf = buffer_new(BLOCK, 0, 2);
	struct rds_iovec range = range_of(buf), other = range_of(buffer_new(BLOCK, 0, 2));
	int status;

	peer_path_cut();
	CHECK_SYS(send_op(ch, 1, op_on(remote.cookie, &range, OP_READ, 1)));
	CHECK_SYS(send_op(closing, 1, op_on(remote.cookie, &other, OP_READ, 1)));
	set_number(CONNECT_TIMEOUT, 500);
	/* The wait for the READ to end is bounded, and success means that it has. */
	if (setsockopt(ch.fd, SOL_RDS, RDS_CANCEL_SENT_TO, &ch.peer.sa, ch.peer.len))
		CHECK_EQ(errno, ETIMEDOUT);
	else
		CHECK_EQ(sock_poll(ch.fd, POLLIN, 0), POLLIN);
	close_abruptly(closing);
	settings_restore();
	peer_path_mend();

	/* Whatever the status, the buffer is ours again once it has come. */
	status = expect_status(ch, 1);
	CHECK(!status || status == RDS_RDMA_CANCELED || status == RDS_RDMA_DROPPED);
	if (!status)
		buffer_check(buf, 1);
	pattern_fill(buf.data, buf.len, 3);
	WAIT_UNTIL(!charged_pages(getpid()));
	channel_sync(channel_open());
	buffer_check(buf, 3);
	expect_nothing(ch);
}

/* No READ is answered. One socket is cancelled, and one closed, which ends the link. */
RDMA_CASE(read_holds_up_its_own_socket_only, RXE)
{
	struct channel chs[4], *plain = &chs[3];
	struct rds_iovec range = range_of(buffer_new(BLOCK, 0, 2));
	struct buffer filler = buffer_new(8 * BLOCK, 0, 3);
	struct remote remote;

	use_one_flow();
	channels_open(chs, plain - chs);
	*plain = channel_beside(chs[0]);
	remote = peer_offer(chs[0], BLOCK, 0, 1);
	peer_path_cut();
	for (struct channel *ch = chs; ch < plain; ch++) {
		CHECK_SYS(send_op(*ch, 1, op_on(remote.cookie, &range, OP_READ, 1)));
		send_note(*ch, 2);
	}
	/* More than a frame. */
	CHECK_SYS(send_iov(chs[1], (struct iovec){ filler.data, filler.len }, &(struct cmsgs){}));
	counters_mark();
	send_note(*plain, 3);
	peer_expect_note(*plain, 3);
	CHECK_EQ(counted("conn_reset"), 0);

	set_number(CONNECT_TIMEOUT, 500);
	if (setsockopt(chs[1].fd, SOL_RDS, RDS_CANCEL_SENT_TO, NULL, 0))
		CHECK_EQ(errno, ETIMEDOUT);
	close_abruptly(chs[2]);
	settings_restore();
	WAIT_UNTIL(!link_is_up());
	peer_path_mend();

	CHECK_EQ(expect_status(chs[0], 1), RDS_RDMA_SUCCESS);
	CHECK_EQ(expect_status(chs[1], 1), RDS_RDMA_CANCELED);
	peer_expect_note(chs[0], 1);
	peer_expect_note(chs[0], 2);
	channel_sync(chs[0]);
	/* Nothing that followed the closed socket's READ has come. */
	chs[0].peer_fd = chs[2].peer_fd;
	peer_expect_nothing(chs[0]);
	channel_sync(chs[1]);
	WAIT_UNTIL(!charged_pages(getpid()));
}

/* Each operation gets one status. Its data and its datagram arrive if that is 0. */
static void run_through_a_break(struct channel ch, struct remote source, struct remote *sinks,
				int round)
{
	struct buffer bufs[DEPTH];
	int statuses[DEPTH];

	for (int i = 0; i < DEPTH; i++) {
		bufs[i] = buffer_new(source.buf.len, 0, round * DEPTH + i);
		statuses[i] = -1;
	}
	counters_mark();
	for (int i = 0; i < DEPTH; i++) {
		struct rds_iovec range = range_of(bufs[i]);
		bool write = (i + round) % 3;
		uint64_t cookie = write ? sinks[i].cookie : source.cookie;

		CHECK_SYS(send_op(ch, i + 1, op_on(cookie, &range, write, i)));
		if (i == round + 2 && round % 2)
			peer_break_links();
		else if (i == round + 2)
			break_links();
	}
	for (int i = 0; i < DEPTH; i++) {
		struct event got = next_event(ch);

		CHECK(got.is_status && got.number < DEPTH && statuses[got.number] < 0);
		statuses[got.number] = got.status;
	}
	for (int i = 0; i < DEPTH; i++) {
		if (statuses[i]) {
			CHECK_EQ(statuses[i], RDS_RDMA_DROPPED);
			continue;
		}
		peer_expect_note(ch, i + 1);
		if ((i + round) % 3)
			peer_check(sinks[i], round * DEPTH + i);
		else
			buffer_check(bufs[i], 0xabc);
	}
	WAIT_UNTIL(counted("conn_reset"));
	channel_sync(ch);
}

RDMA_CASE(statuses_are_true_and_single, FABRICS)
{
	struct channel ch = channel_open();
	struct remote source = peer_offer(ch, 8 * PAGE, 0, 0xabc), sinks[DEPTH];

	for (int i = 0; i < DEPTH; i++)
		sinks[i] = peer_offer(ch, source.buf.len, 0, 0xabc);
	for (int round = 0; round < BREAKS; round++)
		run_through_a_break(ch, source, sinks, round);
	expect_nothing(ch);
}

static atomic_bool stop;
static atomic_long registrations;

static void *register_and_close(void *buffer)
{
	struct rds_iovec range = range_of(*(struct buffer *)buffer);

	while (!stop) {
		/* Nothing is bound to that port, so the datagrams are dropped. */
		struct channel ch = channel_to(here, addr_with_port(there, addr_port(absent)));
		uint64_t cookies[NR_METHODS];

		for (enum method how = 0; how < NR_METHODS; how++)
			CHECK_SYS(try_register(ch, how, range, 0, &cookies[how]));
		CHECK_SYS(free_mr(ch, cookies[0], 0));
		CHECK_SYS(free_mr(ch, cookies[1], RDS_RDMA_INVALIDATE));
		CHECK_SYS(close(ch.fd));
		registrations++;
	}
	return NULL;
}

RDMA_CASE(registration_races_with_resets, FABRICS)
{
	struct buffer buf = buffer_new(BLOCK, 0, 1);
	struct channel ch = channel_open();
	pthread_t threads[2];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(!pthread_create(&threads[i], NULL, register_and_close, &buf));
	for (int i = 0; i < BREAKS; i++) {
		long before = registrations;

		WAIT_UNTIL(registrations > before + 2);
		break_and_wait();
		channel_sync(ch);
	}
	stop = true;
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(!pthread_join(threads[i], NULL));
	WAIT_UNTIL(pool_is_idle() && !charged_pages(getpid()));
}

/* Cuts the path under WRITEs, on the flow of @beside, that fill every buffer on the way. */
static struct channel stall(struct channel beside)
{
	struct channel ch = channel_beside(beside);
	struct remote remote = peer_offer(ch, LARGE, 0, 1);
	struct rds_iovec range = range_of(buffer_new(LARGE, 0, 1));
	struct rds_rdma_args op = op_on(remote.cookie, &range, 0, 0);

	op.flags = OP_WRITE | RDS_RDMA_SILENT;
	path_cut();
	for (size_t i = 0; i < 4 * MIB / LARGE; i++)
		CHECK_SYS(send_op(ch, EMPTY, op));
	return ch;
}

/* Gives the WRITEs up, since they would be slow to finish. */
static void end_stall(struct channel ch)
{
	break_links();
	peer_break_links();
	close_abruptly(ch);
	path_mend();
}

struct offering {
	struct channel ch;
	struct buffer buf;
	uint64_t cookie;
};

static void map_for_the_stalled_peer(struct offering *late)
{
	CHECK_SYS(try_register(late->ch, BY_MAP, range_of(late->buf), 0, &late->cookie));
}

static void *invalidate_for_the_stalled_peer(void *arg)
{
	struct offering *held = arg;

	CHECK_SYS(free_mr(held->ch, held->cookie, RDS_RDMA_INVALIDATE));
	return NULL;
}

/*
 * No wait may end by a time-out, so none was behind the stalled QP. But on siw a READ can outlast
 * its key, so a buffer that the stalled peer may be reading must not come back.
 */
RDMA_CASE(stalled_peer_delays_no_other, FABRICS)
{
	struct offering late = { channel_open(), buffer_new(BLOCK, 0, 1), 0 };
	struct offering held = {
		.ch = late.ch, .cookie = offer(late.ch, BY_MAP, buffer_new(BLOCK, 0, 1), 0),
	};
	struct channel healthy = other_channel_open(), stalled = stall(late.ch);
	pthread_t invalidator;

	counters_mark();
	CHECK(!pthread_create(&invalidator, NULL, invalidate_for_the_stalled_peer, &held));
	WAIT_UNTIL(!pool("in_use"));
	if (!iwarp)
		CHECK(!pthread_join(invalidator, NULL));
	map_for_the_stalled_peer(&late);
	for (enum method how = 0; how < NR_METHODS; how++) {
		struct buffer buf = buffer_new(BLOCK, 0, 1);
		uint64_t cookie;

		await_idle_link(healthy);
		cookie = offer(healthy, how, buf, 0);
		check_usable(healthy, cookie, buf, 2);
		CHECK_SYS(free_mr(healthy, cookie, RDS_RDMA_INVALIDATE));
	}
	CHECK_EQ(counted("mr_registered_on_conn"), 2);
	CHECK_EQ(counted("mr_register_timeout") + counted("mr_invalidate_timeout"), 0);

	if (iwarp)
		CHECK_EQ(pthread_tryjoin_np(invalidator, NULL), EBUSY);

	/* The region outlives the QP that its cookie was waiting for. */
	end_stall(stalled);
	if (iwarp)
		CHECK(!pthread_join(invalidator, NULL));
	CHECK_EQ(peer_expect_note(late.ch, OFFER_NOTE), late.cookie);
	check_usable(late.ch, late.cookie, late.buf, 2);
}

RDMA_CASE(registration_avoids_a_stalled_qp, FABRICS)
{
	struct offering late = { channel_open(), buffer_new(BLOCK, 0, 1), 0 };
	struct channel stalled = stall(late.ch);

	counters_mark();
	map_for_the_stalled_peer(&late);
	CHECK_EQ(counted("mr_registered_on_private"), 1);
	CHECK_EQ(counted("mr_register_timeout"), 0);
	end_stall(stalled);
	CHECK_EQ(peer_expect_note(late.ch, OFFER_NOTE), late.cookie);
	check_usable(late.ch, late.cookie, late.buf, 2);
}

/* On siw nothing else would end the link for minutes. */
RDMA_CASE(cancelled_loan_is_called_in, SIW)
{
	struct buffer buf = buffer_new(4 * BLOCK, 0, 1);
	struct channel ch = channel_open();

	channel_sync(ch);
	set_number(CLOSE_LINGER, 0);
	sock_set_int(ch.fd, SOL_SOCKET, SO_ZEROCOPY, 1);
	path_cut();
	counters_mark();
	CHECK_SYS(send_zerocopy(ch.fd, &(struct iovec){ buf.data, 4 * BLOCK }, 1, ch.peer, 1));
	CHECK_SYS(setsockopt(ch.fd, SOL_RDS, RDS_CANCEL_SENT_TO, NULL, 0));
	CHECK(counted("pages_pinned"));
	WAIT_UNTIL(counted("pages_unpinned") == counted("pages_pinned"));
	peer_break_links();
	path_mend();
}
