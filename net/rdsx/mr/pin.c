// SPDX-License-Identifier: GPL-2.0-only
#include <linux/hash.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "mr/pin.h"
#include "rdsx.h"

/* The longest scatterlist entry that every DMA mapping layer accepts. */
#define RDSX_SEGMENT_MAX	SZ_64K

#define RDSX_REAPER_BITS	6

/*
 * Pins are released in softirqs, but unpinning may sleep. So they wait in a list for the thread
 * that made them to pin again, or else for the delayed work: steady traffic wakes no worker.
 * Threads are hashed to the lists. @reaping is held for reading while one is being unpinned.
 */
static struct rdsx_reaper {
	struct llist_head released;
	struct rw_semaphore reaping;
	struct delayed_work work;
} ____cacheline_aligned_in_smp rdsx_reapers[BIT(RDSX_REAPER_BITS)];

static u8 rdsx_current_reaper(void)
{
	return hash_32(current->pid, RDSX_REAPER_BITS);
}

/*
 * Charges @pages to the current process's RLIMIT_MEMLOCK, as the RDMA core does. Process context.
 * Returns 0, -ENOMEM over the limit, or -EFAULT if the task has no mm.
 */
int rdsx_memlock_charge(u32 pages)
{
	u64 limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;

	if (!current->mm)
		return -EFAULT;
	if (atomic64_add_return(pages, &current->mm->pinned_vm) <= limit || capable(CAP_IPC_LOCK))
		return 0;
	rdsx_memlock_uncharge(current->mm, pages);
	rdsx_count(memlock_limit_reached);
	return -ENOMEM;
}

/* Undoes rdsx_memlock_charge() for @mm, which the caller keeps alive. Any context. */
void rdsx_memlock_uncharge(struct mm_struct *mm, u32 pages)
{
	atomic64_sub(pages, &mm->pinned_vm);
}

/*
 * Unmaps, unpins and uncharges the pages, and frees @pin. Writable pages are dirtied if they were
 * @used. The pages of an unfenced pin are leaked on purpose. Shared pages stay until the last pin
 * that has them goes. May sleep.
 */
void rdsx_pin_destroy(struct rdsx_pin *pin, bool used)
{
	struct rdsx_pin *parent = pin->parent;

	rdsx_dma_remove(&pin->dma);
	if (parent) {
		if (unlikely(pin->unfenced))
			WRITE_ONCE(parent->unfenced, true);
		rdsx_pin_notify(pin);
		kvfree(pin);
		pin = parent;
		used = true;
	}
	if (!refcount_dec_and_test(&pin->users))
		return;
	if (likely(!pin->unfenced)) {
		unpin_user_pages_dirty_lock(pin->pages, pin->nr_pages, used && pin->writable);
		rdsx_count_add(pages_unpinned, pin->nr_pages);
		if (pin->charged)
			rdsx_memlock_uncharge(pin->mm, pin->nr_pages);
	}
	rdsx_pin_notify(pin);
	mmdrop(pin->mm);
	kvfree(pin);
}

static void rdsx_reap(struct rdsx_reaper *reaper)
{
	struct rdsx_pin *pin, *next;

	if (llist_empty(&reaper->released))
		return;

	down_read(&reaper->reaping);
	llist_for_each_entry_safe(pin, next, llist_del_all(&reaper->released), node)
		rdsx_pin_destroy(pin, true);
	up_read(&reaper->reaping);
}

/* Destroys the current thread's released pins, unless another task is doing so. May sleep. */
void rdsx_pins_reap(void)
{
	rdsx_reap(&rdsx_reapers[rdsx_current_reaper()]);
}

static void rdsx_reap_work(struct work_struct *work)
{
	rdsx_reap(container_of(to_delayed_work(work), struct rdsx_reaper, work));
}

/*
 * Takes over @pin, and has it destroyed soon in process context. No adapter may still be able to
 * reach its pages. Any context.
 */
void rdsx_pin_release(struct rdsx_pin *pin)
{
	struct rdsx_reaper *reaper = &rdsx_reapers[pin->reaper];

	if (llist_add(&pin->node, &reaper->released))
		queue_delayed_work(rdsx_wq, &reaper->work, DIV_ROUND_UP(HZ, 100));
}

/* Sleeps until every pin that was released before the call has been destroyed. */
void rdsx_pins_flush(void)
{
	struct rdsx_reaper *reaper;

	for (reaper = rdsx_reapers; reaper < rdsx_reapers + ARRAY_SIZE(rdsx_reapers); reaper++) {
		flush_delayed_work(&reaper->work);
		rdsx_reap(reaper);
		down_write(&reaper->reaping);
		up_write(&reaper->reaping);
	}
}

/* For loading. Call rdsx_pins_flush() before unloading. */
void __init rdsx_pins_init(void)
{
	struct rdsx_reaper *reaper;

	for (reaper = rdsx_reapers; reaper < rdsx_reapers + ARRAY_SIZE(rdsx_reapers); reaper++) {
		init_rwsem(&reaper->reaping);
		INIT_DELAYED_WORK(&reaper->work, rdsx_reap_work);
	}
}

static void rdsx_pin_add_page(struct rdsx_pin *pin, struct page **slot, u32 offset, u32 len)
{
	struct scatterlist *last = pin->nr_sg ? &pin->sg[pin->nr_sg - 1] : NULL;
	struct page *page = *slot;

	if (last && !offset && PAGE_ALIGNED(last->offset + last->length) && page == slot[-1] + 1 &&
	    page_to_pfn(page) == page_to_pfn(slot[-1]) + 1 &&
	    last->length + len <= RDSX_SEGMENT_MAX)
		last->length += len;
	else
		sg_set_page(&pin->sg[pin->nr_sg++], page, len, offset);
}

/* Adds @range, whose pages start at @slot, to the scatterlist. */
static void rdsx_pin_add_range(struct rdsx_pin *pin, struct page **slot,
			       const struct rds_iovec *range)
{
	u32 offset = offset_in_page(range->addr), left = range->bytes;

	for (; left; offset = 0) {
		u32 len = min_t(u32, left, PAGE_SIZE - offset);

		rdsx_pin_add_page(pin, slot++, offset, len);
		left -= len;
	}
	pin->len += range->bytes;
	pin->start = min_t(unsigned long, pin->start, range->addr);
	pin->end = max_t(unsigned long, pin->end, range->addr + range->bytes);
}

static int rdsx_pin_range(struct rdsx_pin *pin, const struct rds_iovec *range)
{
	unsigned int flags = FOLL_LONGTERM | (pin->writable ? FOLL_WRITE : 0);
	struct page **slot = pin->pages + pin->nr_pages;
	int wanted = rdsx_range_pages(range), pinned;

	pinned = pin_user_pages_fast(range->addr & PAGE_MASK, wanted, flags, slot);
	if (pinned < 0)
		return pinned == -ENOMEM || pinned == -EINTR || pinned == -EOPNOTSUPP ? pinned :
											-EFAULT;
	pin->nr_pages += pinned;
	rdsx_count_add(pages_pinned, pinned);
	if (pinned < wanted)
		return -EFAULT;
	rdsx_pin_add_range(pin, slot, range);
	return 0;
}

/**
 * rdsx_pin_create - pin all of the current process's @ranges, or none
 * @ranges: none empty or wrapping, and at most a GiB in all
 * @count: entries of @ranges
 * @writable: the adapter will write
 *
 * Before the pin outlives the system call it must pass rdsx_pin_charge().
 *
 * Context: process; sleeps.
 * Return: the pin, which the caller ends with rdsx_pin_destroy() or rdsx_pin_release(); or
 * -EFAULT, -ENOMEM, -EINTR or -EOPNOTSUPP (DAX) as a pointer.
 */
struct rdsx_pin *rdsx_pin_create(const struct rds_iovec *ranges, u32 count, bool writable)
{
	struct rdsx_pin *pin;
	u32 pages = 0, i;

	if (!current->mm)
		return ERR_PTR(-EFAULT);
	rdsx_pins_reap();

	for (i = 0; i < count; i++)
		pages += rdsx_range_pages(&ranges[i]);
	pin = kvmalloc(struct_size(pin, sg, pages) + pages * sizeof(*pin->pages),
		       GFP_KERNEL_ACCOUNT);
	if (!pin)
		return ERR_PTR(-ENOMEM);

	*pin = (struct rdsx_pin){
		.mm = current->mm,
		.users = REFCOUNT_INIT(1),
		.writable = writable,
		.reaper = rdsx_current_reaper(),
		.start = ULONG_MAX,
	};
	pin->pages = (struct page **)&pin->sg[pages];
	sg_init_table(pin->sg, pages);
	mmgrab(pin->mm);

	for (i = 0; i < count; i++) {
		int err = rdsx_pin_range(pin, &ranges[i]);

		if (err) {
			rdsx_pin_destroy(pin, false);
			return ERR_PTR(err);
		}
	}
	sg_mark_end(&pin->sg[pin->nr_sg - 1]);
	return pin;
}

/*
 * rdsx_pin_create() for a @range within @parent, which has one range and is charged. Nothing is
 * pinned or charged again, and any process may call it. Sleeps. Fails only with -ENOMEM.
 */
struct rdsx_pin *rdsx_pin_share(struct rdsx_pin *parent, const struct rds_iovec *range)
{
	u32 pages = rdsx_range_pages(range);
	struct rdsx_pin *pin;

	rdsx_pins_reap();
	pin = kvmalloc(struct_size(pin, sg, pages), GFP_KERNEL_ACCOUNT);
	if (!pin)
		return ERR_PTR(-ENOMEM);

	*pin = (struct rdsx_pin){
		.mm = parent->mm,
		.parent = parent,
		.writable = parent->writable,
		.charged = true,
		.reaper = rdsx_current_reaper(),
		.start = ULONG_MAX,
		.nr_pages = pages,
		.pages = parent->pages + (PFN_DOWN(range->addr) - PFN_DOWN(parent->start)),
	};
	refcount_inc(&parent->users);
	sg_init_table(pin->sg, pages);
	rdsx_pin_add_range(pin, pin->pages, range);
	sg_mark_end(&pin->sg[pin->nr_sg - 1]);
	return pin;
}

/*
 * Charges @pin to RLIMIT_MEMLOCK until it is destroyed. Call it in the process that created the
 * pin. Returns as rdsx_memlock_charge() does.
 */
int rdsx_pin_charge(struct rdsx_pin *pin)
{
	int err = pin->parent ? 0 : rdsx_memlock_charge(pin->nr_pages);

	pin->charged = !err;
	return err;
}

/* Whether two single-range pins cover the same bytes of the same process. Any context. */
bool rdsx_pin_same(const struct rdsx_pin *a, const struct rdsx_pin *b)
{
	return a->mm == b->mm && a->parent == b->parent && a->len == b->len &&
	       a->sg[0].offset == b->sg[0].offset &&
	       !memcmp(a->pages, b->pages, a->nr_pages * sizeof(*a->pages));
}
