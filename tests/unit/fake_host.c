// SPDX-License-Identifier: GPL-2.0-only
#include "fake_host.h"

/* A payload is a slice of one random pattern, from an offset that its entry picks. */
#define FAKE_PATTERN_LEN	(RDSX_MAX_DATAGRAM + SZ_64K)

/* Several periods of the ack timer. */
#define FAKE_SILENCE		(HZ / 16)

struct fake_host fake_hosts[2];

static u8 *fake_pattern;
static u8 *fake_copy;
static u64 fake_baseline[RDSX_NR_COUNTERS];
static struct rdsx_settings fake_saved_settings;

static const u8 *fake_payload(int side, int id)
{
	return fake_pattern + (2 * id + side) * 31 % SZ_64K;
}

/* Each destination port is sent to by a socket of its own. */
static u16 fake_from_port(int side, u16 port)
{
	return 2 * port + side;
}

u8 fake_slot(int side, u16 port)
{
	return rdsx_port_slot(fake_from_port(side, port));
}

/* The entry of @side whose message to @port has the number @seq, or -1. */
static int fake_id(int side, u16 port, u64 seq)
{
	const struct fake_host *host = &fake_hosts[side];
	int id;

	spin_lock_bh(&fake_fabric.lock);
	for (id = host->sent - 1; id >= 0; id--) {
		const struct fake_entry *entry = &host->ledger[id];

		if (entry->port == port &&
		    (entry->message ? READ_ONCE(entry->message->envelope.seq) : entry->seq) == seq)
			break;
	}
	spin_unlock_bh(&fake_fabric.lock);
	return id;
}

static bool fake_payload_intact(const struct rdsx_rx_msg *datagram, const u8 *payload)
{
	struct kvec vec = { .iov_base = fake_copy, .iov_len = datagram->envelope.len };
	struct iov_iter to;

	iov_iter_kvec(&to, READ, &vec, 1, vec.iov_len);
	return !rdsx_rx_msg_to_iter(datagram, &to, vec.iov_len) &&
	       !memcmp(fake_copy, payload, vec.iov_len);
}

/* Returns what is wrong with a datagram from @side, or else books it. */
static const char *fake_book(int side, u16 port, const struct rdsx_rx_msg *datagram)
{
	const struct rdsx_envelope *envelope = &datagram->envelope;
	struct fake_host *sender = &fake_hosts[side];
	int id = fake_id(side, port, envelope->seq);
	struct fake_entry *entry;

	if (id < 0 || envelope->from_port != fake_from_port(side, port))
		return "was never sent";
	entry = &sender->ledger[id];
	if (port != entry->port || envelope->to_port != port || envelope->len != entry->len ||
	    !ipv6_addr_equal(&datagram->from.ip, &fake_hosts[!side].conn->name.peer))
		return "has the wrong address, port or length";
	if (entry->delivered)
		return "came twice";
	if (entry->doomed)
		return "came after it was given up";
	if (id < sender->next[port])
		return "came out of order";
	if (!fake_payload_intact(datagram, fake_payload(side, id)))
		return "is corrupt";

	entry->delivered = true;
	sender->next[port] = id + 1;
	atomic_inc(&sender->delivered);
	return NULL;
}

static struct fake_host *fake_host_of(const struct rdsx_net *net)
{
	return &fake_hosts[net >= fake_hosts[1].nets];
}

static enum rdsx_verdict fake_deliver(struct rdsx_laddr *laddr, u16 port,
				      struct list_head *datagrams, struct rdsx_source *source)
{
	struct fake_host *host = fake_host_of(laddr->net);
	struct rdsx_rx_msg *datagram;
	int from = host == fake_hosts;

	if (host->verdict == RDSX_REFUSED)
		return RDSX_REFUSED;

	list_for_each_entry(datagram, datagrams, node) {
		const char *wrong = fake_book(from, port, datagram);

		if (wrong)
			fake_fault("datagram %d of side %d %s",
				   fake_id(from, port, datagram->envelope.seq), from, wrong);
	}
	return host->verdict;
}

static void fake_finish_message(const struct rdsx_tx_msg *message, bool closing)
{
	int side = message->envelope.from_port % 2, id = 0, i;
	struct fake_entry *entry = fake_hosts[side].ledger;

	spin_lock_bh(&fake_fabric.lock);
	for (; id < FAKE_LEDGER_MAX - 1 && entry->message != message; id++)
		entry++;
	entry->message = NULL;
	entry->seq = message->envelope.seq;
	spin_unlock_bh(&fake_fabric.lock);

	if (entry->finished)
		fake_fault("message %d of side %d finished twice", id, side);
	if (!entry->delivered && !entry->doomed && !message->lost && !closing)
		fake_fault("message %d of side %d finished undelivered", id, side);
	for (i = 0; i < message->nr_spans; i++) {
		if (fake_fabric_reads(side, message->spans[i].from))
			fake_fault("message %d of side %d finished before it retired", id, side);
	}
	entry->finished = true;
	atomic_inc(&fake_hosts[side].finished);
}

static void fake_finished(const struct rdsx_conn_name *name, struct list_head *messages)
{
	const struct rdsx_conn *conn = container_of(name, struct rdsx_conn, name);
	struct rdsx_tx_msg *message;

	list_for_each_entry(message, messages, node)
		fake_finish_message(message, READ_ONCE(conn->laddr->net->closing));
}

static void fake_ports_cleared(struct rdsx_net *net, u64 groups)
{
	atomic64_or(groups, &fake_host_of(net)->cleared);
}

/* These sockets have no send buffer to make room in. */
static void fake_defer(const struct rdsx_conn_name *name, struct rdsx_tx_msg *message)
{
}

static void fake_wake_readers(void)
{
}

static void fake_peer_changed(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			      enum rdsx_peer_state state)
{
	if (state == RDSX_PEER_DOWN)
		fake_fault("a peer was reported down");
}

static void fake_rail_changed(struct rdsx_laddr *laddr, const struct rdsx_conn_name *name,
			      const struct in6_addr *local, const struct in6_addr *peer, bool up)
{
	atomic_add(up ? -1 : 1, &fake_host_of(laddr->net)->routes_lost);
}

static const struct rdsx_net_upcalls fake_upcalls = {
	.rail_changed	= fake_rail_changed,
	.peer_changed	= fake_peer_changed,
	.defer		= fake_defer,
	.deliver	= fake_deliver,
	.wake_readers	= fake_wake_readers,
	.finished	= fake_finished,
	.ports_cleared	= fake_ports_cleared,
};

static void fake_host_attach(int side)
{
	u16 port;

	for (port = 1; port <= FAKE_PORTS; port++)
		rdsx_conn_attach(fake_hosts[side].conn, fake_slot(side, port), 0);
}

static void fake_host_up(struct kunit *test, int side)
{
	struct rdsx_conn_name name = fake_fabric_name(side);
	struct rdsx_addr addr = rdsx_addr_make(&name.local, 0);
	struct fake_host *host = &fake_hosts[side];
	struct rdsx_net *net = &host->nets[host->home];
	struct rdsx_conn *conn;

	memset(net, 0, sizeof(*net));
	KUNIT_ASSERT_EQ(test, rdsx_net_init(net, &fake_upcalls, &fake_fabric_ops), 0);
	fake_fabric.sides[side].net = net;
	host->laddr = rdsx_laddr_get(net, &addr);
	KUNIT_ASSERT_NOT_NULL(test, host->laddr);
	conn = rdsx_conn_get(host->laddr, &name, NULL);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, conn);
	host->conn = conn;
	fake_host_attach(side);
}

static void fake_host_down(int side)
{
	struct fake_host *host = &fake_hosts[side];

	if (!fake_fabric.sides[side].net)
		return;
	if (host->conn)
		rdsx_conn_put(host->conn);
	if (host->laddr)
		rdsx_laddr_put(host->laddr);
	rdsx_net_destroy(&host->nets[host->home]);
	fake_fabric.sides[side].net = NULL;
	host->laddr = NULL;
	host->conn = NULL;
}

static void fake_host_swap(int side)
{
	struct fake_host *host = &fake_hosts[side];

	host->home = !host->home;
	swap(host->laddr, host->away_laddr);
	swap(host->conn, host->away_conn);
	mutex_lock(&fake_fabric.mutex);
	fake_fabric.sides[side].net = host->laddr ? &host->nets[host->home] : NULL;
	mutex_unlock(&fake_fabric.mutex);
}

static void fake_hosts_down(void)
{
	int side;

	for (side = 0; side < 2; side++) {
		fake_host_down(side);
		if (fake_hosts[side].away_laddr) {
			fake_host_swap(side);
			fake_host_down(side);
		}
	}
}

static void fake_check(struct kunit *test)
{
	bool faulty;

	spin_lock_bh(&fake_fabric.lock);
	faulty = fake_fabric.fault[0];
	spin_unlock_bh(&fake_fabric.lock);
	KUNIT_ASSERT_FALSE_MSG(test, faulty, "%s", fake_fabric.fault);
}

u64 fake_counter(enum rdsx_counter counter)
{
	return rdsx_counter_read(counter) - fake_baseline[counter];
}

/* A fabric with no cuts or delays, in the protocol of the test's parameter or else tuned. */
struct fake_config fake_calm(struct kunit *test)
{
	const struct fake_param *param = test->param_value;

	return (struct fake_config){
		.seed = param ? param->seed : 0,
		.legacy = param && param->legacy,
		.depth = FAKE_DEPTH_MAX,
		.receives = 16,
		.max_spans = RDSX_FRAME_MAX_SPANS,
	};
}

void fake_start(struct kunit *test, const struct fake_config *config)
{
	int counter;

	for (counter = 0; counter < RDSX_NR_COUNTERS; counter++)
		fake_baseline[counter] = rdsx_counter_read(counter);
	memset(fake_hosts, 0, sizeof(fake_hosts));
	WRITE_ONCE(rdsx_settings.flows, config->flows ?: 1);
	fake_fabric_init(config);
	fake_host_up(test, 0);
	fake_host_up(test, 1);
}

/* Starts on a calm fabric, and leaves the conns up and idle after one datagram from side 0. */
void fake_start_connected(struct kunit *test)
{
	struct fake_config config = fake_calm(test);

	fake_start(test, &config);
	fake_send(test, 0, FAKE_PORTS, 1, 0);
	fake_drain(test);
	fake_run_until_silent(test);
}

/* The node of @side loses all its state. */
void fake_restart(struct kunit *test, int side)
{
	fake_host_down(side);
	fake_host_up(test, side);
}

/* The address of @side moves to its other node. The one that it leaves keeps its state. */
void fake_move(struct kunit *test, int side)
{
	fake_host_swap(side);
	if (!fake_hosts[side].laddr)
		fake_host_up(test, side);
	fake_fabric_break();
}

/* Has @side evict its conn, and with @wholly drop the tombstone too. False if the conn is busy. */
bool fake_forget(struct kunit *test, int side, bool wholly)
{
	struct rdsx_conn_name name = fake_fabric_name(side);
	struct fake_host *host = &fake_hosts[side];
	u64 before = fake_counted(conn_evicted);

	fake_settle();
	rdsx_conn_put(host->conn);
	rdsx_net_evict_for(host->laddr->net, NULL);
	if (wholly)
		rdsx_tombstones_trim(host->laddr->net, 0);
	host->conn = rdsx_conn_get(host->laddr, &name, NULL);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, host->conn);
	if (fake_counted(conn_evicted) == before)
		return false;
	fake_host_attach(side);
	return true;
}

/* Lets all that was sent arrive and the conns fall silent, then stops them and audits. */
void fake_finish(struct kunit *test)
{
	static const enum rdsx_counter never[] = {
		RDSX_COUNTER_recv_drop_bad_checksum, RDSX_COUNTER_recv_drop_short_frame,
		RDSX_COUNTER_recv_drop_too_long, RDSX_COUNTER_recv_drop_bad_fragment,
		RDSX_COUNTER_recv_drop_bad_ack, RDSX_COUNTER_recv_drop_bad_frame,
		RDSX_COUNTER_conn_bad_request, RDSX_COUNTER_buffer_misused,
	};
	int i;

	fake_drain(test);
	fake_run_until_silent(test);
	fake_hosts_down();

	fake_check(test);
	for (i = 0; i < ARRAY_SIZE(never); i++)
		KUNIT_ASSERT_EQ_MSG(test, fake_counter(never[i]), 0, "%s",
				    rdsx_counter_name(never[i]));
	KUNIT_ASSERT_TRUE(test, list_empty(&fake_fabric.links));
	KUNIT_ASSERT_EQ(test, fake_counted(buffer_allocated), fake_counted(buffer_freed));
}

struct fake_entry *fake_send(struct kunit *test, int side, u16 port, u32 len, u32 flags)
{
	struct fake_host *host = &fake_hosts[side];
	u16 from_port = fake_from_port(side, port);
	struct kvec vec = { .iov_base = (void *)fake_payload(side, host->sent), .iov_len = len };
	struct rdsx_tx_msg *message;
	struct fake_entry *entry;
	struct iov_iter from;

	KUNIT_ASSERT_LT(test, host->sent, FAKE_LEDGER_MAX);
	iov_iter_kvec(&from, WRITE, &vec, 1, len);
	message = rdsx_tx_msg_from_iter(&host->conn->first.flow.pool, &from, len);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, message);

	message->envelope.from_port = from_port;
	message->envelope.to_port = port;
	message->sender = host;
	message->slot = fake_slot(side, port);
	message->ack_now = flags & FAKE_ACK_NOW;
	entry = &host->ledger[host->sent++];
	*entry = (struct fake_entry){
		.message = message, .len = len, .charge = message->charge, .port = port,
	};
	rdsx_flow_send(&host->conn->first.flow, message, flags & FAKE_MORE);
	return entry;
}

void fake_congest(int side, u16 port, bool congested)
{
	local_bh_disable();
	rdsx_laddr_mark_port(fake_hosts[side].laddr, port, congested);
	local_bh_enable();
	rdsx_laddr_announce(fake_hosts[side].laddr, port, congested);
}

bool fake_queues_empty(int side)
{
	struct rdsx_flow *flow;

	rdsx_for_each_flow(flow, index, &fake_hosts[side].conn->flows) {
		if (!rdsx_queue_empty(flow))
			return false;
	}
	return true;
}

/* Lets the conns react to what they have been told, while the fabric stands still. */
void fake_settle(void)
{
	int side;

	for (side = 0; side < 2; side++) {
		struct rdsx_flow *flow;

		rdsx_for_each_flow(flow, index, &fake_hosts[side].conn->flows) {
			if (work_busy(&flow->work->work))
				flush_work(&flow->work->work);
		}
	}
}

void fake_step(struct kunit *test)
{
	fake_settle();
	if (!fake_fabric_step())
		schedule_timeout_uninterruptible(1);
	cond_resched();
	fake_check(test);
}

void fake_step_before(struct kunit *test, unsigned long deadline, const char *awaited)
{
	KUNIT_ASSERT_TRUE_MSG(test, time_before(jiffies, deadline), "waited in vain for %s",
			      awaited);
	fake_step(test);
}

/* Runs until nothing can happen, and nothing has for a while. */
void fake_run_until_silent(struct kunit *test)
{
	unsigned long deadline = jiffies + FAKE_PATIENCE;
	bool silent = false;

	while (!silent) {
		fake_step_before(test, deadline, "silence");
		fake_settle();
		if (fake_fabric_step())
			continue;
		schedule_timeout_uninterruptible(FAKE_SILENCE);
		fake_settle();
		silent = !fake_fabric_step();
	}
}

static bool fake_all_finished(int side)
{
	return atomic_read(&fake_hosts[side].finished) == fake_hosts[side].sent;
}

/* A message that finishes has been delivered, unless it was doomed. */
void fake_drain(struct kunit *test)
{
	fake_run_until(test, fake_all_finished(0) && fake_all_finished(1));
}

const void *fake_protocols(const void *previous, char *description)
{
	static const struct fake_param params[] = { { .legacy = false }, { .legacy = true } };
	const struct fake_param *next = previous ? (const struct fake_param *)previous + 1 : params;

	if (next == params + ARRAY_SIZE(params))
		return NULL;
	strscpy(description, next->legacy ? "legacy" : "tuned", KUNIT_PARAM_DESC_SIZE);
	return next;
}

void fake_case_exit(struct kunit *test)
{
	int side;

	for (side = 0; side < 2 && test->status == KUNIT_FAILURE; side++) {
		const struct fake_host *host = &fake_hosts[side];

		kunit_err(test, "seed %u, side %d: %d sent, %d delivered, %d finished\n",
			  fake_fabric.config.seed, side, host->sent,
			  atomic_read(&host->delivered), atomic_read(&host->finished));
	}
	fake_hosts_down();
}

int fake_suite_init(struct kunit_suite *suite)
{
	struct rnd_state random;

	fake_pattern = kvmalloc(FAKE_PATTERN_LEN + RDSX_MAX_DATAGRAM, GFP_KERNEL);
	if (!fake_pattern)
		return -ENOMEM;
	fake_copy = fake_pattern + FAKE_PATTERN_LEN;
	prandom_seed_state(&random, 0);
	prandom_bytes_state(&random, fake_pattern, FAKE_PATTERN_LEN);

	/* A time-out must neither rescue a stuck handshake nor break a slow one. */
	fake_saved_settings = rdsx_settings;
	WRITE_ONCE(rdsx_settings.connect_timeout_ms, 2 * jiffies_to_msecs(FAKE_PATIENCE));
	WRITE_ONCE(rdsx_settings.handshake_timeout_ms, 4 * jiffies_to_msecs(FAKE_PATIENCE));
	WRITE_ONCE(rdsx_settings.heartbeat_interval_ms, 0);
	WRITE_ONCE(rdsx_settings.heartbeat_timeout_ms, jiffies_to_msecs(FAKE_PATIENCE));
	WRITE_ONCE(rdsx_settings.reconnect_max_delay_ms, 16);
	return 0;
}

void fake_suite_exit(struct kunit_suite *suite)
{
	rdsx_settings = fake_saved_settings;
	kvfree(fake_pattern);
}
