// SPDX-License-Identifier: GPL-2.0-only
/*
 * A connection attempt from an address to itself, which tests what every attempt needs, but no
 * peer. It makes no QP, and so uses the kernel's interface: librdmacm would need a verbs provider.
 */
#include <errno.h>
#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cm_probe.h"
#include "wait.h"

/* Of enum rdma_cm_event_type, which the kernel's header lacks. */
enum { CM_EVENT_ADDR_RESOLVED = 0, CM_EVENT_ROUTE_RESOLVED = 2 };

/* Returns 0 or an errno. @out_len is the size of the response that @body points to. */
static int cm_command(int fd, u32 command, const void *body, size_t len, size_t out_len)
{
	struct rdma_ucm_cmd_hdr header = { command, len, out_len };
	char request[sizeof(header) + len];

	memcpy(mempcpy(request, &header, sizeof(header)), body, len);
	return write(fd, request, sizeof(request)) < 0 ? errno : 0;
}

static int cm_await(int fd, u64 timeout, struct rdma_ucm_event_resp *event)
{
	struct rdma_ucm_get_event get = { (uintptr_t)event };
	struct pollfd ready = { .fd = fd, .events = POLLIN };

	if (wait_until(&ready, 1, now_ns() + timeout) <= 0)
		return ETIMEDOUT;
	return cm_command(fd, RDMA_USER_CM_CMD_GET_EVENT, &get, sizeof(get), sizeof(*event)) ?:
	       (int)event->status == -ETIMEDOUT ? ETIMEDOUT : 0;
}

static int cm_run(int fd, const union addr *local, enum cm_step last, u64 timeout)
{
	u32 ms = MIN(timeout / NSEC_PER_MSEC, INT32_MAX);
	struct rdma_ucm_create_id_resp made = {};
	struct rdma_ucm_create_id create = {
		.uid = 1, /* an id without one gets no events */
		.response = (uintptr_t)&made,
		.ps = RDMA_PS_TCP,
	};
	struct rdma_ucm_resolve_ip address = { .timeout_ms = ms };
	struct rdma_ucm_resolve_route route = { .timeout_ms = ms };
	struct rdma_ucm_connect request = { .conn_param.valid = 1 };
	struct rdma_ucm_event_resp event = {};
	int err;

	err = cm_command(fd, RDMA_USER_CM_CMD_CREATE_ID, &create, sizeof(create), sizeof(made));
	if (err)
		return err;
	address.id = made.id;
	route.id = made.id;
	request.id = made.id;
	/* Nothing can listen on port 0. */
	memcpy(&address.src_addr, local, addr_len(local));
	address.src_addr.sin6_port = 0;
	address.dst_addr = address.src_addr;
	if (cm_command(fd, RDMA_USER_CM_CMD_RESOLVE_IP, &address, sizeof(address), 0) ||
	    cm_await(fd, timeout, &event) || event.event != CM_EVENT_ADDR_RESOLVED)
		return EADDRNOTAVAIL;

	err = cm_command(fd, RDMA_USER_CM_CMD_RESOLVE_ROUTE, &route, sizeof(route), 0) ?:
	      cm_await(fd, timeout, &event);
	if (last == CM_ROUTE)
		return err;
	if (err || event.event != CM_EVENT_ROUTE_RESOLVED)
		return ENETUNREACH;

	err = cm_command(fd, RDMA_USER_CM_CMD_CONNECT, &request, sizeof(request), 0);
	return err ?: cm_await(fd, timeout, &event);
}

int cm_probe(const union addr *local, enum cm_step last, u64 timeout)
{
	int err, fd = open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK);

	if (fd < 0)
		return errno;
	err = cm_run(fd, local, last, timeout);
	close(fd);
	return err;
}
