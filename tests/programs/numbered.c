// SPDX-License-Identifier: GPL-2.0-only
/*
 * Exchanges numbered datagrams of mixed sizes with a copy of itself, and fails
 * if one is lost, repeated, reordered or damaged. Socket i of each side sends
 * to socket i + 1 of the other. The sides keep in step over TCP, so RDS
 * carries nothing but the datagrams under test.
 */
#include <fcntl.h>
#include <getopt.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lender.h"
#include "numbered.h"

#define MAX_PORTS	16
#define BATCH		16
#define BASE_PORT	4100
#define SILENCE_MS	90000
#define RESET_FILE	"/sys/kernel/debug/rdsx/reset"

static const char usage[] =
	"usage: numbered [OPTION...] LOCAL PEER\n"
	"The same on both sides:\n"
	"  -n COUNT  datagrams to send, and to receive (1000)\n"
	"  -p PORTS  sockets (4)\n"
	"  -s SEED   chooses sizes and contents (1)\n"
	"  -t STEP   socket i sends with TOS i * STEP (0)\n"
	"  -c CUTS   break the links this many times, evenly spread (0)\n"
	"  -P        leave one socket unread until the others have finished\n"
	"For each side:\n"
	"  -l        lead; exactly one side must\n"
	"  -w WHO    the leader's cycle of who cuts: l(eader), f(ollower), b(oth) (l)\n"
	"  -m        send with sendmmsg\n"
	"  -R        use the shared ring, and overwrite each buffer when it completes\n"
	"  -Z        likewise with MSG_ZEROCOPY\n"
	"  -2        send nothing until a datagram has come\n"
	"  -H COUNT  stop sending after COUNT datagrams, until SIGUSR1\n";

enum note_type { BOUND, CUT, CUT_TOGETHER, CUTTING, AWAIT, REACHED, DONE };

struct note {
	uint32_t type;
	uint32_t value;
};

struct flow {
	int fd;
	struct lender *lender;	/* with -R or -Z */
	uint32_t sent, received;
	long long retry_at;	/* after ENOBUFS */
	bool full;		/* after EAGAIN, until POLLOUT */
};

static struct flow flows[MAX_PORTS];
static struct addr local, peer;
static uint32_t count = 1000, ports = 4, seed = 1, tos_step, cuts, hold = UINT32_MAX;
static bool lead, use_mmsg, use_ring, use_zerocopy, second, pause_reader;
static const char *cutters = "l";

static uint32_t per_flow, step, sent, received, congested, cuts_made, awaited;
static unsigned long long bytes, links_seen, links_at_cut, resets_seen, resets_at_redial;
static bool cut_pending, cut_asked, peer_cutting, peer_done, first_congested;
static int control, reset_fd = -1;
static sigset_t release;

/* Room for a batch: at most one of its datagrams is very large. */
static uint64_t out[NUMBERED_WORDS(2 * MAX_DATAGRAM)], in[NUMBERED_WORDS(MAX_DATAGRAM)];

static uint32_t key_of(bool from_leader, uint32_t flow)
{
	return seed << 8 | from_leader << 4 | flow;
}

static size_t size_of(bool from_leader, uint32_t flow, uint32_t number)
{
	static const int large[] = { MAX_DATAGRAM, 65537, MAX_DATAGRAM - 1, 262144 };
	static const int edges[] = { 1792, 4096, 8192, 16384 };
	/* Each edge as it is, and less the headers that share a frame with the payload. */
	static const int headers[] = { 0, 8, 24, 32, 48 };
	uint64_t dice = numbered_mix((uint64_t)key_of(from_leader, flow) << 32 | number);
	uint32_t index = number * ports + flow;

	if (index % 4001 == 500) {
		index = index / 4001 % (ARRAY_SIZE(large) + 1);
		return index < ARRAY_SIZE(large) ? (size_t)large[index] : dice % MAX_DATAGRAM;
	}
	if (index % 41 == 7) {
		index /= 41;
		return edges[index % 4] - headers[index / 12 % 5] + index / 4 % 3 - 1;
	}
	switch (dice >> 59) {
	case 0:
		return 0;
	case 1:
		return dice % 2048;
	default:
		return dice % 200;
	}
}

static void tell(enum note_type type, uint32_t value)
{
	struct note note = { type, value };

	CHECK_EQ(send(control, &note, sizeof(note), MSG_NOSIGNAL), sizeof(note));
}

static void cut(void)
{
	if (reset_fd < 0)
		reset_fd = CHECK_SYS(open(RESET_FILE, O_WRONLY));
	CHECK_EQ(write(reset_fd, "1\n", 2), 2);
}

static enum note_type hear(void)
{
	struct note note;

	if (recv(control, &note, sizeof(note), MSG_WAITALL) != sizeof(note))
		FAIL("the other side is gone: sent %u, received %u", sent, received);
	switch (note.type) {
	case CUT:
		cut_asked = true;
		break;
	case CUT_TOGETHER:
		tell(CUTTING, 0);
		cut();
		break;
	case CUTTING:
		peer_cutting = true;
		break;
	case AWAIT:
		awaited = note.value;
		break;
	case REACHED:
		cut_pending = false;
		break;
	case DONE:
		peer_done = true;
		break;
	}
	return note.type;
}

static bool a_link_is_up(void)
{
	resets_seen = counter_read("conn_reset");
	links_seen = counter_read("conn_established");
	return links_seen > resets_seen;
}

/*
 * Each cut must meet a new link that is up, after datagrams have passed. The last cut must have
 * ended the links of all flows, so a cut that has no effect leaves the run stuck.
 */
static bool may_cut(void)
{
	return !cut_pending && a_link_is_up() && resets_seen >= links_at_cut;
}

/* A cut can take effect after all that was sent is acknowledged. Then only a send reconnects. */
static bool must_redial(void)
{
	return !cut_pending && !a_link_is_up() && resets_seen > resets_at_redial;
}

static bool cut_is_due(void)
{
	return lead && cuts_made < cuts && sent >= (cuts_made + 1) * step;
}

/* Called straight after a send, so that datagrams are in flight. */
static void lead_cut(void)
{
	links_at_cut = links_seen;
	switch (cutters[cuts_made++ % strlen(cutters)]) {
	case 'f':
		tell(CUT, 0);
		break;
	case 'b':
		peer_cutting = false;
		tell(CUT_TOGETHER, 0);
		while (!peer_cutting)
			hear();
		cut();
		break;
	default:
		cut();
	}
	cut_pending = true;
	tell(AWAIT, cuts_made * step + step / 2);
}

static uint32_t least(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

/* The first flow must meet ENOBUFS, so it slows down rather than finish before the map comes. */
static bool awaits_congestion(uint32_t i)
{
	return pause_reader && !i && !first_congested && per_flow - flows[i].sent <= 8 * BATCH;
}

/* The number of datagrams that flow @i may send now. */
static uint32_t allowance(uint32_t i)
{
	uint32_t room = least(least(BATCH, per_flow - flows[i].sent), hold - sent);

	if (flows[i].full || flows[i].retry_at || (second && !received))
		return 0;
	if (awaits_congestion(i))
		return least(room, 1);
	/* Half of the other flows' traffic must pass while the first is congested. */
	if (pause_reader)
		return i && !first_congested && flows[i].sent >= per_flow / 2 ? 0 : room;
	if (cut_is_due() && !may_cut())
		return must_redial() ? least(room, 1) : 0;
	/* Neither direction runs far ahead, so that faults hit both. */
	return sent >= received + step ? 0 : room;
}

static struct addr destination_of(uint32_t i)
{
	return addr_with_port(peer, BASE_PORT + (i + 1) % ports);
}

static bool send_some(uint32_t i)
{
	struct addr to = destination_of(i);
	struct mmsghdr msgs[BATCH] = {};
	struct flow *flow = &flows[i];
	int n = allowance(i), done = 0;
	struct iovec iov[BATCH];
	uint64_t *buf = out;

	if (!n)
		return false;
	for (int k = 0; k < n; k++) {
		size_t len = size_of(lead, i, flow->sent + k);

		numbered_fill(buf, len, flow->sent + k, key_of(lead, i));
		iov[k] = (struct iovec){ buf, len };
		buf += NUMBERED_WORDS(len);
		msgs[k].msg_hdr = (struct msghdr){
			.msg_name = &to.sa, .msg_namelen = to.len,
			.msg_iov = &iov[k], .msg_iovlen = 1,
		};
	}

	if (use_mmsg) {
		done = sendmmsg(flow->fd, msgs, n, MSG_DONTWAIT);
	} else {
		for (; done < n; done++) {
			ssize_t ret;

			if (flow->lender)
				ret = lender_send(flow->lender, iov[done].iov_base,
						  iov[done].iov_len);
			else
				ret = sendmsg(flow->fd, &msgs[done].msg_hdr, MSG_DONTWAIT);
			if (ret < 0)
				break;
			msgs[done].msg_len = ret;
		}
	}
	/* A short sendmmsg hides its error, which the next call then reports. */
	if (use_mmsg ? done < 0 : done < n) {
		if (errno == ENOBUFS) {
			congested++;
			first_congested |= !i;
			flow->retry_at = now_ms() + 50;
		} else if (errno == EAGAIN) {
			flow->full = true;
		} else if (errno != EBUSY) {
			FAIL("sending on socket %u: %m", i);
		}
	}
	if (done <= 0)
		return false;

	if (flow->lender)
		lender_flush(flow->lender);
	for (int k = 0; k < done; k++)
		CHECK_EQ(msgs[k].msg_len, iov[k].iov_len);
	flow->sent += done;
	sent += done;
	resets_at_redial = resets_seen;
	if (awaits_congestion(i))
		flow->retry_at = now_ms() + 50;
	if (cut_is_due() && may_cut())
		lead_cut();
	return true;
}

/* Socket 1 receives the peer's first flow. */
static bool is_paused(uint32_t i)
{
	return pause_reader && i == 1 && received < count - per_flow;
}

static bool receive_one(uint32_t i)
{
	uint32_t source = (i + ports - 1) % ports, number = flows[i].received;
	struct addr from = { .len = sizeof(from.in6) };
	ssize_t len;

	if (flows[i].lender)
		len = lender_receive(flows[i].lender, in, &from);
	else
		len = recvfrom(flows[i].fd, in, MAX_DATAGRAM, MSG_DONTWAIT | MSG_TRUNC, &from.sa,
			       &from.len);
	if (len < 0 && errno == EAGAIN)
		return false;
	CHECK_SYS(len);
	CHECK(addr_equal(from, addr_with_port(peer, BASE_PORT + source)));
	if (number == per_flow)
		FAIL("socket %u: a datagram of %zd bytes came after the last", i, len);
	numbered_check(in, len, size_of(!lead, source, number), number, key_of(!lead, source));
	flows[i].received++;
	bytes += len;
	if (++received == 100)
		puts("flowing");
	if (received == count)
		tell(DONE, 0);
	return true;
}

/* One round of sending and receiving. Returns whether a datagram moved. */
static bool turn(void)
{
	struct pollfd fds[MAX_PORTS + 1];
	struct timespec at_once = {};
	bool moved = false;

	if (hold != UINT32_MAX && sigtimedwait(&release, NULL, &at_once) > 0)
		hold = UINT32_MAX;
	for (uint32_t i = 0; i < ports; i++) {
		if (flows[i].retry_at && now_ms() >= flows[i].retry_at)
			flows[i].retry_at = 0;
		moved |= send_some(i);
	}
	if (cut_asked) {
		cut_asked = false;
		cut();
	}

	for (uint32_t i = 0; i < ports; i++) {
		fds[i].fd = flows[i].fd;
		fds[i].events = (is_paused(i) ? 0 : POLLIN) | (flows[i].full ? POLLOUT : 0);
	}
	fds[ports].fd = peer_done && received == count ? -1 : control;
	fds[ports].events = POLLIN;
	CHECK_SYS(poll(fds, ports + 1, moved ? 0 : 50));

	for (uint32_t i = 0; i < ports; i++) {
		if (fds[i].revents & POLLOUT)
			flows[i].full = false;
		for (int k = 0; k < 4 * BATCH && (fds[i].revents & POLLIN) && receive_one(i); k++)
			moved = true;
	}
	if (fds[ports].revents)
		hear();
	if (awaited && received >= awaited) {
		awaited = 0;
		tell(REACHED, 0);
	}
	return moved;
}

static void open_flows(void)
{
	for (uint32_t i = 0; i < ports; i++) {
		uint8_t tos = i * tos_step;

		flows[i].fd = rds_bound(addr_with_port(local, BASE_PORT + i));
		sock_set_int(flows[i].fd, SOL_SOCKET, SO_SNDBUFFORCE, MAX_DATAGRAM);
		if (tos)
			CHECK_SYS(ioctl(flows[i].fd, SIOCRDSSETTOS, &tos));
		if (use_ring || use_zerocopy)
			flows[i].lender = lender_open(flows[i].fd, destination_of(i), use_ring);
	}
}

static bool dial(void)
{
	control = CHECK_SYS(socket(peer.sa.sa_family, SOCK_STREAM, 0));
	if (!connect(control, &peer.sa, peer.len))
		return true;
	CHECK_EQ(errno, ECONNREFUSED);
	close(control);
	sleep_ms(50);
	return false;
}

/* Returns once both sides are bound. */
static void meet(void)
{
	if (lead) {
		int fd = CHECK_SYS(socket(local.sa.sa_family, SOCK_STREAM, 0));

		sock_set_int(fd, SOL_SOCKET, SO_REUSEADDR, 1);
		CHECK_SYS(bind(fd, &local.sa, local.len));
		CHECK_SYS(listen(fd, 1));
		CHECK(sock_poll(fd, POLLIN, DEADLINE_MS));
		control = CHECK_SYS(accept(fd, NULL, NULL));
		close(fd);
	} else {
		WAIT_UNTIL(dial());
	}
	sock_set_int(control, IPPROTO_TCP, TCP_NODELAY, 1);
	sock_set_timeout(control, SO_RCVTIMEO, SILENCE_MS);
	tell(BOUND, 0);
	CHECK_EQ(hear(), BOUND);
	puts("bound");
}

static bool parse(int argc, char **argv)
{
	int option;

	while ((option = getopt(argc, argv, "n:p:s:t:c:Plw:mRZ2H:")) != -1) {
		switch (option) {
		case 'n':
			count = atoi(optarg);
			break;
		case 'p':
			ports = atoi(optarg);
			break;
		case 's':
			seed = atoi(optarg);
			break;
		case 't':
			tos_step = atoi(optarg);
			break;
		case 'c':
			cuts = atoi(optarg);
			break;
		case 'P':
			pause_reader = true;
			break;
		case 'l':
			lead = true;
			break;
		case 'w':
			cutters = optarg;
			break;
		case 'm':
			use_mmsg = true;
			break;
		case 'R':
			use_ring = true;
			break;
		case 'Z':
			use_zerocopy = true;
			break;
		case '2':
			second = true;
			break;
		case 'H':
			hold = atoi(optarg);
			break;
		default:
			return false;
		}
	}
	if (argc - optind != 2 || ports < 2 || ports > MAX_PORTS || count % ports || !*cutters)
		return false;
	local = addr_parse(argv[optind], BASE_PORT);
	peer = addr_parse(argv[optind + 1], BASE_PORT);
	per_flow = count / ports;
	step = cuts ? count / (cuts + 1) : 1000;
	return count && step >= 4 * BATCH;
}

static bool buffers_are_back(void)
{
	for (uint32_t i = 0; i < ports; i++) {
		if (flows[i].lender && !lender_idle(flows[i].lender))
			return false;
	}
	return true;
}

int main(int argc, char **argv)
{
	long long start, last;

	if (!parse(argc, argv)) {
		fputs(usage, stderr);
		return 2;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	sigemptyset(&release);
	sigaddset(&release, SIGUSR1);
	CHECK_SYS(sigprocmask(SIG_BLOCK, &release, NULL));
	open_flows();
	meet();

	/* Stay until the peer has everything: the in-tree module discards on close. */
	start = now_ms();
	last = start;
	while (received < count || !peer_done || !buffers_are_back()) {
		if (turn())
			last = now_ms();
		else if (now_ms() - last > SILENCE_MS)
			FAIL("stuck: sent %u and received %u of %u, %u cuts%s, %u ENOBUFS",
			     sent, received, count, cuts_made, cut_pending ? " (pending)" : "",
			     congested);
	}
	/* A repeat of the last datagrams would come now. */
	for (last = now_ms(); now_ms() - last < 200;)
		turn();
	if (lead)
		CHECK_EQ(cuts_made, cuts);

	printf("sent=%u received=%u bytes=%llu cuts=%u congested=%u ms=%lld\n",
	       sent, received, bytes, cuts_made, congested, last - start);
	return 0;
}
