// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* softib's link layer, and the verbs in which it differs from RoCE. See rxe_ib.h. */

#include <linux/debugfs.h>
#include <linux/etherdevice.h>
#include <rdma/ib_sa.h>
#include <rdma/rdma_netlink.h>

#include "rxe.h"

#define RXE_NETWORK_TYPE_IB	3
#define RXE_IB_PERMISSIVE_LID	0xffff
#define RXE_IB_CM_REQ_ATTR	0x0010

/* struct rxe_av is user ABI and cannot grow, so this takes the place of its dmac. */
struct rxe_ib_av {
	u16	dlid;
	u8	sl;
	u8	path_bits;
	bool	global;
} __packed;

static struct rxe_ib_av *rxe_ib_av(struct rxe_av *av)
{
	BUILD_BUG_ON(sizeof(struct rxe_ib_av) > sizeof(av->dmac));
	return (struct rxe_ib_av *)av->dmac;
}

static void rxe_ib_count(struct rxe_dev *rxe, enum rxe_ib_counter counter)
{
	atomic_inc(&rxe->port.ib.counters[counter]);
}

static u16 rxe_ib_lmc_mask(const struct rxe_port *port)
{
	return BIT(port->attr.lmc) - 1;
}

static bool rxe_ib_own_lid(const struct rxe_port *port, u16 lid)
{
	return lid && (lid & ~rxe_ib_lmc_mask(port)) == port->attr.lid;
}

static bool rxe_ib_multicast_lid(u16 lid)
{
	return lid >= be16_to_cpu(IB_MULTICAST_LID_BASE) && lid != RXE_IB_PERMISSIVE_LID;
}

/* Address vectors */

void rxe_ib_init_av(struct rdma_ah_attr *attr, struct rxe_av *av)
{
	struct rxe_ib_av *ib = rxe_ib_av(av);

	av->network_type = RXE_NETWORK_TYPE_IB;
	ib->dlid = rdma_ah_get_dlid(attr);
	ib->sl = rdma_ah_get_sl(attr) % RXE_IB_SLS;
	ib->path_bits = rdma_ah_get_path_bits(attr);
	ib->global = rdma_ah_get_ah_flags(attr) & IB_AH_GRH;
}

/* Corrects what rxe_av_to_attr() wrote, if @av is InfiniBand's. */
void rxe_ib_av_to_attr(struct rxe_av *av, struct rdma_ah_attr *attr)
{
	struct rxe_ib_av *ib = rxe_ib_av(av);

	if (av->network_type != RXE_NETWORK_TYPE_IB)
		return;
	attr->type = RDMA_AH_ATTR_TYPE_IB;
	rdma_ah_set_dlid(attr, ib->dlid);
	rdma_ah_set_sl(attr, ib->sl);
	rdma_ah_set_path_bits(attr, ib->path_bits);
	rdma_ah_set_ah_flags(attr, ib->global ? IB_AH_GRH : 0);
}

/* Receiving */

/* The general-services MAD that @pkt carries, or NULL. */
static const struct ib_sa_mad *rxe_ib_gmp(struct rxe_pkt_info *pkt)
{
	if (bth_opcode(pkt) != IB_OPCODE_UD_SEND_ONLY || bth_qpn(pkt) != 1 ||
	    pkt->paylen < RXE_BTH_BYTES + RXE_DETH_BYTES + IB_MGMT_MAD_SIZE)
		return NULL;
	return (void *)pkt->hdr + RXE_BTH_BYTES + RXE_DETH_BYTES;
}

static bool rxe_ib_is_path_mad(const struct ib_sa_mad *mad, bool response)
{
	return mad && mad->mad_hdr.mgmt_class == IB_MGMT_CLASS_SUBN_ADM &&
	       mad->mad_hdr.attr_id == cpu_to_be16(IB_SA_ATTR_PATH_REC) &&
	       !!(mad->mad_hdr.method & IB_MGMT_METHOD_RESP) == response;
}

static void rxe_ib_deliver(struct rxe_dev *rxe, struct sk_buff *skb)
{
	/* The transport drops this reference with the skb. */
	if (ib_device_try_get(&rxe->ib_dev))
		rxe_rcv(skb);
	else
		kfree_skb(skb);
}

/* Hands over the path records that path_delay_ms held back, each at its time. */
static void rxe_ib_delay_work(struct work_struct *work)
{
	struct rxe_dev *rxe = container_of(work, struct rxe_dev, port.ib.delay_work.work);
	struct rxe_ib_port *ib = &rxe->port.ib;
	struct sk_buff *skb;

	while ((skb = skb_dequeue(&ib->delayed))) {
		s64 left = ktime_ms_delta(skb->tstamp, ktime_get());

		if (left > 0) {
			skb_queue_head(&ib->delayed, skb);
			schedule_delayed_work(&ib->delay_work, msecs_to_jiffies(left));
			return;
		}
		rxe_ib_deliver(rxe, skb);
	}
}

/* The link layer's checks. @skb is linear, and begins with the LRH. */
static void rxe_ib_receive(struct rxe_dev *rxe, struct sk_buff *skb)
{
	struct rxe_pkt_info *pkt = SKB_TO_PKT(skb);
	struct rxe_port *port = &rxe->port;
	u32 delay = READ_ONCE(port->ib.path_delay_ms);
	unsigned int len, headers;
	struct rxe_lrh *lrh;
	bool smp, for_us;
	u16 dlid;

	if (skb->len < sizeof(*lrh))
		goto drop;
	skb_reset_network_header(skb);
	lrh = rxe_ib_lrh(skb);
	len = be16_to_cpu(lrh->words) * 4;
	headers = sizeof(*lrh) + (rxe_ib_grh(skb) ? sizeof(struct ib_grh) : 0);
	if (len > skb->len || len < headers + RXE_BTH_BYTES)
		goto drop;

	*pkt = (struct rxe_pkt_info){
		.rxe = rxe,
		.port_num = RXE_PORT,
		.hdr = skb_pull(skb, headers),
		.paylen = len - headers,
		.mask = rxe_ib_grh(skb) ? RXE_GRH_MASK : 0,
	};

	/* QP0 has VL15 to itself, and works before the port is configured. */
	smp = lrh->vl_lver >> 4 == RXE_IB_VL15;
	if (smp != !bth_qpn(pkt))
		goto drop;
	if (port->attr.state < (smp ? IB_PORT_INIT : IB_PORT_ARMED)) {
		rxe_ib_count(rxe, RXE_IB_DROP_PORT_STATE);
		goto drop;
	}

	dlid = be16_to_cpu(lrh->dlid);
	if (bth_qpn(pkt) == IB_MULTICAST_QPN)
		for_us = rxe_ib_multicast_lid(dlid);
	else
		for_us = rxe_ib_own_lid(port, dlid) || (smp && dlid == RXE_IB_PERMISSIVE_LID);
	if (!for_us) {
		rxe_ib_count(rxe, RXE_IB_DROP_DLID);
		goto drop;
	}

	if (delay && rxe_ib_is_path_mad(rxe_ib_gmp(pkt), true)) {
		skb_orphan(skb);
		skb->tstamp = ktime_add_ms(ktime_get(), delay);
		skb_queue_tail(&port->ib.delayed, skb);
		schedule_delayed_work(&port->ib.delay_work, 0);
	} else {
		rxe_ib_deliver(rxe, skb);
	}
	return;
drop:
	kfree_skb(skb);
}

static int rxe_ib_from_cable(struct sk_buff *skb, struct net_device *ndev,
			     struct packet_type *type, struct net_device *orig)
{
	skb = skb_share_check(skb, GFP_ATOMIC);
	if (!skb || skb_linearize(skb)) {
		kfree_skb(skb);
		return NET_RX_DROP;
	}
	rxe_ib_receive(container_of(type, struct rxe_dev, port.ib.receiver), skb);
	return NET_RX_SUCCESS;
}

/* A connected QP hears only the LID that it was connected to. */
int rxe_ib_check_slid(struct rxe_pkt_info *pkt, struct rxe_qp *qp)
{
	if (be16_to_cpu(rxe_ib_lrh(PKT_TO_SKB(pkt))->slid) == rxe_ib_av(&qp->pri_av)->dlid)
		return 0;
	rxe_ib_count(pkt->rxe, RXE_IB_DROP_SLID);
	return -EINVAL;
}

/* QP0 takes any P_Key, QP1 any of the table, the others their own. Sets pkt->pkey_index. */
bool rxe_ib_pkey_ok(struct rxe_pkt_info *pkt, struct rxe_qp *qp)
{
	const u16 *pkeys = pkt->rxe->port.ib.pkeys;
	u16 first = qp_num(qp) == 1 ? 0 : qp->attr.pkey_index;
	u16 last = qp_num(qp) == 1 ? RXE_IB_PKEYS - 1 : first;
	u16 i;

	if (qp_num(qp) == 0)
		return true;
	for (i = first; i <= last && i < RXE_IB_PKEYS; i++) {
		if (pkey_match(bth_pkey(pkt), pkeys[i])) {
			pkt->pkey_index = i;
			return true;
		}
	}
	rxe_ib_count(pkt->rxe, RXE_IB_DROP_PKEY);
	return false;
}

/* Replaces what a RoCE completion says about the sender. */
void rxe_ib_fill_wc(struct rxe_pkt_info *pkt, struct ib_wc *wc)
{
	const struct rxe_lrh *lrh = rxe_ib_lrh(PKT_TO_SKB(pkt));

	wc->wc_flags &= ~(IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE);
	if (pkt->mask & RXE_GRH_MASK)
		wc->wc_flags |= IB_WC_GRH;
	wc->slid = be16_to_cpu(lrh->slid);
	wc->sl = lrh->sl_lnh >> 4;
	wc->dlid_path_bits = be16_to_cpu(lrh->dlid) & rxe_ib_lmc_mask(&pkt->rxe->port);
	wc->pkey_index = pkt->pkey_index;
}

void rxe_ib_fill_user_wc(struct rxe_pkt_info *pkt, struct ib_uverbs_wc *uwc)
{
	struct ib_wc wc = { .wc_flags = uwc->wc_flags };

	rxe_ib_fill_wc(pkt, &wc);
	uwc->wc_flags = wc.wc_flags;
	uwc->slid = wc.slid;
	uwc->sl = wc.sl;
	uwc->dlid_path_bits = wc.dlid_path_bits;
	uwc->pkey_index = wc.pkey_index;
}

/* Sending */

struct sk_buff *rxe_ib_alloc_skb(struct rxe_dev *rxe, u32 paylen)
{
	unsigned int room = LL_RESERVED_SPACE(rxe->port.ib.cable) + sizeof(struct rxe_lrh) +
			    sizeof(struct ib_grh);
	struct sk_buff *skb = alloc_skb(room + paylen, GFP_ATOMIC);

	if (skb) {
		skb_reserve(skb, room);
		skb->protocol = htons(RXE_IB_ETHERTYPE);
	}
	return skb;
}

/* Sets the BTH's P_Key, and puts the GRH and the LRH before it. */
void rxe_ib_prepare(struct rxe_av *av, struct rxe_pkt_info *pkt, struct sk_buff *skb)
{
	const struct rxe_ib_av *ib = rxe_ib_av(av);
	struct rxe_port *port = &pkt->rxe->port;
	struct rxe_qp *qp = pkt->qp;
	u16 index = qp_num(qp) == 1 ? pkt->wqe->wr.wr.ud.pkey_index : qp->attr.pkey_index;
	u16 slid = port->attr.lid | (ib->path_bits & rxe_ib_lmc_mask(port));
	u8 vl = (port->ib.sl2vl[ib->sl / 2] >> (ib->sl & 1 ? 0 : 4)) & 0xf;
	struct rxe_lrh *lrh;

	if (qp_num(qp) == 0) {
		vl = RXE_IB_VL15;
		if (ib->dlid == RXE_IB_PERMISSIVE_LID)
			slid = RXE_IB_PERMISSIVE_LID;
	} else {
		bth_set_pkey(pkt, index < RXE_IB_PKEYS ? port->ib.pkeys[index] : 0);
	}

	if (ib->global) {
		struct ib_grh *grh = skb_push(skb, sizeof(*grh));

		grh->version_tclass_flow = cpu_to_be32(6 << 28 | av->grh.traffic_class << 20 |
						       (av->grh.flow_label & 0xfffff));
		grh->paylen = cpu_to_be16(pkt->paylen);
		grh->next_hdr = 0x1b;
		grh->hop_limit = av->grh.hop_limit;
		grh->sgid.global.subnet_prefix = port->subnet_prefix;
		grh->sgid.global.interface_id = port->ib.guids[av->grh.sgid_index % RXE_IB_GUIDS];
		memcpy(&grh->dgid, &av->grh.dgid, sizeof(grh->dgid));
	}

	lrh = skb_push(skb, sizeof(*lrh));
	skb_reset_network_header(skb);
	lrh->vl_lver = vl << 4;
	lrh->sl_lnh = ib->sl << 4 | (ib->global ? IB_LNH_IBA_GLOBAL : IB_LNH_IBA_LOCAL);
	lrh->dlid = cpu_to_be16(ib->dlid);
	lrh->words = cpu_to_be16(skb->len / 4);
	lrh->slid = cpu_to_be16(slid);
}

static void rxe_ib_count_sent(struct rxe_pkt_info *pkt, u8 sl)
{
	const struct ib_sa_mad *mad = rxe_ib_gmp(pkt);

	if (qp_type(pkt->qp) == IB_QPT_RC) {
		rxe_ib_count(pkt->rxe, RXE_IB_TX_RC_SL0 + sl);
	} else if (rxe_ib_is_path_mad(mad, false)) {
		rxe_ib_count(pkt->rxe, RXE_IB_TX_PATH_QUERY);
		if (mad->sa_hdr.comp_mask & IB_SA_PATH_REC_SERVICE_ID)
			rxe_ib_count(pkt->rxe, RXE_IB_TX_PATH_QUERY_CM);
	} else if (mad && mad->mad_hdr.mgmt_class == IB_MGMT_CLASS_CM &&
		   mad->mad_hdr.attr_id == cpu_to_be16(RXE_IB_CM_REQ_ATTR)) {
		rxe_ib_count(pkt->rxe, RXE_IB_TX_CM_REQ);
	}
}

/* A test can lose all that is sent in one partition, but for what the administrator is asked. */
static bool rxe_ib_is_cut(struct rxe_pkt_info *pkt)
{
	const struct ib_sa_mad *mad = rxe_ib_gmp(pkt);
	u16 cut = READ_ONCE(pkt->rxe->port.ib.cut_pkey);

	return cut && !((cut ^ bth_pkey(pkt)) & 0x7fff) &&
	       !(mad && mad->mad_hdr.mgmt_class == IB_MGMT_CLASS_SUBN_ADM);
}

static void rxe_ib_to_cable(struct sk_buff *skb)
{
	if (dev_hard_header(skb, skb->dev, RXE_IB_ETHERTYPE, skb->dev->broadcast, NULL,
			    skb->len) < 0)
		kfree_skb(skb);
	else
		dev_queue_xmit(skb);
}

void rxe_ib_signal_link(struct rxe_dev *rxe, bool up)
{
	struct sk_buff *skb = rxe_ib_alloc_skb(rxe, sizeof(struct rxe_lrh) + 1);

	if (!skb)
		return;
	skb->dev = rxe->port.ib.cable;
	skb_reset_network_header(skb);
	skb_put_zero(skb, sizeof(struct rxe_lrh));
	skb_put_u8(skb, up);
	rxe_ib_to_cable(skb);
}

/* Never fails: rxe would take that for an error of the QP, and QP0 and QP1 would stay dead. */
void rxe_ib_send(struct rxe_pkt_info *pkt, struct sk_buff *skb)
{
	const struct rxe_lrh *lrh = rxe_ib_lrh(skb);
	struct rxe_dev *rxe = pkt->rxe;
	u16 dlid = be16_to_cpu(lrh->dlid);
	bool smp = qp_num(pkt->qp) == 0;

	if (!smp && lrh->vl_lver >> 4 == RXE_IB_VL15) {
		rxe_ib_count(rxe, RXE_IB_DROP_VL15);
		goto drop;
	}
	if (rxe->port.attr.state < (smp ? IB_PORT_INIT : IB_PORT_ACTIVE)) {
		rxe_ib_count(rxe, RXE_IB_DROP_PORT_STATE);
		goto drop;
	}
	rxe_ib_count_sent(pkt, lrh->sl_lnh >> 4);

	if (rxe_ib_own_lid(&rxe->port, dlid)) {
		rxe_ib_receive(rxe, skb);
		return;
	}
	if (!smp && rxe_ib_is_cut(pkt))
		goto drop;
	if (rxe_ib_multicast_lid(dlid)) {
		struct sk_buff *copy = skb_copy(skb, GFP_ATOMIC);

		if (copy)
			rxe_ib_receive(rxe, copy);
	}
	rxe_ib_to_cable(skb);
	return;
drop:
	kfree_skb(skb);
}

/* Verbs */

static int rxe_ib_query_port(struct ib_device *ibdev, u32 port_num, struct ib_port_attr *attr)
{
	struct rxe_port *port = &to_rdev(ibdev)->port;

	spin_lock_bh(&port->port_lock);
	*attr = port->attr;
	attr->subnet_prefix = be64_to_cpu(port->subnet_prefix);
	spin_unlock_bh(&port->port_lock);
	return 0;
}

static int rxe_ib_query_gid(struct ib_device *ibdev, u32 port_num, int index, union ib_gid *gid)
{
	struct rxe_port *port = &to_rdev(ibdev)->port;

	if (index < 0 || index >= RXE_IB_GUIDS)
		return -EINVAL;
	gid->global.subnet_prefix = port->subnet_prefix;
	gid->global.interface_id = port->ib.guids[index];
	return 0;
}

static int rxe_ib_query_pkey(struct ib_device *ibdev, u32 port_num, u16 index, u16 *pkey)
{
	if (index >= RXE_IB_PKEYS)
		return -EINVAL;
	*pkey = to_rdev(ibdev)->port.ib.pkeys[index];
	return 0;
}

static enum rdma_link_layer rxe_ib_get_link_layer(struct ib_device *ibdev, u32 port_num)
{
	return IB_LINK_LAYER_INFINIBAND;
}

static int rxe_ib_port_immutable(struct ib_device *ibdev, u32 port_num,
				 struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_IB;
	immutable->pkey_tbl_len = RXE_IB_PKEYS;
	immutable->gid_tbl_len = RXE_IB_GUIDS;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

/* The device */

static int rxe_ib_counters_show(struct seq_file *file, void *unused)
{
	static const char * const names[] = {
		[RXE_IB_TX_PATH_QUERY]		= "path_queries",
		[RXE_IB_TX_PATH_QUERY_CM]	= "path_queries_cm",
		[RXE_IB_TX_CM_REQ]		= "cm_requests",
		[RXE_IB_DROP_PORT_STATE]	= "drop_port_state",
		[RXE_IB_DROP_DLID]		= "drop_dlid",
		[RXE_IB_DROP_SLID]		= "drop_slid",
		[RXE_IB_DROP_PKEY]		= "drop_pkey",
		[RXE_IB_DROP_VL15]		= "drop_vl15",
	};
	struct rxe_ib_port *ib = file->private;
	int i;

	for (i = 0; i < RXE_IB_TX_RC_SL0; i++)
		seq_printf(file, "%s %d\n", names[i], atomic_read(&ib->counters[i]));
	for (i = 0; i < RXE_IB_SLS; i++)
		seq_printf(file, "rc_sl%d %d\n", i,
			   atomic_read(&ib->counters[RXE_IB_TX_RC_SL0 + i]));
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rxe_ib_counters);

/* One notifier serves all: registering one takes a lock that nests outside the RDMA core's. */
static LIST_HEAD(rxe_ib_devices);
static DEFINE_MUTEX(rxe_ib_devices_mutex);

/* Unlike rxe_notify(), leaves the QPs alone when the link goes down, as hardware does. */
static int rxe_ib_notify(struct notifier_block *block, unsigned long event, void *arg)
{
	struct rxe_dev *rxe, *found = NULL;

	mutex_lock(&rxe_ib_devices_mutex);
	list_for_each_entry(rxe, &rxe_ib_devices, port.ib.node) {
		if (!found && rxe->port.ib.cable == netdev_notifier_info_to_dev(arg) &&
		    ib_device_try_get(&rxe->ib_dev))
			found = rxe;
	}
	mutex_unlock(&rxe_ib_devices_mutex);
	if (!found)
		return NOTIFY_DONE;

	if (event == NETDEV_UNREGISTER)
		ib_unregister_device_queued(&found->ib_dev);
	else
		rxe_sma_follow_cable(found);
	ib_device_put(&found->ib_dev);
	return NOTIFY_OK;
}

static struct notifier_block rxe_ib_notifier = { .notifier_call = rxe_ib_notify };

static int rxe_ib_enable_driver(struct ib_device *ibdev)
{
	struct rxe_ib_port *ib = &to_rdev(ibdev)->port.ib;
	char name[IB_DEVICE_NAME_MAX + 8];

	mutex_lock(&rxe_ib_devices_mutex);
	list_add(&ib->node, &rxe_ib_devices);
	mutex_unlock(&rxe_ib_devices_mutex);
	rxe_sma_follow_cable(to_rdev(ibdev));

	ib->receiver.type = htons(RXE_IB_ETHERTYPE);
	ib->receiver.dev = ib->cable;
	ib->receiver.func = rxe_ib_from_cable;
	dev_add_pack(&ib->receiver);

	snprintf(name, sizeof(name), "softib-%s", dev_name(&ibdev->dev));
	ib->debugfs = debugfs_create_dir(name, NULL);
	debugfs_create_file("counters", 0444, ib->debugfs, ib, &rxe_ib_counters_fops);
	debugfs_create_x16("cut_pkey", 0644, ib->debugfs, &ib->cut_pkey);
	debugfs_create_u32("path_delay_ms", 0644, ib->debugfs, &ib->path_delay_ms);
	return 0;
}

/* In place of rxe's "parent", which would make tools take the cable for the port's interface. */
static ssize_t hca_type_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "softib\n");
}
static DEVICE_ATTR_RO(hca_type);

static struct attribute *rxe_ib_attrs[] = { &dev_attr_hca_type.attr, NULL };
static const struct attribute_group rxe_ib_group = { .attrs = rxe_ib_attrs };

static const struct ib_device_ops rxe_ib_dev_ops = {
	.device_group = &rxe_ib_group,
	.enable_driver = rxe_ib_enable_driver,
	.get_link_layer = rxe_ib_get_link_layer,
	.get_port_immutable = rxe_ib_port_immutable,
	.process_mad = rxe_sma_process_mad,
	.query_gid = rxe_ib_query_gid,
	.query_pkey = rxe_ib_query_pkey,
	.query_port = rxe_ib_query_port,
};

/* Before rxe sets its own operations: the core keeps the first of each. */
void rxe_ib_init(struct rxe_dev *rxe)
{
	ib_set_device_ops(&rxe->ib_dev, &rxe_ib_dev_ops);
	rxe_sma_init(rxe);
}

void rxe_ib_cleanup(struct rxe_dev *rxe)
{
	struct rxe_ib_port *ib = &rxe->port.ib;

	if (ib->receiver.func) {
		debugfs_remove(ib->debugfs);
		dev_remove_pack(&ib->receiver);
		mutex_lock(&rxe_ib_devices_mutex);
		list_del(&ib->node);
		mutex_unlock(&rxe_ib_devices_mutex);
		rxe_ib_signal_link(rxe, false);
	}
	cancel_delayed_work_sync(&ib->delay_work);
	skb_queue_purge(&ib->delayed);
	dev_put(ib->cable);
}

static int rxe_ib_newlink(const char *name, struct net_device *ndev)
{
	struct rxe_dev *rxe;
	int err;

	if (ndev->type != ARPHRD_ETHER)
		return -EINVAL;
	rxe = ib_alloc_device(rxe_dev, ib_dev);
	if (!rxe)
		return -ENOMEM;
	ib_mark_name_assigned_by_user(&rxe->ib_dev);

	dev_hold(ndev);
	rxe->port.ib.cable = ndev;
	skb_queue_head_init(&rxe->port.ib.delayed);
	INIT_DELAYED_WORK(&rxe->port.ib.delay_work, rxe_ib_delay_work);

	err = rxe_add(rxe, ndev->mtu, name, ndev);
	if (err)
		ib_dealloc_device(&rxe->ib_dev);
	return err;
}

static struct rdma_link_ops rxe_ib_link_ops = {
	.type = "softib",
	.newlink = rxe_ib_newlink,
};

/* Registering fails only if the notifier refuses an interface, which ours never does. */
void rxe_ib_register(void)
{
	register_netdevice_notifier(&rxe_ib_notifier);
	rdma_link_register(&rxe_ib_link_ops);
}

void rxe_ib_unregister(void)
{
	rdma_link_unregister(&rxe_ib_link_ops);
	unregister_netdevice_notifier(&rxe_ib_notifier);
}
