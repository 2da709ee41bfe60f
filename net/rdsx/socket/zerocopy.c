// SPDX-License-Identifier: GPL-2.0-only
/*
 * MSG_ZEROCOPY. The longest segment of the payload is sent from where it lies, and
 * the cookie comes back when the message is over. If that would not pay or cannot
 * be done, the payload is copied and the cookie comes back at once.
 */
#include "socket/cmsg.h"
#include "socket/memlock.h"
#include "socket/notifier.h"

/* Returns the longest segment, and in @at its place in the payload. */
static struct rds_iovec rdsx_longest_segment(const struct iov_iter *payload, u32 *at)
{
	struct rds_iovec longest = {};
	struct iov_iter rest = *payload;

	while (iov_iter_count(&rest) > longest.bytes) {
		size_t len = iov_iter_single_seg_count(&rest);

		if (len > longest.bytes) {
			longest = (struct rds_iovec){ (unsigned long)iter_iov_addr(&rest), len };
			*at = iov_iter_count(payload) - iov_iter_count(&rest);
		}
		iov_iter_advance(&rest, len);
	}
	return longest;
}

/* The range of @payload to pin, aligned as rdsx_tx_msg_around_umem() needs; empty if none. */
static struct rds_iovec rdsx_zerocopy_range(const struct iov_iter *payload, u32 *at)
{
	struct rds_iovec segment = rdsx_longest_segment(payload, at);
	u64 start = segment.addr, end = start + segment.bytes;

	if (*at + segment.bytes < iov_iter_count(payload))
		end = round_down(end, PAGE_SIZE);
	if (*at)
		start = round_up(start, PAGE_SIZE);
	if (end <= start + RDSX_COPY_MAX)
		return (struct rds_iovec){};
	*at += start - segment.addr;
	return (struct rds_iovec){ start, end - start };
}

/*
 * Makes the notifier of a MSG_ZEROCOPY send on rs->conn, and pins the payload if that pays.
 * Follows rdsx_cmsgs_prepare(); @cmsgs owns both. Under the socket's mutex; sleeps.
 */
int rdsx_zerocopy_prepare(struct rdsx_sock *rs, struct rdsx_cmsgs *cmsgs,
			  const struct iov_iter *payload)
{
	struct rdsx_umem *umem;
	struct rds_iovec range;

	cmsgs->cookie = rdsx_notifier_create(rs, *cmsgs->zerocopy, true);
	if (!cmsgs->cookie)
		return -ENOMEM;
	cmsgs->cookie->kind = RDSX_NOTIFIER_COOKIE;

	if (rs->conn->loopback || !user_backed_iter(payload))
		return 0;
	range = rdsx_zerocopy_range(payload, &cmsgs->umem_offset);
	if (!range.bytes)
		return 0;
	/* If the memory is bad, the copy will say so. */
	umem = rdsx_umem_create(&range, false);
	if (IS_ERR(umem))
		return 0;
	if (rdsx_cmsgs_need_req(rs, cmsgs)) {
		rdsx_umem_destroy(umem);
		return -ENOMEM;
	}
	cmsgs->req->umem = umem;
	rdsx_memlock_pin_begun(rs, cmsgs->cookie);
	swap(cmsgs->req->returned, cmsgs->cookie);
	return 0;
}
