// SPDX-License-Identifier: GPL-2.0-only
/*
 * An LD_PRELOAD library that spoils one sendmsg() of a program with one sending thread, as a
 * faulty transport would. $TAMPER names the fault. It strikes the fifth send that it fits.
 */
#include <dlfcn.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include <linux/rds.h>

#define VICTIM	5

static ssize_t (*real_sendmsg)(int fd, const struct msghdr *msg, int flags);

static bool fault_is(const char *prefix)
{
	return !strncmp(getenv("TAMPER") ?: "", prefix, strlen(prefix));
}

/* What an RDMA fault strikes: the region that is mapped, or a transfer's last range. */
static struct rds_iovec *victim_range(const struct msghdr *msg)
{
	struct cmsghdr *cmsg = CMSG_FIRSTHDR(msg);
	struct rds_get_mr_args *map;
	struct rds_rdma_args *op;

	if (fault_is("region-") && cmsg && cmsg->cmsg_type == RDS_CMSG_RDMA_MAP) {
		map = (void *)CMSG_DATA(cmsg);
		return &map->vec;
	}
	if (fault_is("transfer-") && cmsg && cmsg->cmsg_type == RDS_CMSG_RDMA_ARGS) {
		op = (void *)CMSG_DATA(cmsg);
		return (struct rds_iovec *)(uintptr_t)op->local_vec_addr + op->nr_local - 1;
	}
	return NULL;
}

/* The bit stays flipped if the send is accepted, since RDMA reads it later. */
static ssize_t send_flipped(int fd, const struct msghdr *msg, int flags, char *byte)
{
	ssize_t sent;

	*byte ^= 1;
	sent = real_sendmsg(fd, msg, flags);
	if (sent < 0)
		*byte ^= 1;
	return sent;
}

static ssize_t send_spoiled(int fd, const struct msghdr *msg, int flags)
{
	struct rds_iovec *range = victim_range(msg);
	struct iovec *iov = msg->msg_iov;
	size_t len = iov->iov_len;

	if (fault_is("lose"))
		return len;
	if (fault_is("flip"))
		return send_flipped(fd, msg, flags, (char *)iov->iov_base + len - 1);
	if (fault_is("region-flip") || fault_is("transfer-flip"))
		return send_flipped(fd, msg, flags,
				    (char *)(uintptr_t)range->addr + range->bytes - 1);

	if (fault_is("repeat"))
		real_sendmsg(fd, msg, flags);
	else if (fault_is("shorten"))
		iov->iov_len--;
	else if (fault_is("transfer-shorten"))
		range->bytes--;
	else
		abort();
	return real_sendmsg(fd, msg, flags) < 0 ? -1 : (ssize_t)len;
}

ssize_t sendmsg(int fd, const struct msghdr *msg, int flags)
{
	static unsigned int accepted;
	ssize_t sent;

	if (!real_sendmsg)
		real_sendmsg = dlsym(RTLD_NEXT, "sendmsg");
	if ((fault_is("region-") || fault_is("transfer-")) && !victim_range(msg))
		return real_sendmsg(fd, msg, flags);

	sent = accepted + 1 == VICTIM ? send_spoiled(fd, msg, flags) : real_sendmsg(fd, msg, flags);
	accepted += sent >= 0;
	return sent;
}
