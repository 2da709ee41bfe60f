// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeps DEPTH operations on offer from one socket or QP, and says how fast they finish.
 *
 *   inflight server CARRIER LOAD BYTES DEPTH BURST PORT LOCAL PEER
 *   inflight client CARRIER LOAD BYTES DEPTH BURST PORT LOCAL PEER WARM_UP_MS COUNT_MS
 *
 * The client prints "connected", and starts at SIGUSR1. After both times it prints "rate", and
 * the operations a second. It goes on until the next SIGUSR1, and prints "complete" when all have
 * finished. Both sides then wait to be killed.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "inflight.h"

#define MAX_LENT_BYTES	(1024 * 1024)

static const struct carrier *const carriers[] = { &classic_carrier, &ring_carrier, &verbs_carrier };
static const char *const loads[] = {
	[LOAD_REQUEST] = "request", [LOAD_WRITE] = "write", [LOAD_READ] = "read",
	[LOAD_MIXED] = "mixed", [LOAD_CYCLE] = "cycle",
};

static const struct carrier *carrier;
static uint64_t started, finished;
static bool *done;	/* by operation, modulo the depth */

/*
 * Operations finish in bursts, a round trip apart, so a plain count would be off by up to a burst.
 * The rate is the slope of the line that best fits their numbers against their times.
 */
struct fit {
	double count, time, op, time_squared, time_op;
};

static void fit_add(struct fit *fit, double time)
{
	double op = fit->count++;

	fit->time += time;
	fit->op += op;
	fit->time_squared += time * time;
	fit->time_op += time * op;
}

static double fit_slope(const struct fit *fit)
{
	double spread = fit->count * fit->time_squared - fit->time * fit->time;

	if (spread <= 0)
		FAIL("only %.0f operations finished while they were counted", fit->count);
	return (fit->count * fit->time_op - fit->time * fit->op) / spread;
}

static void *zeroes(size_t len)
{
	void *buf = mmap(NULL, len, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	CHECK(buf != MAP_FAILED);
	return buf;
}

static void parse(void)
{
	int port = atoi(case_arg(5));

	for (size_t i = 0; i < ARRAY_SIZE(carriers); i++)
		if (!strcmp(case_arg(0), carriers[i]->name))
			carrier = carriers[i];
	CHECK(carrier);
	while (strcmp(case_arg(1), loads[run.load]))
		CHECK(++run.load < ARRAY_SIZE(loads));
	run.bytes = atoi(case_arg(2));
	run.depth = atoi(case_arg(3));
	run.burst = atoi(case_arg(4));
	run.local = addr_parse(case_arg(6), port);
	run.peer = addr_parse(case_arg(7), port);
	CHECK(run.bytes >= NOTE_BYTES && run.bytes <= MAX_LENT_BYTES && run.depth && run.burst);
	CHECK(run.burst == 1 || run.load == LOAD_REQUEST);

	run.data_bytes = run.bytes * run.depth * run.burst;
	run.data = zeroes(run.data_bytes);
	run.lent_bytes = run.data_bytes <= MAX_LENT_BYTES ? run.data_bytes : run.bytes;
	run.notes_bytes = (run.depth + 1) * 2 * REQUEST_BYTES;
	run.notes = zeroes(run.notes_bytes);
	done = zeroes(run.depth);
	/* What is read must never be written. */
	CHECK(run.load != LOAD_MIXED || run.lent_bytes / run.bytes % 2 == 0);
}

/* They may finish in any order. A slot is free once all before it have finished too. */
static bool finish_one(bool wait)
{
	uint64_t op;

	if (started == finished || !carrier->finish(&op, wait))
		return false;
	CHECK(op >= finished && op < started && !done[op % run.depth]);
	check_result(op);
	done[op % run.depth] = true;
	while (done[finished % run.depth])
		done[finished++ % run.depth] = false;
	return true;
}

/* Returns whether an operation finished. If none did, it starts one if it may. */
static bool step(void)
{
	bool full = started - finished == run.depth;

	if (finish_one(full))
		return true;
	if (!full)
		carrier->start(started++);
	return false;
}

CASE(server)
{
	parse();
	carrier->serve();
}

CASE(client)
{
	long long begin, now, count_ms = atoi(case_arg(9));
	struct fit fit = {};
	sigset_t go;

	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go, NULL);
	parse();
	carrier->connect();
	say("connected");
	CHECK_SYS(sigwaitinfo(&go, NULL));

	begin = now_ms() + atoi(case_arg(8));
	do {
		bool one = step();

		now = now_ms() - begin;
		if (one && now >= 0)
			fit_add(&fit, now / 1e3);
	} while (now < count_ms);
	printf("rate %f ", fit_slope(&fit));
	say("a second");

	while (sigtimedwait(&go, NULL, &(struct timespec){}) < 0)
		step();
	while (finished < started)
		finish_one(true);
	check_reads();
	say("complete");
	pause();
}

int main(int argc, char **argv)
{
	return case_main(argc, argv);
}
