// SPDX-License-Identifier: GPL-2.0-only
/*
 * rdsx stress. Every task keeps requests in flight to every task of the peer, which acks
 * them. The main thread reports, watches the peer and ends the run in steps, so that nothing
 * is in flight at the end and the two sides' counts must agree.
 */
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "error.h"
#include "json.h"
#include "report.h"
#include "setup.h"
#include "sock.h"
#include "wait.h"

#define RESET_JSON_VERSION	1

struct stress {
	struct run run;
	struct control ctl;
	struct report report;
	u64 next_tick;
	unsigned int interrupts;	/* those already acted on */
	bool drained, peer_drained;
	bool peer_finished;
	u64 peer_sent;
};

static void stress_stop(struct stress *stress)
{
	if (stress->run.phase != PHASE_RUN)
		return;
	control_send(&stress->ctl, "stop");
	tasks_set_phase(&stress->run, PHASE_DRAIN);
}

static int stress_read_control(struct stress *stress)
{
	const char *line = stress->ctl.line;
	int got = 0;

	while (!stress->peer_finished && (got = control_read(&stress->ctl)) > 0) {
		if (!strcmp(line, "stop"))
			stress_stop(stress);
		else if (!strcmp(line, "drained"))
			stress->peer_drained = true;
		else if (stress->peer_drained &&
			 sscanf(line, "sent %llu", &stress->peer_sent) == 1)
			stress->peer_finished = true;
		else
			return error_set(STATUS_PEER, "the peer said \"%s\" out of turn", line);
	}
	return got < 0 ? -1 : 0;
}

static int stress_tick(struct stress *stress, u64 now)
{
	const struct options *opts = &stress->run.opts;

	while (stress->next_tick <= now)
		stress->next_tick += NSEC_PER_SEC;
	if (stress->run.phase != PHASE_FINISH)
		report_tick(&stress->report);
	control_send(&stress->ctl, "alive");
	if (stress->run.active && opts->seconds &&
	    now - stress->report.first.at >= opts->seconds * NSEC_PER_SEC)
		stress_stop(stress);
	if (!stress->peer_finished && now > stress->ctl.heard_at + opts->timeout * NSEC_PER_SEC)
		return error_set(STATUS_PEER, "the peer has been silent for %llu s",
				 opts->timeout);
	return 0;
}

/* Sleeps until something happens, and deals with it. */
static int stress_step(struct stress *stress)
{
	struct run *run = &stress->run;
	struct pollfd fds[] = {
		{ .fd = stress->peer_finished ? -1 : stress->ctl.fd, .events = POLLIN },
		{ .fd = run->event_fd, .events = POLLIN },
	};
	eventfd_t events;
	u64 now;

	if (wait_until(fds, ARRAY_SIZE(fds), stress->next_tick) < 0 || stress_read_control(stress))
		return -1;
	eventfd_read(run->event_fd, &events);

	for (; stress->interrupts < wait_interrupts(); stress->interrupts++) {
		if (stress->interrupts)
			return error_set(STATUS_PEER, "aborted with requests in flight");
		stress_stop(stress);
	}
	now = now_ns();
	if (now >= stress->next_tick && stress_tick(stress, now))
		return -1;

	if (!stress->drained && run->drained == run->opts.tasks) {
		stress->drained = true;
		control_send(&stress->ctl, "drained");
	}
	if (stress->drained && stress->peer_drained && run->phase != PHASE_FINISH)
		tasks_set_phase(run, PHASE_FINISH);
	return error_status() ? -1 : 0;
}

/* The peer's count also says that its own last checks have passed. */
static int stress_compare(struct stress *stress)
{
	const u64 *counters = stress->report.last.counters;

	control_send(&stress->ctl, "sent %llu", counters[DATAGRAMS_SENT]);
	while (!stress->peer_finished)
		if (stress_step(stress))
			return -1;
	if (stress->peer_sent == counters[DATAGRAMS_RECEIVED])
		return 0;
	return error_set(STATUS_DATA, "the peer sent %llu datagrams and %llu came",
			 stress->peer_sent, counters[DATAGRAMS_RECEIVED]);
}

static int stress_run(struct stress *stress)
{
	struct run *run = &stress->run;
	int err;

	report_start(&stress->report);
	stress->next_tick = stress->report.first.at + NSEC_PER_SEC;
	stress->ctl.heard_at = stress->report.first.at;
	err = tasks_start(run);
	while (!err && run->returned < run->opts.tasks)
		err = stress_step(stress);
	tasks_join(run);
	report_stop(&stress->report);
	return error_status() ? -1 : stress_compare(stress);
}

static int stress_reset(struct run *run)
{
	const struct options *opts = &run->opts;
	int err = addr_resolve_pair(opts->local_name, opts->peer_name, &run->local, &run->peer) ?:
		  sock_reset_connection(&run->local, &run->peer, opts->tos);

	if (opts->json) {
		json_begin("rdsx-reset", RESET_JSON_VERSION);
		json_end();
	} else if (!err) {
		printf("reset the connection from %s to %s, TOS %llu\n",
		       addr_str(&run->local), addr_str(&run->peer), opts->tos);
	}
	return err;
}

int stress_main(int argc, char **argv)
{
	struct stress stress = {
		.run = { .event_fd = -1 },
		.ctl.fd = -1,
		.report.run = &stress.run,
	};
	struct run *run = &stress.run;
	int err;

	if (options_parse(&run->opts, argc, argv))
		return -1;
	if (run->opts.help) {
		options_usage();
		return 0;
	}
	if (run->opts.reset)
		return stress_reset(run);

	run->active = run->opts.peer_name;
	wait_catch_signals();
	err = setup_run(run, &stress.ctl) ?: stress_run(&stress);
	control_close(&stress.ctl);
	if (error_status() != STATUS_USAGE)
		report_summary(&stress.report);
	tasks_destroy(run);
	return err;
}
