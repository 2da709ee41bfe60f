// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where each operation's bytes lie, and how they are checked. A datagram has its number at both
 * ends. The local slot of an RDMA operation has one more than that, and a region starts with 0.
 */
#include <stdio.h>
#include <string.h>

#include "inflight.h"

struct run run;

void say(const char *word)
{
	puts(word);
	fflush(stdout);
}

void stamp(char *buf, size_t len, uint64_t number)
{
	memcpy(buf, &number, sizeof(number));
	memcpy(buf + len - sizeof(number), &number, sizeof(number));
}

static uint64_t number_at(const char *buf)
{
	uint64_t number;

	memcpy(&number, buf, sizeof(number));
	return number;
}

void check_stamp(const char *buf, size_t len, uint64_t number)
{
	CHECK_EQ(number_at(buf), number);
	CHECK_EQ(number_at(buf + len - sizeof(number)), number);
}

char *data_slot(uint64_t number)
{
	return run.data + number * run.bytes % run.data_bytes;
}

char *note_out(uint64_t op)
{
	return run.notes + op % run.depth * 2 * REQUEST_BYTES;
}

char *note_in(uint64_t op)
{
	return note_out(op) + REQUEST_BYTES;
}

char *spare_notes(void)
{
	return run.notes + run.depth * 2 * REQUEST_BYTES;
}

bool uses_lent_region(void)
{
	return run.load != LOAD_REQUEST && run.load != LOAD_CYCLE;
}

bool is_write(uint64_t op)
{
	return run.load == LOAD_MIXED ? op % 2 : run.load != LOAD_READ;
}

size_t lent_offset(uint64_t op)
{
	return op * run.bytes % run.lent_bytes;
}

/* The length of each datagram that the server gets. */
size_t inbound_bytes(void)
{
	if (uses_lent_region())
		return NOTE_BYTES;
	return run.load == LOAD_CYCLE ? REQUEST_BYTES : run.bytes;
}

void stamp_local(uint64_t op)
{
	if (is_write(op) || op < run.depth)
		stamp(data_slot(op), run.bytes, op + 1);
}

/* On the server. A later WRITE may have landed there too. */
void check_lent_region(uint64_t op)
{
	const char *slot = run.data + lent_offset(op);

	if (is_write(op))
		CHECK(number_at(slot) > op && number_at(slot + run.bytes - sizeof(op)) > op);
}

/* On the client, once @op has finished. */
void check_result(uint64_t op)
{
	if (!uses_lent_region())
		check_stamp(note_in(op), NOTE_BYTES, op);
	if (run.load == LOAD_CYCLE)
		check_stamp(data_slot(op), run.bytes, op + 1);
}

/* Only at the end: the in-tree module can report a READ before its data is in place. */
void check_reads(void)
{
	for (uint64_t op = 0; op < run.depth; op++)
		if (!is_write(op))
			check_stamp(data_slot(op), run.bytes, 0);
}
