// SPDX-License-Identifier: GPL-2.0-only
/*
 * Checks the AF_RDS socket interface. Run it as root, in a test guest.
 *
 *   abi CASE HERE THERE ABSENT [HERE THERE ABSENT]...
 *   abi --list
 *   abi --serve
 *
 * The case runs once for each triple: a local address, the peer's address, and
 * an unused address of the subnet. Unless THERE is HERE, "abi --serve" must be
 * running on the guest that has it.
 */
#include "abi.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#define ABSENT_PORT	7000
#define WATCHDOG_S	(2 * DEADLINE_MS / 1000)

struct addr here, there, absent;
unsigned char payload[MAX_DATAGRAM + 1];

static void watchdog_bite(int signo)
{
	FAIL("the case hung (signal %d)", signo);
}

void watchdog_feed(void)
{
	alarm(WATCHDOG_S);
}

/* Each run has a process of its own, so that cases need not clean up. */
static int run(char **argv, char **addresses)
{
	pid_t pid = CHECK_SYS(fork());
	int status;

	if (!pid) {
		CHECK_SYS(prctl(PR_SET_PDEATHSIG, SIGALRM));
		signal(SIGALRM, watchdog_bite);
		watchdog_feed();
		here = addr_parse(addresses[0], 0);
		there = addr_parse(addresses[1], 0);
		absent = addr_parse(addresses[2], ABSENT_PORT);
		exit(case_main(2, argv));
	}
	CHECK_SYS(waitpid(pid, &status, 0));
	if (!status)
		return 0;
	fprintf(stderr, "%s failed from %s to %s\n", argv[1], addresses[0], addresses[1]);
	return 1;
}

int main(int argc, char **argv)
{
	int failed = 0;

	if (argc == 2 && !strcmp(argv[1], "--serve"))
		return peer_serve();
	if (argc == 2 && !strcmp(argv[1], "--list"))
		return case_main(argc, argv);
	if (argc < 5 || (argc - 2) % 3) {
		fprintf(stderr, "usage: abi CASE (HERE THERE ABSENT)... | --list | --serve\n");
		return 2;
	}
	for (int i = 2; i < argc; i += 3)
		failed |= run(argv, argv + i);
	return failed;
}
