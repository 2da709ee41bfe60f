/* SPDX-License-Identifier: GPL-2.0-only */
/* An adapter that takes any request and does nothing, on which mistakes are safe to make. */
#ifndef _RDSX_STRICT_MOCK_H
#define _RDSX_STRICT_MOCK_H

#include "shadow.h"

#define RDSX_MOCK_DEPTH	4
#define RDSX_MOCK_SGES	2
#define RDSX_MOCK_PAGES	2

/**
 * struct rdsx_mock - see above
 * @ib: the objects of the RDMA core, which knows nothing of them
 * @pd: see @ib
 * @cq: see @ib
 * @qp: see @ib
 * @mr: see @ib
 * @device: the module's slice
 * @page: the first of RDSX_MOCK_PAGES
 * @sg: an entry for each
 * @cqe: for every request
 * @wc: the last completion that reached @cqe
 * @posts: how many requests have reached the adapter
 * @posted: the handle of the last
 * @seen: where its first entry pointed
 */
struct rdsx_mock {
	struct ib_device ib;
	struct ib_pd pd;
	struct ib_cq cq;
	struct ib_qp qp;
	struct ib_mr mr;
	struct rdsx_device device;
	struct page *page;
	struct scatterlist sg[RDSX_MOCK_PAGES];
	struct ib_cqe cqe;
	struct ib_wc wc;
	u32 posts;
	struct ib_cqe *posted;
	u8 *seen;
};

struct rdsx_mock *rdsx_mock_create(const char *profile, bool iwarp);
void rdsx_mock_destroy(struct rdsx_mock *mock);
void rdsx_mock_complete(struct rdsx_mock *mock, enum ib_wc_status status);

/* These go through device/verbs.h, and do right unless their arguments say otherwise. */
struct ib_sge rdsx_mock_map(struct rdsx_mock *mock, enum dma_data_direction dir);
void rdsx_mock_post(struct rdsx_mock *mock, enum ib_wr_opcode opcode, struct ib_sge sge, int flags);
void rdsx_mock_receive(struct rdsx_mock *mock, struct ib_sge sge);
void rdsx_mock_give_pages(struct rdsx_mock *mock, enum dma_data_direction dir);
void rdsx_mock_post_register(struct rdsx_mock *mock, int access);
struct ib_sge rdsx_mock_register(struct rdsx_mock *mock, int access);
void rdsx_mock_invalidate(struct rdsx_mock *mock, u32 key);

#endif
