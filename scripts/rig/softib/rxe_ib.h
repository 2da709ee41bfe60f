/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * softib: rxe's transport on an InfiniBand link layer. For tests only.
 *
 *	rdma link add NAME type softib netdev eth0
 *
 * makes a one-port HCA whose cable is eth0. A packet is a real InfiniBand
 * packet (LRH, maybe a GRH, BTH, ...) in a broadcast Ethernet frame, so the
 * cable needs no IP address. Devices of type rxe are not affected.
 *
 * A frame with an LRH of zeros stands for link training. The byte behind it
 * tells the switch whether the link has come up or is going down.
 */

#ifndef RXE_IB_H
#define RXE_IB_H

#include <linux/netdevice.h>

#define RXE_IB_ETHERTYPE	ETH_P_802_EX1	/* "local experimental" */
#define RXE_IB_PKEYS		64
#define RXE_IB_GUIDS		8
#define RXE_IB_SLS		16
#define RXE_IB_VL_ARB		8		/* entries of each priority */
#define RXE_IB_VL15		15

struct rxe_av;
struct rxe_dev;
struct rxe_qp;

/* Local route header, IBA 7.7. */
struct rxe_lrh {
	u8	vl_lver;
	u8	sl_lnh;
	__be16	dlid;
	__be16	words;
	__be16	slid;
};

enum rxe_ib_counter {
	RXE_IB_TX_PATH_QUERY,		/* each PathRecord request, repeats too */
	RXE_IB_TX_PATH_QUERY_CM,	/* those with a service ID: rdma_cm's, not IPoIB's */
	RXE_IB_TX_CM_REQ,
	RXE_IB_DROP_PORT_STATE,
	RXE_IB_DROP_DLID,
	RXE_IB_DROP_SLID,
	RXE_IB_DROP_PKEY,
	RXE_IB_DROP_VL15,		/* the SL2VL table forbids the service level */
	RXE_IB_TX_RC_SL0,		/* RC packets, a counter for each service level */
	RXE_IB_COUNTERS = RXE_IB_TX_RC_SL0 + RXE_IB_SLS
};

/*
 * What the subnet manager sets and struct ib_port_attr has no room for. Both
 * are written under port_lock. The packet path reads single fields without it.
 */
struct rxe_ib_port {
	struct net_device	*cable;		/* NULL on a RoCE device */
	struct packet_type	receiver;
	struct list_head	node;

	bool			disabled;
	__be64			mkey;		/* kept, and not enforced */
	u8			operational_vls;
	u8			vl_high_limit;
	u16			pkeys[RXE_IB_PKEYS];
	__be64			guids[RXE_IB_GUIDS];
	u8			sl2vl[RXE_IB_SLS / 2];
	struct ib_vl_weight_elem vl_arb[2][RXE_IB_VL_ARB];

	/* For tests, in debugfs. */
	struct dentry		*debugfs;
	atomic_t		counters[RXE_IB_COUNTERS];
	u16			cut_pkey;	/* see rxe_ib_is_cut() */
	u32			path_delay_ms;
	struct sk_buff_head	delayed;
	struct delayed_work	delay_work;
};

static inline bool rxe_skb_is_ib(const struct sk_buff *skb)
{
	return skb->protocol == htons(RXE_IB_ETHERTYPE);
}

static inline struct rxe_lrh *rxe_ib_lrh(const struct sk_buff *skb)
{
	return (struct rxe_lrh *)skb_network_header(skb);
}

/* NULL if the packet has none. */
static inline struct ib_grh *rxe_ib_grh(const struct sk_buff *skb)
{
	struct rxe_lrh *lrh = rxe_ib_lrh(skb);

	return (lrh->sl_lnh & 3) == IB_LNH_IBA_GLOBAL ? (struct ib_grh *)(lrh + 1) : NULL;
}

/* rxe_ib.c */
void rxe_ib_register(void);
void rxe_ib_unregister(void);
void rxe_ib_init(struct rxe_dev *rxe);
void rxe_ib_cleanup(struct rxe_dev *rxe);
void rxe_ib_init_av(struct rdma_ah_attr *attr, struct rxe_av *av);
void rxe_ib_av_to_attr(struct rxe_av *av, struct rdma_ah_attr *attr);
struct sk_buff *rxe_ib_alloc_skb(struct rxe_dev *rxe, u32 paylen);
void rxe_ib_prepare(struct rxe_av *av, struct rxe_pkt_info *pkt, struct sk_buff *skb);
void rxe_ib_signal_link(struct rxe_dev *rxe, bool up);
void rxe_ib_send(struct rxe_pkt_info *pkt, struct sk_buff *skb);
int rxe_ib_check_slid(struct rxe_pkt_info *pkt, struct rxe_qp *qp);
bool rxe_ib_pkey_ok(struct rxe_pkt_info *pkt, struct rxe_qp *qp);
void rxe_ib_fill_wc(struct rxe_pkt_info *pkt, struct ib_wc *wc);
void rxe_ib_fill_user_wc(struct rxe_pkt_info *pkt, struct ib_uverbs_wc *uwc);

/* rxe_sma.c */
void rxe_sma_init(struct rxe_dev *rxe);
void rxe_sma_follow_cable(struct rxe_dev *rxe);
int rxe_sma_process_mad(struct ib_device *ibdev, int flags, u32 port_num,
			const struct ib_wc *wc, const struct ib_grh *grh,
			const struct ib_mad *in, struct ib_mad *out,
			size_t *out_size, u16 *out_pkey_index);

#endif /* RXE_IB_H */
