/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Real nodes on the two addresses of the fake fabric, with fake sockets that
 * keep a ledger of every datagram. Any test fails if a datagram arrives twice,
 * changed, or out of order on its port, or is lost with no failure, or if a
 * message is freed while the adapter may read it.
 *
 * The test's thread is the senders and the pollers. The conns' work and timers
 * are real, so a seed fixes the schedule only as far as the clock allows.
 */
#ifndef _RDSX_FAKE_HOST_H
#define _RDSX_FAKE_HOST_H

#include <kunit/test.h>

#include "fake_fabric.h"

/* Datagrams go to the ports 1 to FAKE_PORTS. */
#define FAKE_PORTS		4
#define FAKE_LEDGER_MAX		1024

/* Flags of fake_send(). */
#define FAKE_MORE		BIT(0)
#define FAKE_ACK_NOW		BIT(1)

#define FAKE_PATIENCE		(120 * HZ)

/**
 * struct fake_entry - a datagram that was sent
 * @message: until that is over; under the fabric's lock
 * @seq: from then on, the number that it had
 * @len: of its payload
 * @charge: of its message
 * @port: where it goes
 * @delivered: a socket has it
 * @finished: its message is over
 * @doomed: set by a test: it must not arrive
 */
struct fake_entry {
	const struct rdsx_tx_msg *message;
	u64 seq;
	u32 len;
	u32 charge;
	u16 port;
	bool delivered;
	bool finished;
	bool doomed;
};

/**
 * struct fake_host - one side
 * @nets: the real thing, and a second for the address to move to
 * @home: which of them has the address
 * @laddr: the address there; NULL while that node is down
 * @conn: from there to the other side
 * @away_laddr: the same for the other node
 * @away_conn: and its conn
 * @verdict: what its sockets say to a delivery
 * @cleared: the port groups that it was told have cleared
 * @routes_lost: how many it was told are lost, and not yet that they are regained
 * @sent: entries in @ledger
 * @delivered: how many of them have arrived
 * @finished: how many are over
 * @next: for each port, the lowest entry that may still arrive
 * @ledger: what it has sent, which survives a restart
 */
struct fake_host {
	struct rdsx_net nets[2];
	int home;
	struct rdsx_laddr *laddr;
	struct rdsx_conn *conn;
	struct rdsx_laddr *away_laddr;
	struct rdsx_conn *away_conn;
	enum rdsx_verdict verdict;
	atomic64_t cleared;
	atomic_t routes_lost;
	int sent;
	atomic_t delivered;
	atomic_t finished;
	int next[FAKE_PORTS + 1];
	struct fake_entry ledger[FAKE_LEDGER_MAX];
};

/* The parameter of a case. */
struct fake_param {
	bool legacy;
	u32 seed;
};

extern struct fake_host fake_hosts[2];

/* For a suite, and for its cases that run in both protocols. */
int fake_suite_init(struct kunit_suite *suite);
void fake_suite_exit(struct kunit_suite *suite);
void fake_case_exit(struct kunit *test);
const void *fake_protocols(const void *previous, char *description);

struct fake_config fake_calm(struct kunit *test);
void fake_start(struct kunit *test, const struct fake_config *config);
void fake_start_connected(struct kunit *test);
void fake_restart(struct kunit *test, int side);
void fake_move(struct kunit *test, int side);
bool fake_forget(struct kunit *test, int side, bool wholly);
void fake_finish(struct kunit *test);

u8 fake_slot(int side, u16 port);
struct fake_entry *fake_send(struct kunit *test, int side, u16 port, u32 len, u32 flags);
void fake_congest(int side, u16 port, bool congested);

bool fake_queues_empty(int side);
void fake_settle(void);
void fake_step(struct kunit *test);
void fake_step_before(struct kunit *test, unsigned long deadline, const char *awaited);
void fake_run_until_silent(struct kunit *test);
void fake_drain(struct kunit *test);
u64 fake_counter(enum rdsx_counter counter);

/* How far a counter has risen since fake_start(). */
#define fake_counted(name)	fake_counter(RDSX_COUNTER_##name)

#define fake_run_until(test, condition)					\
	for (unsigned long end = jiffies + FAKE_PATIENCE; !(condition);)	\
		fake_step_before(test, end, #condition)

#endif
