/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef INFLIGHT_H
#define INFLIGHT_H

#include "testlib.h"

#define NOTE_BYTES	64	/* a greeting, a reply, or what follows an RDMA operation */
#define REQUEST_BYTES	1024	/* brings the key of a region */

/* What one operation is. */
enum load {
	LOAD_REQUEST,		/* @burst datagrams, and a reply to the last */
	LOAD_WRITE,		/* to a region that the server lends for the whole run */
	LOAD_READ,
	LOAD_MIXED,		/* a WRITE or a READ, in turn */
	LOAD_CYCLE,		/* map for one use, request, WRITE, reply */
};

struct run {
	enum load load;
	struct addr local;
	struct addr peer;
	size_t bytes;		/* of a datagram, or of an RDMA operation */
	unsigned int depth;	/* operations that the client offers at once */
	unsigned int burst;
	char *data;		/* a slot of @bytes for each of @depth times @burst */
	size_t data_bytes;
	size_t lent_bytes;	/* the start of the server's @data */
	char *notes;		/* two of REQUEST_BYTES for each operation, and two spare */
	size_t notes_bytes;
};

extern struct run run;

/* One way to carry the loads. Operations are numbered from 0. */
struct carrier {
	const char *name;
	void (*serve)(void);
	void (*connect)(void);
	void (*start)(uint64_t op);
	/* Returns whether an operation has finished, and stores which. */
	bool (*finish)(uint64_t *op, bool wait);
};

extern const struct carrier classic_carrier, ring_carrier, verbs_carrier;

/* load.c */
void say(const char *word);
void stamp(char *buf, size_t len, uint64_t number);
void check_stamp(const char *buf, size_t len, uint64_t number);
char *data_slot(uint64_t number);
char *note_out(uint64_t op);
char *note_in(uint64_t op);
char *spare_notes(void);
bool uses_lent_region(void);
bool is_write(uint64_t op);
size_t lent_offset(uint64_t op);
size_t inbound_bytes(void);
void stamp_local(uint64_t op);
void check_lent_region(uint64_t op);
void check_result(uint64_t op);
void check_reads(void);

/* classic.c. Both return a socket that has exchanged greetings. */
int greet_client(void);
int greet_server(uint64_t *lent_cookie);

#endif
