/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A socket that sends from memory which it lends to the kernel: by the shared ring, or
 * with MSG_ZEROCOPY. Each buffer is overwritten the moment that it comes back.
 */
#ifndef LENDER_H
#define LENDER_H

#include "testlib.h"

struct lender;

struct lender *lender_open(int fd, struct addr to, bool ring);
/* A send through the ring may fail because the peer has restarted. */
void lender_allow_restarts(struct lender *lender);
/* Sends a copy of @data. Fails as a non-blocking sendmsg() does, and with EBUSY for no buffer. */
ssize_t lender_send(struct lender *lender, const void *data, size_t len);
/* Starts what lender_send() has queued. */
void lender_flush(struct lender *lender);
/* Takes buffers back until a datagram comes, or fails with EAGAIN. @buf holds MAX_DATAGRAM. */
ssize_t lender_receive(struct lender *lender, void *buf, struct addr *from);
/* Whether every buffer is back. */
bool lender_idle(const struct lender *lender);

#endif /* LENDER_H */
