// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QEMU plugin that gives each instruction of a one-CPU x86-64 guest to an owner.
 *
 * Running a function of the RDS module, the soft adapter or the scheduler changes the context,
 * and any other function inherits it. A call files the context under the address of the stack
 * slot that it writes, and a return takes it from the slot that it reads. So each task and each
 * interrupt gets its own context back, whatever ran in between.
 *
 * The host (owners.py) is on the socket "fd=N". It sends the number of symbols, and then
 * "ADDRESS KIND" for each, in order. Each further line asks for the counts.
 */
#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "qemu_plugin.h"

#define TABLE_BITS	20
#define TABLE_SIZE	(1U << TABLE_BITS)
#define SYMBOL_BITS	20

enum kind {
	KIND_HELPER	= 'h',	/* works for whoever called it */
	KIND_THUNK	= 't',	/* the same, on the way to another function */
	KIND_MODULE	= 'm',
	KIND_ADAPTER	= 'a',
	KIND_SCHEDULER	= 's',
	KIND_WAKE	= 'w',	/* the scheduler, waking a task */
	KIND_ROOT	= 'r',	/* works for nobody: user space, softirqs, a new task */
	KIND_ENTRY	= 'e',	/* the way into and out of an interrupt or a system call */
};

enum owner {
	OWNER_NONE,
	OWNER_MODULE,
	OWNER_ADAPTER,
	OWNER_SCHEDULER,
	OWNER_WAKE,		/* the scheduler, waking a task for the module */
};

union context {
	struct {
		uint64_t owner : 4;
		uint64_t caller : SYMBOL_BITS;		/* the module's innermost function */
		uint64_t helper : SYMBOL_BITS;		/* what that called, or 0 */
		uint64_t function : SYMBOL_BITS;	/* only in the key of a count */
	};
	uint64_t bits;
};

struct symbol {
	uint64_t address;
	char kind;
};

struct entry {
	uint64_t key;
	uint64_t value;
	bool used;
};

struct table {
	struct entry entries[TABLE_SIZE];
	unsigned int used;
};

/* Straight code. A call or a return can only be its last instruction. */
struct block {
	uint64_t address;
	uint32_t function;
	char kind;
	struct entry *count;	/* the last that it was charged to */
};

int qemu_plugin_version = 1;

static struct symbol *symbols;
static atomic_uint symbol_count;
static struct table slots, counts;

static union context context;
static struct block *running;	/* until its call or return has been seen */
static uint64_t uncharged;	/* instructions since the last block began */
static struct entry *charged;
static bool entry_called;	/* the entry code has called a handler */
static bool in_entry;
static uint64_t strays;		/* times that the module resumed in another context */

static struct entry *find(struct table *table, uint64_t key)
{
	unsigned int at = key * 0x9e3779b97f4a7c15 >> (64 - TABLE_BITS);

	while (table->entries[at].used && table->entries[at].key != key)
		at = (at + 1) % TABLE_SIZE;
	if (!table->entries[at].used) {
		if (++table->used == TABLE_SIZE)
			errx(1, "a table of the plugin is full");
		table->entries[at] = (struct entry){ .key = key, .used = true };
	}
	return &table->entries[at];
}

static void look_up(struct block *block)
{
	unsigned int low = 0, high = symbol_count;

	while (high - low > 1) {
		unsigned int middle = (low + high) / 2;

		if (symbols[middle].address <= block->address)
			low = middle;
		else
			high = middle;
	}
	block->function = low;
	block->kind = symbols[low].kind;
}

static void enter(const struct block *block)
{
	switch (block->kind) {
	case KIND_HELPER:
		if (context.owner == OWNER_MODULE && !context.helper)
			context.helper = block->function;
		break;
	case KIND_MODULE:
		if ((context.owner != OWNER_MODULE || context.helper) &&
		    block->address != symbols[block->function].address)
			strays++;
		context = (union context){ .owner = OWNER_MODULE, .caller = block->function };
		break;
	case KIND_ADAPTER:
		context = (union context){ .owner = OWNER_ADAPTER };
		break;
	case KIND_WAKE:
		if (context.owner == OWNER_MODULE || context.owner == OWNER_WAKE)
			context.owner = OWNER_WAKE;
		else
			context = (union context){ .owner = OWNER_SCHEDULER };
		break;
	case KIND_SCHEDULER:
		context = (union context){ .owner = OWNER_SCHEDULER };
		break;
	case KIND_ROOT:
		context.bits = 0;
		break;
	}
}

/* A fault can cut a block short, so its instructions are charged when the next begins. */
static void on_block(unsigned int cpu, void *data)
{
	struct block *block = data;
	union context key = {};

	if (charged)
		charged->value += uncharged;
	uncharged = 0;

	/* The entry code keeps the interrupted context, and its handler starts with none. */
	in_entry = block->kind == KIND_ENTRY || (block->kind == KIND_THUNK && entry_called);
	if (!in_entry) {
		if (entry_called)
			context.bits = 0;
		entry_called = false;
		enter(block);
		key = context;
	}
	key.function = block->function;
	if (!block->count || block->count->key != key.bits)
		block->count = find(&counts, key.bits);
	charged = block->count;
	running = block;
}

static void on_call(unsigned int cpu, uint32_t access, uint64_t slot, void *data)
{
	/* An indirect call may first load its target. */
	if (running != data || !qemu_plugin_mem_is_store(access))
		return;
	find(&slots, slot)->value = context.bits;
	entry_called = in_entry;
	running = NULL;
}

static void on_return(unsigned int cpu, uint32_t access, uint64_t slot, void *data)
{
	if (running != data)
		return;
	/* The entry code moves its own return addresses. */
	if (!in_entry)
		context.bits = find(&slots, slot)->value;
	entry_called = false;
	running = NULL;
}

static qemu_plugin_mem_cb stack_callback(const struct qemu_plugin_insn *insn)
{
	const uint8_t *byte = qemu_plugin_insn_data(insn);
	const uint8_t *last = byte + qemu_plugin_insn_size(insn) - 1;

	/* Skip the prefixes: segment, size, repeat and REX. */
	while (byte < last && (*byte == 0x2e || *byte == 0x3e || *byte == 0x67 || *byte == 0xf3 ||
			       (*byte & 0xf0) == 0x40))
		byte++;
	if (*byte == 0xe8 || (*byte == 0xff && byte < last && (byte[1] & 0x38) == 0x10))
		return on_call;
	return *byte == 0xc3 ? on_return : NULL;
}

static void on_translation(uint64_t id, struct qemu_plugin_tb *tb)
{
	struct block *block = calloc(1, sizeof(*block));
	size_t length = qemu_plugin_tb_n_insns(tb);
	struct qemu_plugin_insn *last = qemu_plugin_tb_get_insn(tb, length - 1);
	qemu_plugin_mem_cb on_stack = stack_callback(last);

	if (!block)
		err(1, "calloc");
	block->address = qemu_plugin_tb_vaddr(tb);
	look_up(block);
	qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, QEMU_PLUGIN_CB_NO_REGS, block);
	for (size_t i = 0; i < length; i++)
		qemu_plugin_register_vcpu_insn_exec_inline(qemu_plugin_tb_get_insn(tb, i),
							   QEMU_PLUGIN_INLINE_ADD_U64,
							   &uncharged, 1);
	if (on_stack && (int64_t)block->address < 0)
		qemu_plugin_register_vcpu_mem_cb(last, on_stack, QEMU_PLUGIN_CB_NO_REGS,
						 QEMU_PLUGIN_MEM_RW, block);
}

static void start(uint64_t id)
{
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
}

/* The guest boots at full speed. A reset has all its code translated again. */
static void await_symbols(uint64_t id, struct qemu_plugin_tb *tb)
{
	if (symbol_count)
		qemu_plugin_reset(id, start);
}

static void read_symbols(FILE *in)
{
	unsigned int count;

	if (fscanf(in, "%u", &count) != 1 || !count || count >> SYMBOL_BITS)
		errx(1, "the plugin got no number of symbols that it can use");
	symbols = calloc(count, sizeof(*symbols));
	if (!symbols)
		err(1, "calloc");
	for (unsigned int i = 0; i < count; i++)
		if (fscanf(in, "%" SCNx64 " %c", &symbols[i].address, &symbols[i].kind) != 2)
			errx(1, "the plugin cannot read symbol %u", i);
	fgetc(in);
	symbol_count = count;
}

/* The host stops the guest first. */
static void write_counts(FILE *out)
{
	for (struct entry *entry = counts.entries; entry < counts.entries + TABLE_SIZE; entry++) {
		union context key = { .bits = entry->key };

		if (entry->value)
			fprintf(out, "%d %d %d %d %" PRIu64 "\n", (int)key.owner, (int)key.caller,
				(int)key.helper, (int)key.function, entry->value);
	}
	fprintf(out, "%" PRIu64 "\n", strays);
	fflush(out);
}

static void *serve(void *data)
{
	FILE *in = fdopen((intptr_t)data, "r"), *out = fdopen(dup((intptr_t)data), "w");

	if (!in || !out)
		err(1, "the plugin's socket");
	read_symbols(in);
	while (fgetc(in) != EOF)
		write_counts(out);
	return NULL;
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	pthread_t thread;
	int fd;

	if (argc != 1 || sscanf(argv[0], "fd=%d", &fd) != 1)
		return -1;
	qemu_plugin_register_vcpu_tb_trans_cb(id, await_symbols);
	return pthread_create(&thread, NULL, serve, (void *)(intptr_t)fd);
}
