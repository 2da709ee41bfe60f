// SPDX-License-Identifier: GPL-2.0-only
/*
 * rdsx ping. The peer's kernel answers an empty datagram sent to port 0. An answer does not
 * say which ping it is for, so each ping in flight has a socket of its own, and a socket
 * whose ping timed out is closed: a late answer cannot be credited to a later ping.
 */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

#include "error.h"
#include "json.h"
#include "latency.h"
#include "parse.h"
#include "sock.h"
#include "wait.h"

#define PING_JSON_VERSION	1
#define PING_PROBES		64

struct probe {
	int fd;		/* -1 until needed */
	u64 seq;	/* 0 while idle */
	u64 sent_at;
};

struct ping {
	union addr local, peer;
	u64 count, interval, timeout, tos;
	bool quiet, json, help;

	struct probe probes[PING_PROBES];
	u64 sent, expired, next_send;
	struct latency rtt;
};

static const char ping_usage[] =
	"Usage: rdsx ping [OPTIONS] HOST\n\n"
	"  -c, --count N        stop after N pings (default: at Ctrl-C)\n"
	"  -i, --interval TIME  between pings, such as 0.2 or 10ms (default 1 s)\n"
	"  -I, --source HOST    local address (default: from the route)\n"
	"  -Q, --tos N          type of service (default 0)\n"
	"  -W, --timeout TIME   how long to wait for each reply (default 10 s)\n"
	"  -q, --quiet          print only the summary\n"
	"  -j, --json           print only the summary, as JSON\n";

static const struct option ping_options[] = {
	{ "count", required_argument, NULL, 'c' },
	{ "interval", required_argument, NULL, 'i' },
	{ "source", required_argument, NULL, 'I' },
	{ "tos", required_argument, NULL, 'Q' },
	{ "timeout", required_argument, NULL, 'W' },
	{ "quiet", no_argument, NULL, 'q' },
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	{}
};

static int ping_parse(struct ping *ping, int argc, char **argv)
{
	const char *source = NULL;
	int opt, err = 0;

	while (!err && (opt = getopt_long(argc, argv, ":c:i:I:Q:W:qjh", ping_options, NULL)) > 0) {
		switch (opt) {
		case 'c':
			err = parse_number("count", optarg, 1, UINT32_MAX, &ping->count);
			break;
		case 'i':
			err = parse_duration("interval", optarg, &ping->interval);
			break;
		case 'I':
			source = optarg;
			break;
		case 'Q':
			err = parse_number("tos", optarg, 0, UINT8_MAX, &ping->tos);
			break;
		case 'W':
			err = parse_duration("timeout", optarg, &ping->timeout);
			break;
		case 'j':
			ping->json = true;
			ping->quiet = true;
			break;
		case 'q':
			ping->quiet = true;
			break;
		case 'h':
			ping->help = true;
			return 0;
		default:
			err = parse_bad_option(opt, argv);
		}
	}
	if (err)
		return err;
	if (!ping->timeout)
		return error_set(STATUS_USAGE, "--timeout must be more than 0");
	if (optind != argc - 1)
		return error_set(STATUS_USAGE, "name one host to ping");
	return addr_resolve_pair(source, argv[optind], &ping->local, &ping->peer);
}

/* The probe for the next ping, or NULL if all are sent or too many are in flight. */
static struct probe *ping_next_probe(struct ping *ping)
{
	for (int i = 0; i < PING_PROBES && ping->sent < ping->count; i++)
		if (!ping->probes[i].seq)
			return &ping->probes[i];
	return NULL;
}

static int ping_send(struct ping *ping, struct probe *probe)
{
	if (probe->fd < 0)
		probe->fd = sock_open(&ping->local, 0, ping->tos);
	if (probe->fd < 0)
		return -1;
	probe->sent_at = now_ns();
	if (sendto(probe->fd, NULL, 0, 0, &ping->peer.sa, addr_len(&ping->peer)) < 0)
		return error_set(STATUS_LOCAL, "cannot send: %m");
	probe->seq = ++ping->sent;
	ping->next_send = probe->sent_at + ping->interval;
	return 0;
}

static int ping_receive(struct ping *ping, struct probe *probe)
{
	union addr from = {};
	socklen_t len = sizeof(from);
	u64 rtt;

	if (recvfrom(probe->fd, NULL, 0, 0, &from.sa, &len) < 0)
		return errno == EAGAIN ? 0 : error_set(STATUS_LOCAL, "cannot receive: %m");
	if (!addr_same_host(&from, &ping->peer) || addr_port(&from))
		return 0;
	rtt = now_ns() - probe->sent_at;
	latency_add(&ping->rtt, rtt);
	if (!ping->quiet)
		printf("reply from %s: seq=%llu time=%.1f us\n", addr_str(&from),
		       probe->seq, rtt / 1e3);
	probe->seq = 0;
	return 0;
}

static void ping_expire(struct ping *ping, struct probe *probe)
{
	if (!ping->quiet)
		printf("no reply from %s: seq=%llu\n", addr_str(&ping->peer), probe->seq);
	close(probe->fd);
	*probe = (struct probe){ .fd = -1 };
	ping->expired++;
}

/* Sleeps until a reply, a time-out or the next ping is due, and settles the probes. */
static int ping_wait(struct ping *ping)
{
	u64 now, deadline = ping_next_probe(ping) ? ping->next_send : WAIT_FOR_EVER;
	struct pollfd fds[PING_PROBES];

	for (int i = 0; i < PING_PROBES; i++) {
		const struct probe *probe = &ping->probes[i];

		fds[i] = (struct pollfd){ .fd = probe->seq ? probe->fd : -1, .events = POLLIN };
		if (probe->seq && probe->sent_at + ping->timeout < deadline)
			deadline = probe->sent_at + ping->timeout;
	}
	if (wait_until(fds, PING_PROBES, deadline) < 0)
		return -1;

	now = now_ns();
	for (int i = 0; i < PING_PROBES; i++) {
		struct probe *probe = &ping->probes[i];

		if (fds[i].revents && ping_receive(ping, probe))
			return -1;
		if (probe->seq && now >= probe->sent_at + ping->timeout)
			ping_expire(ping, probe);
	}
	return 0;
}

static int ping_run(struct ping *ping)
{
	while (!wait_interrupts() && ping->rtt.count + ping->expired < ping->count) {
		struct probe *probe = ping_next_probe(ping);

		if (probe && now_ns() >= ping->next_send && ping_send(ping, probe))
			return -1;
		if (ping_wait(ping))
			return -1;
	}
	if (!ping->rtt.count)
		return error_set(STATUS_PEER, "%s does not answer: \"rdsx doctor %s\" finds why",
				 addr_str(&ping->peer), addr_str(&ping->peer));
	return 0;
}

static double ping_loss(const struct ping *ping)
{
	return ping->sent ? 100.0 * (ping->sent - ping->rtt.count) / ping->sent : 0;
}

static void ping_print_json(const struct ping *ping)
{
	json_begin("rdsx-ping", PING_JSON_VERSION);
	if (ping->sent) {
		json_string("local", addr_str(&ping->local));
		json_string("peer", addr_str(&ping->peer));
		json_uint("tos", ping->tos);
		json_uint("sent", ping->sent);
		json_uint("received", ping->rtt.count);
		json_float("loss_percent", ping_loss(ping));
		latency_json(&ping->rtt);
	}
	json_end();
}

static void ping_print_summary(const struct ping *ping)
{
	printf("--- %s from %s ---\n", addr_str(&ping->peer), addr_str(&ping->local));
	printf("%llu sent, %llu received, %.3g%% loss\n", ping->sent,
	       ping->rtt.count, ping_loss(ping));
	latency_print(&ping->rtt);
}

int ping_main(int argc, char **argv)
{
	struct ping ping = {
		.count = UINT64_MAX,
		.interval = NSEC_PER_SEC,
		.timeout = 10 * NSEC_PER_SEC,
	};
	int err = ping_parse(&ping, argc, argv);

	if (ping.help) {
		fputs(ping_usage, stdout);
		return 0;
	}
	for (int i = 0; i < PING_PROBES; i++)
		ping.probes[i].fd = -1;
	if (!err) {
		wait_catch_signals();
		err = ping_run(&ping);
	}
	if (ping.json && error_status() != STATUS_USAGE)
		ping_print_json(&ping);
	else if (ping.sent)
		ping_print_summary(&ping);
	return err;
}
