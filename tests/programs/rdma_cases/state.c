// SPDX-License-Identifier: GPL-2.0-only
/* What the module shows of itself, its settings, and faults of the link. */
#include "cases.h"

#include <arpa/inet.h>
#include <net/route.h>
#include <sys/ioctl.h>

#define DEBUGFS	"/sys/kernel/debug/rdsx/"
#define SOFTIB_CUT	"/sys/kernel/debug/softib-r0/cut_pkey"

static struct {
	const char *path;
	char text[32];
} settings[] = {
	{ .path = INVALIDATE_TIMEOUT },
	{ .path = REGISTER_TIMEOUT },
	{ .path = CLOSE_LINGER },
	{ .path = CONNECT_TIMEOUT },
	{ .path = HEARTBEAT_TIMEOUT },
	{ .path = MR_MODE },
	{ .path = MR_GRACE },
	{ .path = MR_MAX },
	{ .path = HOLD_US },
};

/* The last one is only in a test build. */
static size_t nr_settings(void)
{
	return ARRAY_SIZE(settings) - !!access(HOLD_US, F_OK);
}

static struct rds_info_counter *marked;
static size_t nr_marked;

const char *file_read(const char *path)
{
	static char text[4096];
	int fd = open(path, O_RDONLY);

	if (fd < 0)
		FAIL("%s: %m", path);
	text[CHECK_SYS(read(fd, text, sizeof(text) - 1))] = '\0';
	close(fd);
	return text;
}

int file_write(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);
	ssize_t ret;

	if (fd < 0)
		FAIL("%s: %m", path);
	ret = write(fd, text, strlen(text));
	close(fd);
	return ret < 0 ? -1 : 0;
}

void set_number(const char *path, unsigned long value)
{
	char text[32];

	snprintf(text, sizeof(text), "%lu\n", value);
	CHECK_SYS(file_write(path, text));
}

void settings_save(void)
{
	for (size_t i = 0; i < nr_settings(); i++)
		snprintf(settings[i].text, sizeof(settings[i].text), "%.31s",
			 file_read(settings[i].path));
}

void settings_restore(void)
{
	for (size_t i = 0; i < nr_settings(); i++)
		CHECK_SYS(file_write(settings[i].path, settings[i].text));
}

static long figure(const char *text, const char *key)
{
	char word[64];
	const char *found;

	/* An adapter has no pool before its first use. */
	if (!*text)
		return 0;
	snprintf(word, sizeof(word), " %s=", key);
	found = strstr(text, word);
	if (!found)
		FAIL("no%s in \"%s\"", word, text);
	return atol(found + strlen(word));
}

long pool(const char *key)
{
	return figure(file_read(DEBUGFS "pools"), key);
}

bool pool_is_idle(void)
{
	static const char * const keys[] = {
		"registering", "in_use", "dirty", "invalidating", "drop", "pinned_pages",
	};
	const char *text = file_read(DEBUGFS "pools");

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (figure(text, keys[i]))
			return false;
	return true;
}

long charged_pages(pid_t pid)
{
	const char *line;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	line = strstr(file_read(path), "VmPin:");
	CHECK(line);
	return atol(line + strlen("VmPin:")) * 1024 / PAGE;
}

void counters_mark(void)
{
	free(marked);
	marked = info_read(RDS_INFO_COUNTERS, sizeof(*marked), &nr_marked);
}

long counted(const char *name)
{
	for (size_t i = 0; i < nr_marked; i++)
		if (!strcmp((char *)marked[i].name, name))
			return counter_read(name) - marked[i].value;
	FAIL("no mark for the counter \"%s\"", name);
}

bool dma_bounces(void)
{
	return !access(DEBUGFS "test/strict", F_OK);
}

void break_links(void)
{
	set_number(DEBUGFS "reset", 1);
}

bool link_is_up(void)
{
	struct rds_info_connection *list;
	bool up = false;
	size_t count;

	list = info_read(RDS_INFO_CONNECTIONS, sizeof(*list), &count);
	for (size_t i = 0; i < count; i++)
		up |= list[i].faddr == there.in.sin_addr.s_addr && !list[i].tos &&
		      list[i].flags & RDS_INFO_CONNECTION_FLAG_CONNECTED;
	free(list);
	return up;
}

static long usual_flows;

/* The ends agree on the number when a link comes up. */
static void set_flows(long count)
{
	uint64_t links = counter_read("conn_established") - counter_read("conn_idle_closed");

	set_number(FLOWS, count);
	break_links();
	WAIT_UNTIL(counter_read("conn_reset") >= links);
}

static void use_usual_flows(void)
{
	set_flows(usual_flows);
}

void use_one_flow(void)
{
	usual_flows = atol(file_read(FLOWS));
	CHECK(!atexit(use_usual_flows));
	set_flows(1);
}

/* The longest round trip of the flows to @peer, in milliseconds; -1 while one waits for an ack. */
static long idle_round_trip(struct addr peer)
{
	bool ipv4 = peer.sa.sa_family == AF_INET;
	char host[INET6_ADDRSTRLEN], word[64], line[1024];
	FILE *flows = fopen(DEBUGFS "flows", "r");
	long longest = 0;

	CHECK(flows);
	inet_ntop(peer.sa.sa_family, ipv4 ? (void *)&peer.in.sin_addr : &peer.in6.sin6_addr, host,
		  sizeof(host));
	snprintf(word, sizeof(word), " peer=%s ", host);
	while (longest >= 0 && fgets(line, sizeof(line), flows)) {
		if (!strstr(line, word))
			continue;
		if (figure(line, "unacked"))
			longest = -1;
		else if (figure(line, "rtt_us") / 1000 > longest)
			longest = figure(line, "rtt_us") / 1000;
	}
	fclose(flows);
	return longest;
}

/* No ack covers a control frame, so the module allows it a round trip. */
static bool link_stays_idle(struct addr peer)
{
	uint64_t frames = counter_read("ib_tx_frames");
	long round_trip = idle_round_trip(peer);

	if (round_trip < 0)
		return false;
	sleep_ms(round_trip + QUIET_MS);
	return counter_read("ib_tx_frames") == frames;
}

void await_idle_link(struct channel ch)
{
	WAIT_UNTIL(link_stays_idle(ch.peer));
}

/*
 * On Ethernet the cut is a route through a gateway that nobody answers for. Unlike
 * a new qdisc or a changed neighbour, that raises no event in the RDMA core.
 */
static int change_route(unsigned long request)
{
	struct rtentry route = {
		.rt_dst = there.sa,
		.rt_gateway = absent.sa,
		.rt_flags = RTF_UP | RTF_HOST | RTF_GATEWAY,
	};
	int fd = CHECK_SYS(socket(AF_INET, SOCK_DGRAM, 0));
	int ret = ioctl(fd, request, &route);

	close(fd);
	return ret;
}

void path_cut(void)
{
	if (!access(SOFTIB_CUT, F_OK))
		set_number(SOFTIB_CUT, 0xffff);
	else
		CHECK_SYS(change_route(SIOCADDRT));
}

void path_mend(void)
{
	if (!access(SOFTIB_CUT, F_OK))
		set_number(SOFTIB_CUT, 0);
	else if (there.sa.sa_family == AF_INET && change_route(SIOCDELRT))
		CHECK_EQ(errno, ESRCH);
}
