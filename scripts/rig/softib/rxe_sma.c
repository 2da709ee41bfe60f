// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * softib's subnet management agent (IBA chapter 14), and the port's state:
 *
 *	Down --(carrier)--> Init --(SM)--> Armed --(SM)--> Active
 *
 * The RDMA core does the directed routing. Traps are left to the switch.
 */

#include "rxe.h"

#define RXE_SMP_BAD_ATTRIBUTE	cpu_to_be16(IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB)
#define RXE_SMP_BAD_VALUE	cpu_to_be16(IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE)
#define RXE_PKEY_BLOCK		32
#define RXE_RESP_TIME		18	/* 4.096 us * 2^18, about a second */

/* One SMP, or one change of the cable. @events has a bit for each to raise after unlocking. */
struct rxe_sma {
	struct rxe_dev	*rxe;
	struct rxe_port	*port;
	bool		set;
	u32		modifier;
	void		*data;
	unsigned long	events;
	bool		trained;
};

static void rxe_sma_unlock(struct rxe_sma *sma)
{
	static const enum ib_event_type order[] = {
		IB_EVENT_PORT_ERR, IB_EVENT_GID_CHANGE, IB_EVENT_LID_CHANGE, IB_EVENT_SM_CHANGE,
		IB_EVENT_PKEY_CHANGE, IB_EVENT_PORT_ACTIVE, IB_EVENT_CLIENT_REREGISTER,
	};
	struct ib_event event = { .device = &sma->rxe->ib_dev, .element.port_num = RXE_PORT };
	struct ib_port_attr attr = sma->port->attr;
	int i;

	spin_unlock_bh(&sma->port->port_lock);
	if (sma->trained)
		rxe_ib_signal_link(sma->rxe, attr.state != IB_PORT_DOWN);
	for (i = 0; i < ARRAY_SIZE(order); i++) {
		event.event = order[i];
		if (!(sma->events & BIT(event.event)))
			continue;
		dev_info(&event.device->dev, "%s (LID %u, SM %u)\n", ib_event_msg(event.event),
			 attr.lid, attr.sm_lid);
		ib_dispatch_event(&event);
	}
}

/* Trains the link if it has changed, or if @anew. That leaves it Down, or in Init. */
static void rxe_sma_train(struct rxe_sma *sma, bool anew)
{
	struct ib_port_attr *attr = &sma->port->attr;
	struct rxe_ib_port *ib = &sma->port->ib;
	bool up = !ib->disabled && netif_running(ib->cable) && netif_oper_up(ib->cable);
	bool was_up = attr->state != IB_PORT_DOWN;

	attr->phys_state = up ? IB_PORT_PHYS_STATE_LINK_UP :
			   ib->disabled ? IB_PORT_PHYS_STATE_DISABLED : IB_PORT_PHYS_STATE_POLLING;
	if (!anew && up == was_up)
		return;
	if (attr->state == IB_PORT_ACTIVE) {
		sma->events |= BIT(IB_EVENT_PORT_ERR);
		rxe_counter_inc(sma->rxe, RXE_CNT_LINK_DOWNED);
	}
	attr->state = up ? IB_PORT_INIT : IB_PORT_DOWN;
	sma->trained = true;
}

void rxe_sma_follow_cable(struct rxe_dev *rxe)
{
	struct rxe_sma sma = { .rxe = rxe, .port = &rxe->port };

	spin_lock_bh(&rxe->port.port_lock);
	rxe_sma_train(&sma, false);
	rxe_sma_unlock(&sma);
}

static __be16 rxe_sma_node_info(struct rxe_sma *sma)
{
	struct ib_node_info *info = sma->data;

	*info = (struct ib_node_info){
		.base_version = IB_MGMT_BASE_VERSION,
		.class_version = 1,
		.node_type = RDMA_NODE_IB_CA,
		.num_ports = 1,
		.sys_guid = sma->rxe->attr.sys_image_guid,
		.node_guid = sma->rxe->ib_dev.node_guid,
		.port_guid = sma->port->port_guid,
		.partition_cap = cpu_to_be16(RXE_IB_PKEYS),
		.local_port_num = RXE_PORT,
		.vendor_id = { 0xff, 0xff, 0xff },
	};
	return 0;
}

static __be16 rxe_sma_set_port_info(struct rxe_sma *sma, const struct ib_port_info *info)
{
	u16 lid = be16_to_cpu(info->lid), sm_lid = be16_to_cpu(info->sm_lid);
	u8 state = info->linkspeed_portstate & 0xf, phys = info->portphysstate_linkdown >> 4;
	u8 mtu = info->neighbormtu_mastersmsl >> 4, sm_sl = info->neighbormtu_mastersmsl & 0xf;
	u8 lmc = info->mkeyprot_resv_lmc & 7, vls = info->operationalvl_pei_peo_fpi_fpo >> 4;
	struct rxe_port *port = sma->port;
	struct ib_port_attr *attr = &port->attr;

	/* Armed and Active are reached only from the state before. */
	if (lid >= be16_to_cpu(IB_MULTICAST_LID_BASE) || state == IB_PORT_INIT ||
	    state > IB_PORT_ACTIVE || (state >= IB_PORT_ARMED && attr->state != state - 1) ||
	    phys > IB_PORT_PHYS_STATE_DISABLED || mtu > attr->max_mtu)
		return RXE_SMP_BAD_VALUE;

	if (info->gid_prefix != port->subnet_prefix)
		sma->events |= BIT(IB_EVENT_GID_CHANGE);
	if (lid != attr->lid || lmc != attr->lmc)
		sma->events |= BIT(IB_EVENT_LID_CHANGE);
	if (sm_lid != attr->sm_lid || sm_sl != attr->sm_sl)
		sma->events |= BIT(IB_EVENT_SM_CHANGE);
	if (info->clientrereg_resv_subnetto & 0x80)
		sma->events |= BIT(IB_EVENT_CLIENT_REREGISTER);

	port->subnet_prefix = info->gid_prefix;
	port->ib.mkey = info->mkey;
	port->ib.vl_high_limit = info->vl_high_limit;
	if (vls)
		port->ib.operational_vls = vls;
	attr->lid = lid;
	attr->lmc = lmc;
	attr->sm_lid = sm_lid;
	attr->sm_sl = sm_sl;
	attr->subnet_timeout = info->clientrereg_resv_subnetto & 0x1f;
	if (mtu) {
		attr->active_mtu = mtu;
		port->mtu_cap = ib_mtu_enum_to_int(mtu);
	}

	if (phys)
		port->ib.disabled = phys == IB_PORT_PHYS_STATE_DISABLED;
	if (phys || state == IB_PORT_DOWN) {
		rxe_sma_train(sma, true);
	} else if (state) {
		attr->state = state;
		if (state == IB_PORT_ACTIVE)
			sma->events |= BIT(IB_EVENT_PORT_ACTIVE);
	}
	return 0;
}

static __be16 rxe_sma_port_info(struct rxe_sma *sma)
{
	const struct ib_port_attr *attr = &sma->port->attr;
	const struct rxe_ib_port *ib = &sma->port->ib;
	struct ib_port_info *info = sma->data;
	__be16 status;

	if ((sma->modifier & 0xff) > RXE_PORT)
		return RXE_SMP_BAD_VALUE;
	status = sma->set ? rxe_sma_set_port_info(sma, info) : 0;

	*info = (struct ib_port_info){
		.mkey = ib->mkey,
		.gid_prefix = sma->port->subnet_prefix,
		.lid = cpu_to_be16(attr->lid),
		.sm_lid = cpu_to_be16(attr->sm_lid),
		.cap_mask = cpu_to_be32(attr->port_cap_flags),
		.local_port_num = RXE_PORT,
		.link_width_enabled = IB_WIDTH_1X | IB_WIDTH_4X,
		.link_width_supported = IB_WIDTH_1X | IB_WIDTH_4X,
		.link_width_active = attr->active_width,
		.linkspeed_portstate = 7 << 4 | attr->state,	/* SDR, DDR and QDR */
		.portphysstate_linkdown = attr->phys_state << 4 | IB_PORT_PHYS_STATE_POLLING,
		.mkeyprot_resv_lmc = attr->lmc,
		.linkspeedactive_enabled = attr->active_speed << 4 | 7,
		.neighbormtu_mastersmsl = attr->active_mtu << 4 | attr->sm_sl,
		.vlcap_inittype = attr->max_vl_num << 4,
		.vl_high_limit = ib->vl_high_limit,
		.vl_arb_high_cap = RXE_IB_VL_ARB,
		.vl_arb_low_cap = RXE_IB_VL_ARB,
		.inittypereply_mtucap = attr->max_mtu,
		.operationalvl_pei_peo_fpi_fpo = ib->operational_vls << 4,
		.pkey_violations = cpu_to_be16(attr->bad_pkey_cntr),
		.qkey_violations = cpu_to_be16(attr->qkey_viol_cntr),
		.guid_cap = RXE_IB_GUIDS,
		.clientrereg_resv_subnetto = attr->subnet_timeout,
		.resv_resptimevalue = RXE_RESP_TIME,
	};
	return status;
}

static __be16 rxe_sma_pkey_table(struct rxe_sma *sma)
{
	u32 block = sma->modifier & 0xffff, i;
	__be16 *data = sma->data;
	u16 *pkeys;

	if (block >= RXE_IB_PKEYS / RXE_PKEY_BLOCK)
		return RXE_SMP_BAD_VALUE;
	pkeys = &sma->port->ib.pkeys[block * RXE_PKEY_BLOCK];
	for (i = 0; i < RXE_PKEY_BLOCK; i++) {
		if (sma->set && pkeys[i] != be16_to_cpu(data[i])) {
			pkeys[i] = be16_to_cpu(data[i]);
			sma->events |= BIT(IB_EVENT_PKEY_CHANGE);
		}
		data[i] = cpu_to_be16(pkeys[i]);
	}
	return 0;
}

static __be16 rxe_sma_guid_info(struct rxe_sma *sma)
{
	__be64 *guids = sma->port->ib.guids, *data = sma->data;
	int i;

	if (sma->modifier)
		return RXE_SMP_BAD_VALUE;
	for (i = 0; i < RXE_IB_GUIDS; i++) {
		/* The first is the port's own, and cannot be set. */
		if (sma->set && i && guids[i] != data[i]) {
			guids[i] = data[i];
			sma->events |= BIT(IB_EVENT_GID_CHANGE);
		}
		data[i] = guids[i];
	}
	return 0;
}

/* An attribute that is only stored. */
static __be16 rxe_sma_bytes(struct rxe_sma *sma, void *bytes, size_t size)
{
	if (sma->set)
		memcpy(bytes, sma->data, size);
	memset(sma->data, 0, IB_SMP_DATA_SIZE);
	memcpy(sma->data, bytes, size);
	return 0;
}

static __be16 rxe_sma_attribute(struct rxe_sma *sma, __be16 id)
{
	struct rxe_ib_port *ib = &sma->port->ib;
	u32 block = sma->modifier >> 16;

	if (id == IB_SMP_ATTR_NODE_DESC && !sma->set)
		return rxe_sma_bytes(sma, sma->rxe->ib_dev.node_desc, IB_DEVICE_NODE_DESC_MAX);
	if (id == IB_SMP_ATTR_NODE_INFO && !sma->set)
		return rxe_sma_node_info(sma);
	if (id == IB_SMP_ATTR_PORT_INFO)
		return rxe_sma_port_info(sma);
	if (id == IB_SMP_ATTR_PKEY_TABLE)
		return rxe_sma_pkey_table(sma);
	if (id == IB_SMP_ATTR_GUID_INFO)
		return rxe_sma_guid_info(sma);
	if (id == IB_SMP_ATTR_SL_TO_VL_TABLE)
		return rxe_sma_bytes(sma, ib->sl2vl, sizeof(ib->sl2vl));
	/* Block 1 is the low priority's first, and 3 the high one's. Nothing is arbitrated. */
	if (id == IB_SMP_ATTR_VL_ARB_TABLE)
		return block == 1 || block == 3 ?
		       rxe_sma_bytes(sma, ib->vl_arb[block / 2], sizeof(ib->vl_arb[0])) :
		       RXE_SMP_BAD_VALUE;
	return RXE_SMP_BAD_ATTRIBUTE;
}

/* The core offers every MAD here first. SUCCESS alone passes it on to the agents. */
int rxe_sma_process_mad(struct ib_device *ibdev, int flags, u32 port_num,
			const struct ib_wc *wc, const struct ib_grh *grh,
			const struct ib_mad *in, struct ib_mad *out,
			size_t *out_size, u16 *out_pkey_index)
{
	const struct ib_mad_hdr *hdr = &in->mad_hdr;
	bool directed = hdr->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE;
	struct ib_smp *smp = (struct ib_smp *)out;
	struct rxe_sma sma = {
		.rxe = to_rdev(ibdev),
		.port = &to_rdev(ibdev)->port,
		.set = hdr->method == IB_MGMT_METHOD_SET,
		.modifier = be32_to_cpu(hdr->attr_mod),
		.data = smp->data,
	};

	/* Responses, traps and SMInfo are for the subnet manager. */
	if ((!directed && hdr->mgmt_class != IB_MGMT_CLASS_SUBN_LID_ROUTED) ||
	    (!sma.set && hdr->method != IB_MGMT_METHOD_GET) || hdr->attr_id == IB_SMP_ATTR_SM_INFO)
		return IB_MAD_RESULT_SUCCESS;

	*out = *in;
	smp->method = IB_MGMT_METHOD_GET_RESP;
	spin_lock_bh(&sma.port->port_lock);
	smp->status = rxe_sma_attribute(&sma, hdr->attr_id);
	rxe_sma_unlock(&sma);
	if (directed)
		smp->status |= IB_SMP_DIRECTION;
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

/* A 4X QDR port with eight data VLs, that no subnet manager has seen. */
void rxe_sma_init(struct rxe_dev *rxe)
{
	struct rxe_port *port = &rxe->port;

	port->attr.max_mtu = port->attr.active_mtu;
	port->attr.active_width = IB_WIDTH_4X;
	port->attr.active_speed = IB_SPEED_QDR;
	port->attr.max_vl_num = RXE_PORT_INFO_VL_CAP;
	port->attr.gid_tbl_len = RXE_IB_GUIDS;
	port->attr.pkey_tbl_len = RXE_IB_PKEYS;
	/* Without the last, OpenSM does not ask for a new join when it restarts. */
	port->attr.port_cap_flags |= IB_PORT_SL_MAP_SUP | IB_PORT_SYS_IMAGE_GUID_SUP |
				     IB_PORT_CLIENT_REG_SUP;
	port->ib.operational_vls = RXE_PORT_INFO_OPER_VL;
	port->ib.pkeys[0] = IB_DEFAULT_PKEY_FULL;
	port->ib.guids[0] = port->port_guid;
}
