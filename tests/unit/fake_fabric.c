// SPDX-License-Identifier: GPL-2.0-only
/* The life of a fake link, from request to close, and the schedule of its events. */
#include "fake_fabric.h"

struct fake_fabric fake_fabric;

void fake_fabric_init(const struct fake_config *config)
{
	memset(&fake_fabric, 0, sizeof(fake_fabric));
	fake_fabric.config = *config;
	mutex_init(&fake_fabric.mutex);
	spin_lock_init(&fake_fabric.lock);
	INIT_LIST_HEAD(&fake_fabric.links);
	prandom_seed_state(&fake_fabric.random, config->seed);
	fake_fabric_ops.interfaces = config->two_rails ? FAKE_RAILS : 1;
}

/* KUnit cannot fail a test from atomic context, so this leaves word for the test's thread. */
void fake_fault(const char *format, ...)
{
	va_list args;

	spin_lock_bh(&fake_fabric.lock);
	va_start(args, format);
	if (!fake_fabric.fault[0])
		vsnprintf(fake_fabric.fault, sizeof(fake_fabric.fault), format, args);
	va_end(args);
	spin_unlock_bh(&fake_fabric.lock);
}

struct in6_addr fake_fabric_ip(int side, int rail)
{
	struct in6_addr ip;

	if (fake_fabric.config.ipv6)
		ipv6_addr_set(&ip, htonl(0x20010db8), 0, 0, htonl(1 + side + 16 * rail));
	else
		ipv6_addr_set_v4mapped(htonl(0xc6336401 + side + 16 * rail), &ip);
	return ip;
}

struct rdsx_conn_name fake_fabric_name(int side)
{
	return (struct rdsx_conn_name){
		.local = fake_fabric_ip(side, 0),
		.peer = fake_fabric_ip(!side, 0),
	};
}

static bool fake_path_open(const struct in6_addr *from, const struct in6_addr *to)
{
	const struct fake_side *receiver = &fake_fabric.sides[fake_side_of(to)];

	return !fake_fabric.sides[fake_side_of(from)].port_down[fake_rail_of(from)] &&
	       !receiver->port_down[fake_rail_of(to)] && !receiver->deaf[fake_rail_of(to)];
}

static bool fake_one_in(u32 odds)
{
	return odds && !fake_below(&fake_fabric.random, odds);
}

static void fake_link_cut(struct fake_link *fake)
{
	fake->cut = true;
	if (fake->peer)
		fake->peer->cut = true;
}

static void fake_link_set_live(struct fake_link *fake, bool live)
{
	const struct rdsx_flow *flow = fake->link.owner;

	spin_lock_bh(&fake_fabric.lock);
	fake_fabric.sides[fake->side].live[flow->index] = live ? fake : NULL;
	spin_unlock_bh(&fake_fabric.lock);
}

static void fake_link_free(struct fake_link *fake)
{
	fake_link_cut(fake);
	if (fake->peer)
		fake->peer->peer = NULL;
	list_del(&fake->node);
	fake_rings_free(fake);
	kfree(fake);
}

static void fake_link_accept(struct rdsx_link *link, const struct rdsx_cm_data *answer)
{
	struct fake_link *fake = fake_link_of(link);

	mutex_lock(&fake_fabric.mutex);
	if (!fake->cut) {
		fake->peer->link.cm_data = *answer;
		fake->peer->accepted = true;
		fake->accepted = true;
	}
	mutex_unlock(&fake_fabric.mutex);
}

static void fake_link_start(struct rdsx_link *link)
{
	struct fake_link *fake = fake_link_of(link);

	mutex_lock(&fake_fabric.mutex);
	fake_link_set_live(fake, true);
	fake->started = true;
	WRITE_ONCE(fake->kicked, true);
	mutex_unlock(&fake_fabric.mutex);
}

static u32 fake_link_close(struct rdsx_link *link)
{
	struct fake_link *fake = fake_link_of(link);

	mutex_lock(&fake_fabric.mutex);
	rdsx_link_fail(link, RDSX_FAIL_CLOSED);
	if (fake->started) {
		fake_rings_poll(fake, fake->landed);
		fake_link_set_live(fake, false);
	}
	fake_link_free(fake);
	mutex_unlock(&fake_fabric.mutex);
	return 0;
}

static void fake_link_trim(struct rdsx_link *link)
{
	rdsx_recv_pool_trim(fake_link_of(link)->pool);
}

static void fake_link_poll_soon(struct rdsx_link *link)
{
	smp_store_mb(fake_link_of(link)->kicked, true); /* pairs with fake_rings_poll() */
}

static const struct rdsx_link_ops fake_link_ops = {
	.accept		= fake_link_accept,
	.start		= fake_link_start,
	.close		= fake_link_close,
	.trim		= fake_link_trim,
	.poll_soon	= fake_link_poll_soon,
	.refill		= fake_rings_refill,
	.open_frame	= fake_rings_open_frame,
	.add_frame	= fake_rings_add_frame,
	.post		= fake_rings_post,
};

static struct fake_link *fake_link_new(int side)
{
	struct fake_link *fake = kzalloc(sizeof(*fake), GFP_KERNEL);

	if (!fake)
		return NULL;

	fake->side = side;
	fake->link.ops = &fake_link_ops;
	fake->link.caps = fake_fabric.config.legacy ? 0 : RDSX_LINK_NEEDS_CREDITS;
	fake->link.max_frame = RDSX_BUF_SIZE;
	fake->link.max_receives = fake_fabric.config.receives;
	list_add_tail(&fake->node, &fake_fabric.links);
	if (!fake_rings_init(fake))
		return fake;
	fake_link_free(fake);
	return NULL;
}

static struct rdsx_link *fake_fabric_connect(struct rdsx_transport *fabric,
					     const struct rdsx_conn_name *name,
					     const struct rdsx_cm_data *request,
					     const struct rdsx_link_upcalls *upcalls, void *owner)
{
	struct fake_side *side = &fake_fabric.sides[fake_side_of(&name->local)];
	int err = READ_ONCE(side->connect_error);
	struct fake_link *fake;

	if (err) {
		atomic_inc(&side->connects_failed);
		return ERR_PTR(err);
	}
	mutex_lock(&fake_fabric.mutex);
	fake = fake_link_new(fake_side_of(&name->local));
	if (fake) {
		const struct rdsx_flow *flow = upcalls == &rdsx_flow_upcalls ? owner : NULL;

		fake->link.route = *name;
		fake->request = *request;
		side->small_frames |= request->small_frames;
		fake->link.asked = !side->no_route && (!flow || flow->laddr->net == side->net);
		rdsx_link_adopt(&fake->link, upcalls, owner);
	}
	mutex_unlock(&fake_fabric.mutex);
	return fake ? &fake->link : ERR_PTR(-ENOMEM);
}

static void fake_fabric_rails(struct rdsx_transport *fabric, const struct in6_addr *own,
			      struct rdsx_rails *rails)
{
	int side = fake_side_of(own), rail;

	memset(rails, 0, sizeof(*rails));
	rails->count = fabric->interfaces;
	rails->subnet_len = 120;
	for (rail = 0; rail < rails->count; rail++) {
		struct rdsx_rail *entry = &rails->rails[rail];

		entry->ip = fake_fabric_ip(side, rail);
		if (READ_ONCE(fake_fabric.sides[side].port_down[rail]))
			entry->flags |= RDSX_RAIL_DOWN;
	}
}

struct rdsx_transport fake_fabric_ops = {
	.connect	= fake_fabric_connect,
	.rails		= fake_fabric_rails,
};

/* The request of @fake arrives. */
static void fake_link_offer(struct fake_link *fake)
{
	const struct rdsx_flow *flow = fake->link.owner;
	struct fake_link *peer;
	int err;

	if ((fake_fabric.config.legacy || fake_fabric.config.no_flows) && flow->index) {
		rdsx_link_fail(&fake->link, RDSX_FAIL_REJECTED);
		fake_link_cut(fake);
		return;
	}
	peer = fake_link_new(!fake->side);
	if (!peer) {
		fake_link_cut(fake);
		return;
	}
	/* The mark is the last four bytes. */
	if (fake_fabric.config.legacy)
		memset(fake->request.bytes + fake->request.len - 4, 0, 4);
	peer->link.cm_data = fake->request;
	fake->request.len = 0;
	fake->peer = peer;
	peer->peer = fake;
	peer->link.route.local = fake->link.route.peer;
	peer->link.route.peer = fake->link.route.local;
	err = rdsx_net_rdma_upcalls.take_request(fake_fabric.sides[peer->side].net, &peer->link);
	fake->answer_due = rdsx_cm_answer_of(err);
	if (err)
		fake_link_free(peer);
}

/* A stranger's request comes to @side by @route. Returns what the node makes of it. */
int fake_fabric_request(int side, const struct rdsx_conn_name *route,
			const struct rdsx_cm_params *params)
{
	struct fake_link *fake;
	int err = -ENOMEM;

	mutex_lock(&fake_fabric.mutex);
	fake = fake_link_new(side);
	if (fake) {
		fake->link.route = *route;
		fake->cut = true;
		rdsx_cm_data_encode(&fake->link.cm_data, params);
		err = rdsx_net_rdma_upcalls.take_request(fake_fabric.sides[side].net, &fake->link);
	}
	if (fake && err)
		fake_link_free(fake);
	mutex_unlock(&fake_fabric.mutex);
	return err;
}

/* A port goes down or comes up, and its node hears so. */
void fake_fabric_set_port(int side, int rail, bool up)
{
	struct fake_link *fake;

	mutex_lock(&fake_fabric.mutex);
	WRITE_ONCE(fake_fabric.sides[side].port_down[rail], !up);
	list_for_each_entry(fake, &fake_fabric.links, node) {
		if (!up && fake->side == side && fake_rail_of(&fake->link.route.local) == rail)
			rdsx_link_fail(&fake->link, RDSX_FAIL_PORT_DOWN);
	}
	mutex_unlock(&fake_fabric.mutex);
	rdsx_net_rdma_upcalls.rails_changed(fake_fabric.sides[side].net);
}

/* Whether an event that is @possible takes place now. Sets @busy even if it is put off. */
static bool fake_due(bool possible, u32 delay, bool *busy)
{
	*busy |= possible;
	return possible && fake_one_in(delay + 1);
}

/* The first frame in each direction counts as a part of the handshake. */
static bool fake_link_survives(struct fake_link *fake)
{
	const struct fake_config *config = &fake_fabric.config;

	if (!fake_one_in(fake->sent ? config->cut_odds : config->handshake_cut_odds))
		return true;
	if (fake->sent)
		fake_fabric.cuts++;
	else
		fake_fabric.handshake_cuts++;
	fake_link_cut(fake);
	return false;
}

static void fake_link_step(struct fake_link *fake, bool *busy)
{
	const struct fake_side *side = &fake_fabric.sides[fake->side];
	unsigned long completion = fake_rings_next_completion(fake);
	u32 delay = fake_fabric.config.delay;
	struct rdsx_link *link = &fake->link;
	bool out = fake_path_open(&link->route.local, &link->route.peer);
	bool back = fake_path_open(&link->route.peer, &link->route.local);

	if (fake_due(out && fake->request.len && link->asked && !fake->cut, delay, busy) &&
	    fake_link_survives(fake))
		fake_link_offer(fake);
	if (fake_due(out && back && fake->accepted && !link->established && !fake->cut, delay,
		     busy) && fake_link_survives(fake))
		rdsx_link_establish(link);
	/* Slowly, so that the other side's next request may come first. */
	if (fake_due(back && fake->cut && !rdsx_link_failure(link), 8 * delay, busy)) {
		WRITE_ONCE(link->answer, fake->answer_due);
		rdsx_link_fail(link,
			       fake->answer_due ? RDSX_FAIL_REJECTED : RDSX_FAIL_DISCONNECTED);
	}

	while (fake_due(out && !side->muted && fake_rings_can_carry(fake), delay, busy) &&
	       fake_link_survives(fake))
		fake_rings_carry(fake);
	if (fake_due(back && completion && !side->completions_held,
		     fake_fabric.config.completion_delay, busy))
		fake->completed = completion;

	if (fake_due(fake->started && (fake->landed || READ_ONCE(fake->kicked) ||
				       fake->completed != link->retired), delay, busy))
		fake_rings_poll(fake, delay ? fake_below(&fake_fabric.random, fake->landed + 1) :
					      fake->landed);
}

/* Gives each link a turn. False if nothing could have happened. */
bool fake_fabric_step(void)
{
	struct fake_link *fake;
	bool busy = false;

	mutex_lock(&fake_fabric.mutex);
	list_for_each_entry(fake, &fake_fabric.links, node)
		fake_link_step(fake, &busy);
	mutex_unlock(&fake_fabric.mutex);
	return busy;
}

/* Cuts every link, and tells its owner at once. */
void fake_fabric_break(void)
{
	struct fake_link *fake;

	mutex_lock(&fake_fabric.mutex);
	list_for_each_entry(fake, &fake_fabric.links, node) {
		fake_link_cut(fake);
		rdsx_link_fail(&fake->link, RDSX_FAIL_DISCONNECTED);
	}
	mutex_unlock(&fake_fabric.mutex);
}

/* Whether the adapter of @side may still read @buf. */
bool fake_fabric_reads(int side, const struct rdsx_send_buf *buf)
{
	bool reads = false;
	int i;

	spin_lock_bh(&fake_fabric.lock);
	for (i = 0; i < RDSX_FLOWS_MAX; i++) {
		struct fake_link *live = fake_fabric.sides[side].live[i];

		reads |= live && fake_rings_read(live, buf);
	}
	spin_unlock_bh(&fake_fabric.lock);
	return reads;
}
