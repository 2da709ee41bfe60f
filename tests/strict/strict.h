/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The strict adapter: a layer between device/verbs.h and rxe or siw, which
 * punishes what hardware punishes and they forgive. Only a test build has it.
 *
 * Each function stands for the rdsx_verbs_ function of the same name, and may be
 * called wherever that may. One that breaks a rule logs it, and fails if it can.
 */
#ifndef _RDSX_STRICT_H
#define _RDSX_STRICT_H

#include <rdma/rdma_cm.h>

#include "device/device.h"

struct dentry;

extern bool rdsx_strict_enabled;

/* A real adapter needs no imitation. */
static inline bool rdsx_strict_serves(struct ib_device *ib)
{
	return rdsx_strict_enabled &&
	       (ib->ops.driver_id == RDMA_DRIVER_RXE || ib->ops.driver_id == RDMA_DRIVER_SIW);
}

/* debugfs.c */
void rdsx_strict_add_files(struct dentry *parent);

/* object.c */
void rdsx_strict_close_device(struct rdsx_device *device);

/* profile.c */
void rdsx_strict_query_device(struct rdsx_device *device);
void rdsx_strict_read_request(struct rdsx_device *device, struct rdma_conn_param *param);

/* dma.c */
int rdsx_strict_map_page(struct rdsx_device *device, struct page *page, size_t size,
			 enum dma_data_direction dir, u64 *dma);
void rdsx_strict_unmap_page(struct rdsx_device *device, u64 dma, size_t size,
			    enum dma_data_direction dir);
void rdsx_strict_sync(struct rdsx_device *device, u64 dma, size_t size,
		      enum dma_data_direction dir, bool for_cpu);
int rdsx_strict_map_sg(struct rdsx_device *device, struct scatterlist *sg, int count,
		       enum dma_data_direction dir);
void rdsx_strict_unmap_sg(struct rdsx_device *device, struct scatterlist *sg, int count,
			  enum dma_data_direction dir);
void rdsx_strict_sync_part(struct rdsx_device *device, u64 dma, void *bytes, u32 len, bool for_cpu);
void rdsx_strict_sync_sg(struct rdsx_device *device, struct scatterlist *sg, int count,
			 enum dma_data_direction dir, bool for_cpu);

/* mr.c */
struct ib_mr *rdsx_strict_alloc_mr(struct rdsx_device *device, u32 pages);
int rdsx_strict_map_mr_sg(struct ib_mr *mr, struct scatterlist *sg, int count,
			  unsigned int *offset);
int rdsx_strict_dereg_mr(struct ib_mr *mr);

/* queue.c */
void rdsx_strict_track_cq(const struct rdsx_device *device, struct ib_cq *cq, u32 entries);
void rdsx_strict_interrupt(void);
void rdsx_strict_destroy_cq(struct ib_cq *cq);
int rdsx_strict_create_qp(struct rdsx_device *device, struct rdma_cm_id *id,
			  struct ib_qp_init_attr *attr);
struct ib_qp *rdsx_strict_create_bare_qp(struct rdsx_device *device, struct ib_qp_init_attr *attr);
int rdsx_strict_destroy_qp(struct ib_qp *qp);
void rdsx_strict_break_qp(struct ib_qp *qp);
int rdsx_strict_poll_cq(struct ib_cq *cq, int count, struct ib_wc *wcs);

/* connect.c */
int rdsx_strict_connect(struct rdma_cm_id *id, struct rdma_conn_param *param);
void rdsx_strict_disconnect(struct ib_qp *qp);
void rdsx_strict_await_attempt(struct ib_qp *qp);
void rdsx_strict_accept(struct ib_qp *qp, struct rdma_conn_param *param, bool credits);

/* post.c */
int rdsx_strict_post_send(struct ib_qp *qp, const struct ib_send_wr *wr);
int rdsx_strict_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr);

/* switches.c */
struct rdsx_chain;
struct rdsx_mr_queue;

void rdsx_test_add_files(struct dentry *dir);
bool rdsx_strict_hold_chain(struct rdsx_chain *chain);
void rdsx_strict_forget_held_chains(const struct rdsx_mr_queue *queue);

#endif
