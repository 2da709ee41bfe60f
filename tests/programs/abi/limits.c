// SPDX-License-Identifier: GPL-2.0-only
/* What an ordinary user can make the kernel hold, and who pays for it. */
#include "abi.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#define CGROUPS	"/tmp/cgroups"
#define SHARE	10

/* Each stays alive, with all that it took, until the case ends. */
static void as_user(uid_t uid, void (*action)(void))
{
	int done[2], alive[2];
	char byte;

	CHECK_SYS(pipe(done));
	CHECK_SYS(pipe(alive));
	if (!CHECK_SYS(fork())) {
		close(alive[1]);
		CHECK_SYS(setuid(uid));
		action();
		CHECK_EQ(write(done[1], "", 1), 1);
		_exit(read(alive[0], &byte, 1));
	}
	close(done[1]);
	CHECK_EQ(read(done[0], &byte, 1), 1);
}

static void share_of(const char *limit, long value)
{
	sysctl_override("net/rds/user_share_percent", 1);
	sysctl_override(limit, 100 * value);
}

static void take_connections(void)
{
	struct addr to = addr_parse("127.1.0.0", 9);

	for (int i = 0; i <= SHARE; i++) {
		int fd = rds_bound(here);

		to.in.sin_addr.s_addr = htonl(0x7f000000 | getuid() << 8 | i);
		if (i < SHARE)
			CHECK_SYS(send_to(fd, "", 0, 0, to));
		else
			CHECK_ERRNO(send_to(fd, "", 0, 0, to), ENOSPC);
	}
}

ABI_CASE(each_user_has_a_share_of_connections, LOOPBACK | IPV4)
{
	uint64_t refused = counter_read("user_share_reached");

	share_of("net/rds/max_connections", SHARE);
	as_user(1001, take_connections);
	as_user(1002, take_connections);
	CHECK_EQ(counter_read("user_share_reached"), refused + 2);
}

static void take_regions(void)
{
	struct rds_free_mr_args last = {};
	struct rds_get_mr_args args = { { (uintptr_t)payload, 1 }, (uintptr_t)&last.cookie, 0 };
	int fd = rds_bound(here);

	for (int i = 0; i < SHARE; i++)
		CHECK_SYS(setsockopt(fd, SOL_RDS, RDS_GET_MR, &args, sizeof(args)));
	CHECK_ERRNO(setsockopt(fd, SOL_RDS, RDS_GET_MR, &args, sizeof(args)), ENOMEM);
	CHECK_SYS(setsockopt(fd, SOL_RDS, RDS_FREE_MR, &last, sizeof(last)));
	CHECK_SYS(setsockopt(fd, SOL_RDS, RDS_GET_MR, &args, sizeof(args)));
}

ABI_CASE(each_user_has_a_share_of_regions, OWN | IPV4)
{
	share_of("net/rds/ib/mr_max", SHARE);
	as_user(1001, take_regions);
	as_user(1002, take_regions);
}

static void leave_datagrams(void)
{
	uint64_t failed = counter_read("send_failed_after_close");
	int fd = rds_bound(here);

	for (int i = 0; i < 2 * SHARE; i++)
		send_pattern(fd, absent, 4096, 0);
	CHECK_SYS(close(fd));
	CHECK_EQ(counter_read("send_failed_after_close"), failed + SHARE);
}

ABI_CASE(each_user_has_a_share_of_lingering_bytes, OWN | IPV4)
{
	uint64_t failed = counter_read("send_failed_after_close");

	share_of("net/rds/close_linger_bytes", SHARE * (4096 + 256));
	sysctl_override("net/rds/close_linger_ms", 3000);
	sysctl_override("net/rds/connect_timeout_ms", 100);
	as_user(1003, leave_datagrams);
	as_user(1004, leave_datagrams);
	WAIT_UNTIL(counter_read("send_failed_after_close") >= failed + 4 * SHARE);
}

static void put(const char *path, const char *text)
{
	int fd = CHECK_SYS(open(path, O_WRONLY));

	CHECK_SYS(write(fd, text, strlen(text)));
	close(fd);
}

static long charged_for_sockets(void)
{
	FILE *stat = fopen(CGROUPS "/reader/memory.stat", "r");
	char line[128];
	long bytes = -1;

	CHECK(stat);
	while (fgets(line, sizeof(line), stat) && sscanf(line, "sock %ld", &bytes) != 1)
		;
	fclose(stat);
	return CHECK_SYS(bytes);
}

/* Only the socket stays in the cgroup. */
static int socket_in_cgroup(void)
{
	int fd;

	mkdir(CGROUPS, 0700);
	if (mount("none", CGROUPS, "cgroup2", 0, NULL))
		CHECK_EQ(errno, EBUSY);
	put(CGROUPS "/cgroup.subtree_control", "+memory");
	mkdir(CGROUPS "/reader", 0700);
	put(CGROUPS "/reader/cgroup.procs", "0");
	fd = rds_bound(here);
	put(CGROUPS "/cgroup.procs", "0");
	return fd;
}

/* Before Linux 5.13, each CPU keeps a change of up to 32 pages out of memory.stat for ever. */
static long stat_error(void)
{
	struct utsname system;

	CHECK_SYS(uname(&system));
	if (strverscmp(system.release, "5.13") >= 0)
		return 0;
	return 32 * sysconf(_SC_PAGESIZE) * sysconf(_SC_NPROCESSORS_ONLN);
}

/* The cgroup's figures are brought up to date now and then. */
static void close_and_leave_cgroup(int fd)
{
	CHECK_SYS(close(fd));
	WAIT_UNTIL(charged_for_sockets() <= stat_error());
	CHECK_SYS(rmdir(CGROUPS "/reader"));
}

/* The sender queues as much of 16 MiB as it can before it hears that the port is congested. */
ABI_CASE(slow_reader_holds_little_and_pays_for_it, FABRICS | IPV4)
{
	int reader = socket_in_cgroup(), other = rds_bound(here), sent;
	struct peer peer = peer_open();
	long held;

	set_limit(reader, SO_RCVBUF, 128 * 1024);
	peer_set_limit(peer, SO_SNDBUF, 17 * MAX_DATAGRAM);
	sent = peer_flood(peer, reader, 65536, 256);
	peer_send(peer, other, 1, 0, 1);
	expect_pattern(other, 1, 0);

	WAIT_UNTIL((held = charged_for_sockets()) > 128 * 1024);
	printf("sent %d KiB, and the reader holds %ld KiB\n", sent * 64, held / 1024);
	/* What was in flight when the port became congested, and what the limit allows. */
	CHECK(held < sysctl_read("net/rds/max_window_bytes") + 2 * MAX_DATAGRAM);
	for (int i = 0; i < sent; i++)
		expect_pattern(reader, 65536, i);
	close_and_leave_cgroup(reader);
}
