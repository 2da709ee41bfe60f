// SPDX-License-Identifier: GPL-2.0-only
/*
 * churn LOCAL PEER READ-BYTES
 *
 * Verified traffic with a copy of itself, by sendmsg, the ring and RDMA, through any
 * fault. Either copy may be killed and started again, which begins a new life.
 *
 * While both live, each stream must be exactly consecutive. A new life may have missed
 * what came for the old one, but must get nothing again. SIGUSR1 ends the sending.
 * SIGUSR2 excuses one gap in each stream: a node has forgotten, and sends have failed.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "churn.h"
#include "lender.h"
#include "numbered.h"

#define MEMORY_FILE	"/tmp/churn.memory"
#define STATUS_FILE	"/tmp/churn.status"
#define SEND_LIMIT	32768

struct memory *memory;
struct addr local, peer;
size_t read_bytes;

/* The ring carries most, since it costs least. */
static const int bursts[STREAMS] = { [CLASSIC] = 8, [RING] = 63 };
static int fds[STREAMS];
static struct lender *lender;
static bool heard[STREAMS];
static volatile sig_atomic_t gaps_excused;
static int gaps[STREAMS];
static volatile sig_atomic_t stopping;

/* The sender's life, and then a numbered datagram. */
static uint64_t buf[1 + NUMBERED_WORDS(MAX_DATAGRAM)];

static size_t size_of(uint32_t number)
{
	uint64_t dice = numbered_mix(number);

	return NUMBERED_HEADER + dice % (dice >> 55 ? 100 : 16000);
}

static bool send_one(int stream)
{
	uint32_t number = memory->streams[stream].sent;
	size_t len = sizeof(*buf) + size_of(number);
	ssize_t sent;

	buf[0] = memory->life;
	numbered_fill(buf + 1, size_of(number), number, memory->life);
	if (stream == RING)
		sent = lender_send(lender, buf, len);
	else
		sent = send_to(fds[stream], buf, len, MSG_DONTWAIT,
			       addr_with_port(peer, STREAM_PORT));
	if (sent < 0 && errno != EAGAIN && errno != ENOBUFS && errno != EBUSY)
		FAIL("sending on stream %d: %m", stream);
	memory->streams[stream].sent += sent > 0;
	return sent > 0;
}

static void check_order(int stream, uint32_t life, uint32_t number)
{
	uint32_t last_life = memory->streams[stream].peer_life;
	uint32_t next = life == last_life ? memory->streams[stream].next : 0;

	gaps[stream] += number > next && heard[stream];
	if (life < last_life || number < next || gaps[stream] > gaps_excused)
		FAIL("stream %d: got %u of life %u, not %u of life %u", stream, number, life,
		     memory->streams[stream].next, last_life);
	heard[stream] = true;
	memory->streams[stream].next = 0;
	atomic_signal_fence(memory_order_seq_cst); /* a kill between these must raise no alarm */
	memory->streams[stream].peer_life = life;
	atomic_signal_fence(memory_order_seq_cst);
	memory->streams[stream].next = number + 1;
	memory->streams[stream].received++;
}

static bool receive_one(int stream)
{
	struct addr from;
	uint32_t number;
	ssize_t len;

	if (stream == RING)
		len = lender_receive(lender, buf, &from);
	else
		len = recv(fds[stream], buf, MAX_DATAGRAM, MSG_DONTWAIT);
	if (len < 0 && errno == EAGAIN)
		return false;
	CHECK(CHECK_SYS(len) >= (ssize_t)sizeof(*buf) + NUMBERED_HEADER);
	number = numbered_number(buf + 1);
	numbered_check(buf + 1, len - sizeof(*buf), size_of(number), number, buf[0]);
	check_order(stream, buf[0], number);
	return true;
}

static void report(int fd)
{
	char text[256];
	int len = sprintf(text, "stopping=%d transfers=%-10u ", stopping, memory->transfers);

	for (int i = 0; i < STREAMS; i++)
		len += sprintf(text + len, "sent%d=%-10u next%d=%-10u received%d=%-10u ",
			       i, memory->streams[i].sent, i, memory->streams[i].next,
			       i, memory->streams[i].received);
	CHECK_EQ(pwrite(fd, text, len, 0), len);
}

static void begin_life(void)
{
	int fd = CHECK_SYS(open(MEMORY_FILE, O_RDWR | O_CREAT, 0600));

	CHECK_SYS(ftruncate(fd, sizeof(*memory)));
	memory = mmap(NULL, sizeof(*memory), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	CHECK(memory != MAP_FAILED);
	memory->life++;
	for (int i = 0; i < STREAMS; i++) {
		struct addr name = addr_with_port(local, STREAM_PORT + i);

		/* A fault may have taken the adapter or the address for a moment. */
		fds[i] = rds_socket();
		WAIT_UNTIL(!bind(fds[i], &name.sa, name.len));
		sock_set_int(fds[i], SOL_SOCKET, SO_SNDBUF, SEND_LIMIT);
		memory->streams[i].sent = 0;
	}
	lender = lender_open(fds[RING], addr_with_port(peer, STREAM_PORT + RING), true);
	lender_allow_restarts(lender);
}

static void stop(int signo)
{
	stopping = true;
}

static void excuse_a_gap(int signo)
{
	gaps_excused++;
}

int main(int argc, char **argv)
{
	int status = CHECK_SYS(open(STATUS_FILE, O_WRONLY | O_CREAT, 0600));
	pthread_t thread;

	CHECK_EQ(argc, 4);
	read_bytes = atoi(argv[3]);
	local = addr_parse(argv[1], 0);
	peer = addr_parse(argv[2], RDMA_PORT);
	signal(SIGUSR1, stop);
	signal(SIGUSR2, excuse_a_gap);
	begin_life();
	CHECK_EQ(pthread_create(&thread, NULL, rdma_run, NULL), 0);

	for (;;) {
		struct pollfd waits[] = { { fds[CLASSIC], POLLIN, 0 }, { fds[RING], POLLIN, 0 } };
		bool moved = false;

		for (int stream = 0; stream < STREAMS; stream++) {
			for (int i = 0; i < bursts[stream] && !stopping && send_one(stream); i++)
				moved = true;
			for (int i = 0; i < 2 * bursts[stream] && receive_one(stream); i++)
				moved = true;
		}
		report(status);
		if (!moved)
			poll(waits, STREAMS, 20);
	}
}
