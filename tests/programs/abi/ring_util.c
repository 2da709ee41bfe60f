// SPDX-License-Identifier: GPL-2.0-only
#include "ring.h"

struct ringed ringed_open(uint32_t entries, struct addr peer)
{
	struct rdsx_ring_params params = {
		.sq_entries = entries, .cq_entries = entries, .buffers = 2,
		.destinations = DESTINATIONS,
	};
	struct ringed r = { .fd = rds_bound(here) };
	struct addr self = sock_name(r.fd);

	r.memory = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
	CHECK_EQ(rdsx_ring_open(r.fd, &params, &r.ring), 0);
	CHECK_EQ(rdsx_ring_add_buffer(r.ring, 0, r.memory, RING_BYTES), 0);
	CHECK_EQ(rdsx_ring_add_destination(r.ring, TO_PEER, &peer.sa, peer.len), 0);
	CHECK_EQ(rdsx_ring_add_destination(r.ring, TO_SELF, &self.sa, self.len), 0);
	if (!addr_equal(peer, absent) &&
	    sock_get_int(r.fd, SOL_RDS, SO_RDS_TRANSPORT) == RDS_TRANS_IB)
		CHECK_EQ(rdsx_ring_add_destination(r.ring, TO_ABSENT, &absent.sa, absent.len), 0);
	return r;
}

void ringed_close(struct ringed r)
{
	rdsx_ring_close(r.ring);
	CHECK_SYS(close(r.fd));
	CHECK_SYS(munmap(r.memory, RING_BYTES));
}

struct rdsx_sqe *next_sqe(struct ringed r)
{
	struct rdsx_sqe *sqe = rdsx_ring_get_sqe(r.ring);

	CHECK(sqe);
	return sqe;
}

struct rdsx_sqe *queue_send(struct ringed r, uint32_t to, uint32_t offset, uint32_t len,
			    unsigned int seed)
{
	struct rdsx_sqe *sqe = next_sqe(r);

	pattern_fill(r.memory + offset, len, seed);
	rdsx_prep_send(sqe, to, (struct rdsx_slice){ 0, offset, len }, seed);
	return sqe;
}

void queue_recv(struct ringed r, uint32_t offset, uint32_t len, uint64_t token)
{
	rdsx_prep_recv(next_sqe(r), (struct rdsx_slice){ 0, offset, len }, token);
}

struct rdsx_cqe expect_cqe(struct ringed r, uint64_t token, int result)
{
	struct rdsx_cqe cqe;

	if (!rdsx_ring_peek_cqe(r.ring))
		CHECK_EQ(rdsx_ring_submit_and_wait(r.ring, 1, DEADLINE_MS), 0);
	cqe = *rdsx_ring_peek_cqe(r.ring);
	rdsx_ring_cqe_seen(r.ring);
	if (cqe.token != token || cqe.result != result)
		FAIL("token %llu completed with %d, not token %llu with %d",
		     (unsigned long long)cqe.token, cqe.result, (unsigned long long)token, result);
	return cqe;
}

void expect_no_cqe(struct ringed r)
{
	CHECK_EQ(rdsx_ring_submit_and_wait(r.ring, 1, QUIET_MS), -ETIMEDOUT);
}

long memory_pinned(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	long kib = -1;

	CHECK(status);
	while (fgets(line, sizeof(line), status) && sscanf(line, "VmPin: %ld", &kib) != 1)
		;
	fclose(status);
	return CHECK_SYS(kib);
}
