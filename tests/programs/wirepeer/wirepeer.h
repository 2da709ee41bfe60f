/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A peer that speaks Documentation/wire-protocol.md from user space. It shares
 * no code with the module. Every frame that it receives is checked against the
 * protocol, and a breach ends the program with status 1.
 */
#ifndef WIREPEER_H
#define WIREPEER_H

#include "../numbered.h"

#define ECHO_PORT	4000	/* "numbered_stream echo" on the node under test */
#define SINK_PORT	4001	/* "numbered_stream receive_later" */
#define UNBOUND_PORT	4002
#define OUR_PORT	5003

#define MAX_FRAME	32768	/* the most that a case may send */
#define MAP_BYTES	8192

/* Runs the protocol until @cond holds. */
#define PUMP_UNTIL(cond)						\
	do {								\
		long long end_ = now_ms() + DEADLINE_MS;		\
									\
		while (!(cond))						\
			pump_step(__FILE__, __LINE__, #cond, end_);	\
	} while (0)

static inline uint64_t get_be(const uint8_t *p, int bytes)
{
	uint64_t value = 0;

	while (bytes--)
		value = value << 8 | *p++;
	return value;
}

static inline void put_be(uint8_t *p, int bytes, uint64_t value)
{
	for (; bytes--; value >>= 8)
		p[bytes] = value;
}

static inline size_t least(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* link.c: rdma_cm and one queue pair */

struct private_data {
	uint8_t bytes[256];
	size_t len;
};

struct link_params {
	struct addr local, remote;
	unsigned int receives;
	size_t receive_size;
	bool solicited_only;	/* look at frames only after a solicited one */
	bool credits;		/* frames are sent only into posted receives */
};

void link_init(const struct link_params *params);
/* Returns whether it was accepted. @reply is the data of the accept or reject. */
bool link_connect(const struct private_data *request, struct private_data *reply);
/* The reason of the last reject. */
int link_reject_reason(void);
void link_listen(void);
void link_await_request(struct private_data *request);
bool link_has_request(void);
void link_accept(const struct private_data *reply);
void link_reject(int value);
/* Sets the QP aside without telling the node, which then believes it is up. */
void link_forget(void);
bool link_forgotten_is_up(void);
void link_close(void);
bool link_is_up(void);
bool link_is_iwarp(void);
bool link_can_send(void);
/* Whether every send has completed. */
bool link_is_idle(void);
void link_send(const void *frame, size_t len);
/* Waits a little for events, and hands each frame to @receive. */
void link_poll(void (*receive)(const uint8_t *frame, size_t len));

/* peer.c: what the two protocols share */

struct datagram {
	struct datagram *next;
	uint64_t seq;
	uint16_t sport, dport;
	uint8_t flags;
	uint32_t len, filled;
	uint8_t data[];
};

struct protocol {
	/* Resets the state of a QP, and greets the node if @greet. */
	void (*start)(bool initiator, bool greet);
	void (*receive)(const uint8_t *frame, size_t len);
	/* Sends the acks and credits that are due. */
	void (*answer)(void);
	/* Whether a frame of data can go without waiting. */
	bool (*can_send)(void);
	void (*send)(uint64_t seq, uint16_t dport, const void *data, size_t len, bool again);
	void (*send_map)(void);
};

struct peer {
	const struct protocol *protocol;
	struct addr local, remote;
	bool tuned;
	bool intree;		/* the node is in-tree: its acks may decrease */
	bool hold_acks;
	bool ack_all;		/* acknowledge without being asked */
	bool may_break;		/* the end of the QP is expected */
	uint64_t next_seq;	/* ours */
	uint64_t acked;		/* the node's highest ack */
	uint64_t seen;		/* the node's highest number */
	uint64_t ack_sent;	/* our highest ack */
	unsigned long frames;
	struct datagram *partial, *inbox;
	uint8_t our_map[MAP_BYTES], node_map[MAP_BYTES];
};

extern struct peer peer;

/* Offsets in private data, from the end of the addresses. */
enum { PD_MAJOR = 0, PD_MINOR = 1, PD_MASK = 2, PD_TOS = 4, PD_MARK = 20, PD_REST = 24 };

uint16_t inet_checksum(const uint8_t *bytes, size_t len);
void pump_step(const char *file, int line, const char *what, long long deadline);
void pump_for(long ms);

/* Takes PROTOCOL LOCAL REMOTE from the arguments of the case. */
void peer_init(void);
size_t pd_address_len(void);
uint8_t *pd_field(struct private_data *pd, int offset);
struct private_data pd_ours(void);
void pd_check(struct private_data *pd, int major, int minor, bool marked);
/* Repeats @request while the node is busy, and returns its accept. */
struct private_data peer_request(const struct private_data *request);
void peer_expect_reject(const struct private_data *request);
void peer_start(bool initiator, bool greet);
void peer_connect(void);
/* peer_init() and peer_connect(). */
void peer_begin(void);
void peer_accept(void);
/* Acknowledges everything and disconnects, leaving the node nothing to send. */
void peer_finish(void);

/* Starts peer.partial. */
void datagram_begin(uint64_t seq, uint16_t sport, uint16_t dport, uint32_t len, uint8_t flags);
/* Adds payload. Returns the datagram if that completes it. */
struct datagram *datagram_add(const uint8_t *data, size_t len);
void inbox_put(struct datagram *datagram);
/* Waits for the next datagram, which the caller frees. */
struct datagram *inbox_take(void);

/* The payload of numbered datagram @number, valid until the next call. */
const uint8_t *payload(uint32_t number, size_t len);
/* Sends a datagram whose payload is numbered like itself. Returns the number. */
uint64_t send_numbered(uint16_t dport, size_t len);
/* The next datagram must be the echo of @seq. Returns its flags. */
uint8_t expect_echo(uint64_t seq, size_t len);
void round_trip(size_t len);
void expect_cookie(uint32_t key, uint32_t offset);
/* Leaves the node with an echo that it has sent and we have not acknowledged. */
uint64_t leave_unacknowledged(size_t len);

/* legacy.c */

#define LEGACY_HEADER	48
#define LEGACY_FRAGMENT	4096

enum { LEGACY_MAP = 0x01, LEGACY_ACK_REQUIRED = 0x02, LEGACY_RESENT = 0x04 };

struct legacy_header {
	uint64_t seq;
	uint32_t len;
	uint16_t sport, dport;
	uint8_t flags;
	uint8_t extensions[16];
};

extern const struct protocol legacy_protocol;

/* The header of a new datagram to the echo port. */
struct legacy_header legacy_next(uint32_t len);
/* Builds a frame with the current ack, and returns its length. */
size_t legacy_build(uint8_t *frame, const struct legacy_header *header, const void *data,
		    size_t len);
void legacy_seal(uint8_t *frame);
void legacy_post(const uint8_t *frame, size_t len);
void legacy_fragment(const struct legacy_header *header, const void *data, size_t len);
void legacy_message(const struct legacy_header *header, const uint8_t *data);

/* tuned.c */

#define TUNED_HEADER	24
#define TUNED_HELLO_BODY 32
#define TUNED_RECORD	8
#define TUNED_MIN_FRAME	8192

enum { TUNED_HELLO = 1, TUNED_DATA, TUNED_ACK, TUNED_CONGESTION, TUNED_NO_SOCKET = 16 };
enum { FEATURE_NO_SOCKET = 0x400 };
enum { TUNED_ACK_NOW = 0x01, TUNED_CONTINUES = 0x02, TUNED_STARVED = 0x04 };
enum { RECORD_KEY = 0x01, RECORD_COOKIE = 0x02, RECORD_SILENT = 0x04 };

struct tuned {
	uint64_t incarnation, node_incarnation;
	uint32_t node_frame;		/* the largest frame that the node takes */
	uint32_t node_epoch;
	uint32_t features;		/* those that we offer */
	unsigned int no_socket;		/* our datagrams that were reported to have found none */
	int window;			/* data credits to keep the node topped up to */
	int data, control;		/* our credits */
	int node_data, node_control;	/* the node's, counting grants on their way */
	bool node_starved;
	bool withhold_control;		/* grant no control credits */
};

extern struct tuned tuned;
extern const struct protocol tuned_protocol;

/* Waits for a credit, spends it, and writes a header with the current ack and grants. */
void tuned_header(uint8_t *frame, int type, int flags, uint64_t seq);
void tuned_seal(uint8_t *frame);
void tuned_hello_body(uint8_t *body);
/* Writes a record from our port, and returns its end. */
uint8_t *tuned_record(uint8_t *at, uint16_t dport, int flags, uint32_t len);
/* Sends @frame, whose body ends at @end, under a new header. */
void tuned_post(uint8_t *frame, const uint8_t *end, int type, int flags, uint64_t seq);

#endif /* WIREPEER_H */
