// SPDX-License-Identifier: GPL-2.0-only
/* A program that writes at random over both rings while they work. ABI_SEED varies it. */
#include "ring.h"

#include <inttypes.h>

#define ENTRIES	32
#define ROUNDS	400
#define BYTES	(sizeof(struct rdsx_ring_indices) + ENTRIES * sizeof(struct rdsx_sqe))

struct shared {
	volatile struct rdsx_ring_indices *indices;
	struct rdsx_sqe *entries;
};

static struct shared sq, cq;
static atomic_bool stop;
static unsigned int seed;

static struct shared map_ring(int fd, off_t offset)
{
	struct rdsx_ring_indices *at;

	at = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
	CHECK(at != MAP_FAILED);
	return (struct shared){ at, (struct rdsx_sqe *)(at + 1) };
}

/* Small numbers pass more of the checks. */
static void *scribble(void *unused)
{
	unsigned int state = ~seed;

	while (!stop) {
		volatile uint32_t *words = &(rand_r(&state) % 4 ? sq : cq).indices->tail;
		uint32_t value = (uint32_t)rand_r(&state) * 2654435761U >> rand_r(&state) % 32;

		words[rand_r(&state) % (BYTES / 4)] = value;
		if (rand_r(&state) % 16 == 0)
			sleep_ms(1);
	}
	return NULL;
}

static struct rdsx_sqe plausible_entry(unsigned int *state)
{
	int dice = rand_r(state) % 200;
	struct rdsx_sqe sqe = {
		.opcode = dice < 60 ? RDSX_OP_RECV : dice < 199 ? RDSX_OP_SEND : RDSX_OP_WRITE,
		.offset = rand_r(state) % RING_BYTES,
		.len = rand_r(state) % (dice % 8 ? 300 : LARGE),
	};

	if (sqe.opcode != RDSX_OP_RECV)
		sqe.destination = dice % 2 ? TO_PEER : TO_SELF;
	if (sqe.opcode == RDSX_OP_SEND && dice % 3 == 0)
		rdsx_sqe_set_header(&sqe, (struct rdsx_slice){ 0, 0, rand_r(state) % 2000 });
	return sqe;
}

/* The program's indices may have been hit, so each round starts from the kernel's. */
static void run_round(struct ringed r, unsigned int *state)
{
	struct rdsx_ring_enter enter = { .timeout_ns = 1000000, .min_complete = rand_r(state) % 3 };
	uint32_t tail = sq.indices->head;

	for (int i = rand_r(state) % ENTRIES; i; i--)
		sq.entries[tail++ % ENTRIES] = plausible_entry(state);
	sq.indices->tail = tail + (rand_r(state) % 16 ? 0 : rand_r(state));
	cq.indices->head = cq.indices->tail - (rand_r(state) % 16 ? 0 : rand_r(state));
	if (ioctl(r.fd, RDSX_RING_ENTER, &enter))
		CHECK(errno == EINVAL || errno == ETIMEDOUT);
	if (rand_r(state) % 64 == 0) {
		CHECK_EQ(rdsx_ring_remove_buffer(r.ring, 0), 0);
		CHECK_EQ(rdsx_ring_add_buffer(r.ring, 0, r.memory, RING_BYTES), 0);
	}
	while (recv(r.fd, NULL, 0, MSG_DONTWAIT) >= 0)
		;
}

ABI_CASE(ring_survives_scribbling, FABRICS | IPV4)
{
	uint64_t entries = counter_read("ring_entries");
	uint64_t failed = counter_read("ring_entries_failed");
	struct peer peer = peer_open();
	struct ringed r = ringed_open(ENTRIES, addr_with_port(peer.addr, 9));
	int bystander = rds_bound(here);
	unsigned int state;
	pthread_t thread;

	seed = atoi(getenv("ABI_SEED") ?: "1");
	state = seed;
	sq = map_ring(r.fd, RDSX_RING_OFF_SQ);
	cq = map_ring(r.fd, RDSX_RING_OFF_CQ);
	CHECK_EQ(pthread_create(&thread, NULL, scribble, NULL), 0);
	peer_start_expect(peer, 100, 0, ROUNDS);
	for (int round = 0; round < ROUNDS; round++) {
		run_round(r, &state);
		send_pattern(bystander, peer.addr, 100, round);
		watchdog_feed();
	}
	stop = true;
	CHECK_EQ(pthread_join(thread, NULL), 0);
	peer_finish();

	entries = counter_read("ring_entries") - entries;
	failed = counter_read("ring_entries_failed") - failed;
	printf("seed %u: %" PRIu64 " entries, %" PRIu64 " failed\n", seed, entries, failed);
	CHECK(failed && entries - failed > ROUNDS);
	CHECK_SYS(munmap((void *)sq.indices, BYTES));
	CHECK_SYS(munmap((void *)cq.indices, BYTES));
	ringed_close(r);
	WAIT_UNTIL(!pages_pinned());
}
