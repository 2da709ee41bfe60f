// SPDX-License-Identifier: GPL-2.0-only
/*
 * Checks RDMA through AF_RDS sockets. Run it as root, in a test guest.
 *
 *   rdma_cases rxe|siw|ib HERE THERE OTHER_HERE OTHER_THERE ABSENT CASE...
 *   rdma_cases --list
 *   rdma_cases --serve
 *
 * HERE and THERE are the addresses under test. The next two belong to the same
 * guests, and carry the requests to the peer. ABSENT is an unused address of
 * HERE's subnet. Unless THERE is HERE, "rdma_cases --serve" must be running on
 * the guest that has it. $RDMA_MAX_PAGES and $RDMA_ATOMICS (0 or 1) describe an
 * adapter that has less than rxe or siw. $RDMA_RENEW_ADAPTER is a command that
 * deletes the adapter and makes it again.
 */
#include "cases.h"

#define FIRST_CASE	7
#define ABSENT_PORT	7000
#define WATCHDOG_S	(4 * DEADLINE_MS / 1000)

struct addr here, there, other_here, other_there, absent;
bool iwarp;
unsigned long max_pages;

/* Each case has a process of its own, and must leave nothing pinned when that ends. */
static bool passes(char *program, char *name)
{
	bool rdsx = !access(MR_MODE, F_OK);
	long long start = now_ms();
	int status;
	pid_t pid;

	if (rdsx)
		settings_save();
	pid = CHECK_SYS(fork());
	if (!pid) {
		alarm(WATCHDOG_S);
		exit(case_main(2, (char *[]){ program, name }));
	}
	CHECK_SYS(waitpid(pid, &status, 0));
	printf("%s %s in %lld ms\n", name, status ? "failed" : "passed", now_ms() - start);
	if (status)
		fprintf(stderr, "%s failed with wait status %#x\n", name, status);

	path_mend();
	if (rdsx) {
		settings_restore();
		/* A failed case may have left a completion held back. */
		if (status)
			break_links();
		WAIT_UNTIL(pool_is_idle());
		/* A worker unpins pages later, and the next case would count them as its own. */
		WAIT_UNTIL(counter_read("pages_pinned") == counter_read("pages_unpinned"));
	}
	return !status;
}

static unsigned long from_environment(const char *name, unsigned long otherwise)
{
	return getenv(name) ? strtoul(getenv(name), NULL, 10) : otherwise;
}

int main(int argc, char **argv)
{
	int failed = 0;

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc == 2 && !strcmp(argv[1], "--serve"))
		return peer_serve();
	if (argc == 2 && !strcmp(argv[1], "--list"))
		return case_main(argc, argv);
	if (argc <= FIRST_CASE) {
		fprintf(stderr, "usage: %s FABRIC %s CASE... | --list | --serve\n", argv[0],
			"HERE THERE OTHER_HERE OTHER_THERE ABSENT");
		return 2;
	}
	iwarp = !strcmp(argv[1], "siw");
	max_pages = from_environment("RDMA_MAX_PAGES", iwarp ? 256 : 512);
	here = addr_parse(argv[2], 0);
	there = addr_parse(argv[3], 0);
	other_here = addr_parse(argv[4], 0);
	other_there = addr_parse(argv[5], 0);
	absent = addr_parse(argv[6], ABSENT_PORT);
	for (int i = FIRST_CASE; i < argc; i++)
		failed |= !passes(argv[0], argv[i]);
	return failed;
}
