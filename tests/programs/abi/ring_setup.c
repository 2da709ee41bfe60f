// SPDX-License-Identifier: GPL-2.0-only
/* The shared ring: its layout, setting it up, its limits, and its end. */
#include "ring.h"

#include <sys/resource.h>
#include <sys/wait.h>

/* The offsets in Documentation/ring.md. */
#define AT(type, field, offset)	_Static_assert(offsetof(struct type, field) == (offset), #field)
AT(rdsx_ring_indices, head, 128);
AT(rdsx_sqe, opcode, 8);
AT(rdsx_sqe, flags, 9);
AT(rdsx_sqe, port, 10);
AT(rdsx_sqe, destination, 12);
AT(rdsx_sqe, scope, 12);
AT(rdsx_sqe, buffer, 16);
AT(rdsx_sqe, note_buffer, 28);
AT(rdsx_sqe, cookie, 40);
AT(rdsx_sqe, access, 40);
AT(rdsx_sqe, mr_flags, 44);
AT(rdsx_sqe, remote_offset, 48);
AT(rdsx_sqe, addr, 48);
AT(rdsx_cqe, result, 8);
AT(rdsx_cqe, opcode, 12);
AT(rdsx_cqe, buffer, 16);
AT(rdsx_cqe, len, 24);
AT(rdsx_cqe, port, 28);
AT(rdsx_cqe, addr, 32);
AT(rdsx_cqe, cookie, 48);
AT(rdsx_cqe, scope, 56);

static const struct rdsx_ring_params good = { RDSX_RING_VERSION, 0, 8, 8, 2, 2, {} };

static int set_up(int fd, struct rdsx_ring_params params)
{
	return setsockopt(fd, SOL_RDS, RDSX_RING_SETUP, &params, sizeof(params));
}

static int set_up_with(int fd, size_t field, uint32_t value)
{
	struct rdsx_ring_params params = good;

	memcpy((char *)&params + field, &value, sizeof(value));
	return set_up(fd, params);
}

#define PARAM(field)	offsetof(struct rdsx_ring_params, field)

static long map(int fd, size_t len, int flags, off_t offset)
{
	return mmap(NULL, len, PROT_READ | PROT_WRITE, flags, fd, offset) == MAP_FAILED ? -1 : 0;
}

ABI_CASE(ring_setup_is_checked, LOOPBACK | OWN | IPV4)
{
	uint32_t features = RDSX_RING_FEATURE_ADDRESS | RDSX_RING_FEATURE_HEADER |
			    RDSX_RING_FEATURE_CANCEL | RDSX_RING_FEATURE_RDMA |
			    RDSX_RING_FEATURE_OFFER | RDSX_RING_FEATURE_UNFENCED |
			    RDSX_RING_FEATURE_REPEATABLE;
	struct rdsx_ring_cancel cancel = {};
	struct rdsx_ring_enter enter = {};
	struct rdsx_ring_params now;
	socklen_t len = sizeof(now);
	int fd = rds_bound(here);

	CHECK_ERRNO(set_up(rds_socket(), good), ENOTCONN);
	CHECK_ERRNO(ioctl(fd, RDSX_RING_ENTER, &enter), ENODEV);
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_RING_CANCEL, &cancel, sizeof(cancel)), ENODEV);
	CHECK_ERRNO(map(fd, 4096, MAP_SHARED, RDSX_RING_OFF_SQ), ENODEV);
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_RING_SETUP, &good, sizeof(good) - 4), EINVAL);
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_RING_SETUP, bad_pointer(), sizeof(good)), EFAULT);
	CHECK_ERRNO(set_up_with(fd, PARAM(version), 2), EOPNOTSUPP);
	CHECK_ERRNO(set_up_with(fd, PARAM(features), 1U << 31), EOPNOTSUPP);
	CHECK_ERRNO(set_up_with(fd, PARAM(sq_entries), 0), EINVAL);
	CHECK_ERRNO(set_up_with(fd, PARAM(sq_entries), 12), EINVAL);
	CHECK_ERRNO(set_up_with(fd, PARAM(cq_entries), 2 * RDSX_RING_MAX_ENTRIES), EINVAL);
	CHECK_ERRNO(set_up_with(fd, PARAM(buffers), RDSX_RING_MAX_BUFFERS + 1), EINVAL);
	CHECK_ERRNO(set_up_with(fd, PARAM(destinations), UINT32_MAX), EINVAL);
	CHECK_ERRNO(set_up_with(fd, PARAM(reserved[9]), 1), EINVAL);

	CHECK_SYS(set_up(fd, good));
	CHECK_ERRNO(set_up(fd, good), EEXIST);
	CHECK_SYS(getsockopt(fd, SOL_RDS, RDSX_RING_SETUP, &now, &len));
	CHECK(now.version == 1 && now.sq_entries == 8 && now.buffers == 2);
	CHECK_EQ(now.features, features);

	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_RING_CANCEL, &cancel, sizeof(cancel)), ENOENT);
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_RING_CANCEL, &cancel, 8), EINVAL);
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_RING_CANCEL, bad_pointer(), sizeof(cancel)),
		    EFAULT);
	cancel.reserved[5] = 1;
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDSX_RING_CANCEL, &cancel, sizeof(cancel)), EINVAL);

	CHECK_ERRNO(map(fd, 8192, MAP_SHARED, RDSX_RING_OFF_SQ), EINVAL);
	CHECK_ERRNO(map(fd, 4096, MAP_SHARED, 4096), EINVAL);
	CHECK_ERRNO(map(fd, 4096, MAP_PRIVATE, RDSX_RING_OFF_CQ), EINVAL);
	CHECK_SYS(map(fd, 4096, MAP_SHARED, RDSX_RING_OFF_CQ));
	CHECK_SYS(ioctl(fd, RDSX_RING_ENTER, &enter));
	CHECK_ERRNO(ioctl(fd, RDSX_RING_ENTER, bad_pointer()), EFAULT);
	enter.min_complete = 9;
	CHECK_ERRNO(ioctl(fd, RDSX_RING_ENTER, &enter), EINVAL);
	enter = (struct rdsx_ring_enter){ .reserved[4] = 1 };
	CHECK_ERRNO(ioctl(fd, RDSX_RING_ENTER, &enter), EINVAL);
}

ABI_CASE(ring_tables_are_checked, OWN | IPV4)
{
	struct ringed r = ringed_open(8, absent);
	struct addr other = addr_with_port(absent, 9), v6 = addr_parse("fd00::9", 9);
	char *holed = mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
	long pinned = memory_pinned();

	CHECK_SYS(mprotect(holed + 4096, 4096, PROT_READ));
	CHECK_EQ(rdsx_ring_add_buffer(r.ring, 1, holed, 3 * 4096), -EFAULT);
	CHECK_EQ(rdsx_ring_add_buffer(r.ring, 1, (void *)-4096L, 8192),
		 sizeof(void *) == 8 ? -EINVAL : -EFAULT);
	CHECK_EQ(rdsx_ring_add_buffer(r.ring, 1, holed, RDSX_RING_MAX_BUFFER_BYTES + 1), -EMSGSIZE);
	CHECK_EQ(rdsx_ring_add_buffer(r.ring, 2, holed, 1), -EINVAL);
	CHECK_EQ(rdsx_ring_add_buffer(r.ring, 0, holed, 1), -EEXIST);
	CHECK_EQ(rdsx_ring_remove_buffer(r.ring, 1), -ENOENT);
	CHECK_EQ(memory_pinned(), pinned);

	CHECK_EQ(rdsx_ring_add_destination(r.ring, DESTINATIONS, &other.sa, other.len), -EINVAL);
	CHECK_EQ(rdsx_ring_add_destination(r.ring, TO_PEER, &other.sa, other.len), -EEXIST);
	CHECK_EQ(rdsx_ring_add_destination(r.ring, 3, &absent.sa, absent.len), -EADDRINUSE);
	CHECK_EQ(rdsx_ring_add_destination(r.ring, 3, &other.sa, 4), -EINVAL);
	CHECK_EQ(rdsx_ring_add_destination(r.ring, 3, &v6.sa, v6.len), -EOPNOTSUPP);
	CHECK_EQ(rdsx_ring_remove_destination(r.ring, 3), -ENOENT);
	CHECK_ERRNO(set_tos(r.fd, 8), EINVAL);
}

ABI_CASE(ring_counts_against_memlock, LOOPBACK | IPV4)
{
	struct rdsx_ring_params huge = good;
	struct ringed r;
	int status;

	CHECK_SYS(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 2 * RING_BYTES, 2 * RING_BYTES }));
	drop_privileges();
	huge.cq_entries = RDSX_RING_MAX_ENTRIES;
	CHECK_ERRNO(set_up(rds_bound(here), huge), ENOMEM);
	CHECK_EQ(memory_pinned(), 0);

	r = ringed_open(8, addr_with_port(here, 9));
	CHECK(memory_pinned() > RING_BYTES / 1024);
	CHECK_EQ(rdsx_ring_add_buffer(r.ring, 1, payload, RING_BYTES), -ENOMEM);
	if (!CHECK_SYS(fork()))
		_exit(-rdsx_ring_add_buffer(r.ring, 1, payload, RING_BYTES));
	CHECK_SYS(wait(&status));
	CHECK_EQ(WEXITSTATUS(status), EPERM);
	CHECK_EQ(rdsx_ring_remove_buffer(r.ring, 0), 0);
	CHECK_EQ(rdsx_ring_add_buffer(r.ring, 1, payload, RING_BYTES), 0);
	ringed_close(r);
	CHECK_EQ(memory_pinned(), 0);
}

ABI_CASE(ring_busy_buffer_outlives_its_removal, OWN | IPV4)
{
	struct ringed r = ringed_open(8, absent);

	queue_send(r, TO_PEER, 0, LARGE, 1);
	queue_recv(r, LARGE, 100, 2);
	expect_no_cqe(r);
	CHECK_EQ(rdsx_ring_remove_buffer(r.ring, 0), 0);
	CHECK_EQ(rdsx_ring_remove_destination(r.ring, TO_PEER), 0);
	CHECK_EQ(sock_poll(r.fd, POLLIN, 0), POLLIN);
	expect_cqe(r, 2, -ECANCELED);
	expect_no_cqe(r);
	CHECK_EQ(pages_pinned(), RING_BYTES / 4096);

	CHECK_SYS(cancel_to(r.fd, absent));
	expect_cqe(r, 1, -ECANCELED);
	CHECK_EQ(pages_pinned(), 0);
}

/* Leaves with its sends in flight. */
static noreturn void send_and_die(struct peer peer, int how)
{
	struct ringed r = ringed_open(16, peer.addr);

	set_limit(r.fd, SO_SNDBUF, MAX_DATAGRAM);
	for (int i = 0; i < 12; i++)
		queue_send(r, TO_PEER, i * LARGE, LARGE, i);
	queue_recv(r, 12 * LARGE, 100, 99);
	CHECK_EQ(rdsx_ring_submit(r.ring), 0);
	if (how == 0)
		ringed_close(r);
	if (how == 1 && !CHECK_SYS(fork()))
		memset(r.memory, 0, RING_BYTES);
	if (how == 2)
		raise(SIGKILL);
	/* Whatever was freed early would be this. */
	memset(malloc(4 * RING_BYTES), 0xee, 4 * RING_BYTES);
	_exit(0);
}

ABI_CASE(ring_sends_outlive_munmap_fork_and_sigkill, FABRICS | IPV4)
{
	struct peer peer = peer_open();

	peer_set_limit(peer, SO_RCVBUF, MAX_DATAGRAM);
	for (int how = 0; how < 3; how++) {
		pid_t pid = CHECK_SYS(fork());
		int status;

		if (!pid)
			send_and_die(peer, how);
		CHECK_SYS(waitpid(pid, &status, 0));
		CHECK_EQ(status, how == 2 ? SIGKILL : 0);
		peer_expect(peer, LARGE, 0, 12);
		WAIT_UNTIL(!pages_pinned());
	}
}

ABI_CASE(ring_goes_with_its_socket, OWN | IPV4)
{
	struct ringed r = ringed_open(8, absent);
	int port = addr_port(sock_name(r.fd));

	sysctl_override("net/rds/close_linger_ms", 200);
	queue_send(r, TO_PEER, 0, LARGE, 1);
	CHECK_EQ(rdsx_ring_submit(r.ring), 0);
	CHECK(memory_pinned() > RING_BYTES / 1024);
	ringed_close(r);
	CHECK_EQ(messages_pending(port), 0);
	WAIT_UNTIL(!memory_pinned());
	CHECK_EQ(pages_pinned(), 0);
}
