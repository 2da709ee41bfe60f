# SPDX-License-Identifier: GPL-2.0-only WITH Linux-syscall-note
#
# After a change, run "make netlink-header". Add only at the end of a list. A set begins with pad,
# and if it names a connection goes on with local, peer, tos and scope.
---
name: rdsx
protocol: genetlink
uapi-header: linux/rdsx_netlink.h

doc: >-
  The state and the controls of the rdsx module, in the caller's network namespace. IPv4 addresses
  are mapped into IPv6. States and reasons are words, and later versions may add to them.

attribute-sets:
  -
    name: conn
    doc: >-
      A connection, or one of its flows. A connection has the sums of its flows, and otherwise the
      values of the flow that has come furthest.
    attributes:
      -
        name: pad
        type: pad
      -
        name: local
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: peer
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: tos
        type: u32
        checks:
          max: 255
      -
        name: scope
        type: u32
        doc: The interface index of a link-local address. Absent for others.
      -
        name: flow
        type: u32
        doc: The index of a flow.
      -
        name: flows
        type: u32
        doc: How many flows of a connection are up.
      -
        name: flows-made
        type: u32
        doc: How many it has, up or not.
      -
        name: state
        type: string
        doc: One of idle, waiting, connecting, accepting, greeting and up.
      -
        name: state-ms
        type: u64
        doc: The time in that state.
      -
        name: protocol
        type: string
        doc: One of tuned, legacy, loopback and none.
      -
        name: features
        type: u32
        doc: The negotiated feature bits of the wire protocol.
      -
        name: last-failure
        type: string
        doc: Why the last QP or attempt ended, or none.
      -
        name: links
        type: u32
        doc: How many QPs have come up.
      -
        name: sockets
        type: u32
        doc: The open sockets that have sent on it.
      -
        name: mtu
        type: u32
        doc: Of the path. 0 without a QP, and on iWARP.
      -
        name: frame
        type: u32
        doc: The largest frame.
      -
        name: next-tx
        type: u64
      -
        name: next-rx
        type: u64
      -
        name: backlog
        type: u64
        doc: Bytes that wait to be sent.
      -
        name: unacked
        type: u64
        doc: Bytes of memory that wait for an ack.
      -
        name: credits
        type: u32
        doc: Frames that may be sent now.
      -
        name: window
        type: u32
        doc: Receives that are kept posted.
      -
        name: stalled
        type: u8
        doc: 1 if a full socket on this node has stopped it.
      -
        name: parked
        type: u8
        doc: 1 if datagrams wait for a congested port.
      -
        name: peer-congested
        type: u8
        doc: 1 if a port of the peer is congested.
      -
        name: tx-messages
        type: u64
      -
        name: tx-bytes
        type: u64
      -
        name: rx-messages
        type: u64
      -
        name: rx-bytes
        type: u64
      -
        name: resends
        type: u64
      -
        name: congested-sends
        type: u64
        doc: Sends that met a congested port. Not for a flow.
      -
        name: rdma-ops
        type: u64
        doc: READs, WRITEs and atomics that this node issued, and that succeeded.
      -
        name: rdma-failures
        type: u64
        doc: Those that failed or were cancelled.
      -
        name: rdma-read-bytes
        type: u64
      -
        name: rdma-write-bytes
        type: u64
      -
        name: rtt-us
        type: u64
        doc: The last round trip. Absent until one has been measured, as are the other rtt ones.
      -
        name: rtt-sum-us
        type: u64
        doc: The sum of all that were measured.
      -
        name: rtt-10us
        type: u32
        doc: How many took up to this long. Each is counted in one bucket only.
      -
        name: rtt-30us
        type: u32
      -
        name: rtt-100us
        type: u32
      -
        name: rtt-300us
        type: u32
      -
        name: rtt-1ms
        type: u32
      -
        name: rtt-3ms
        type: u32
      -
        name: rtt-10ms
        type: u32
      -
        name: rtt-30ms
        type: u32
      -
        name: rtt-100ms
        type: u32
      -
        name: rtt-300ms
        type: u32
      -
        name: rtt-1s
        type: u32
      -
        name: rtt-longer
        type: u32
      -
        name: device
        type: string
        doc: The adapter. Present only with a QP, as are those up to mr-pages.
      -
        name: vector
        type: u32
        doc: The completion vector.
      -
        name: sl
        type: u32
      -
        name: local-gid
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: peer-gid
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: send-wr
        type: u32
      -
        name: recv-wr
        type: u32
      -
        name: send-sge
        type: u32
      -
        name: mr-max
        type: u32
      -
        name: mr-pages
        type: u32
      -
        name: bad-keys
        type: u32
        doc: >-
          Operations of this node that ended a QP, since the peer refused their key or range. Absent
          until there is one, as are the next two.
      -
        name: bad-key-port
        type: u32
        doc: The port of the socket that sent the last.
      -
        name: bad-key-ms
        type: u64
        doc: How long ago that was.
  -
    name: failure
    doc: QPs or attempts of a connection that ended for one reason, in one outage.
    attributes:
      -
        name: pad
        type: pad
      -
        name: local
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: peer
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: tos
        type: u32
        checks:
          max: 255
      -
        name: scope
        type: u32
        doc: The interface index of a link-local address. Absent for others.
      -
        name: reason
        type: string
      -
        name: was-up
        type: u8
        doc: 1 for QPs that had come up, 0 for attempts.
      -
        name: count
        type: u32
      -
        name: first-ms
        type: u64
        doc: When the first ended, in milliseconds since 1970.
      -
        name: last-ms
        type: u64
        doc: And the last.
  -
    name: event
    doc: A change of state.
    attributes:
      -
        name: pad
        type: pad
      -
        name: local
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: peer
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: tos
        type: u32
        checks:
          max: 255
      -
        name: scope
        type: u32
        doc: The interface index of a link-local address. Absent for others.
      -
        name: time-ms
        type: u64
        doc: In milliseconds since 1970.
      -
        name: state
        type: string
        doc: The new state.
      -
        name: reason
        type: string
        doc: Why a QP or an attempt has ended, if one has.
      -
        name: flow
        type: u32
  -
    name: socket
    doc: An open socket.
    attributes:
      -
        name: pad
        type: pad
      -
        name: local
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
        doc: Absent, as the port is, until it is bound.
      -
        name: port
        type: u32
      -
        name: peer
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
        doc: Absent, as the peer's port is, unless it is connected.
      -
        name: peer-port
        type: u32
      -
        name: inode
        type: u64
      -
        name: uid
        type: u32
        doc: The owner, in the user namespace of the reader.
      -
        name: sndbuf
        type: u32
        doc: The send limit, which is half of what SO_SNDBUF reads.
      -
        name: rcvbuf
        type: u32
        doc: Likewise.
      -
        name: send-charge
        type: u64
        doc: >-
          What its unacknowledged datagrams count as, deferred ones included. At least their length.
      -
        name: recv-queue
        type: u64
        doc: Bytes that it has not read.
  -
    name: port
    doc: A port of an adapter that the module uses.
    attributes:
      -
        name: pad
        type: pad
      -
        name: device
        type: string
      -
        name: port
        type: u32
      -
        name: fabric
        type: string
        doc: One of infiniband, roce and iwarp.
      -
        name: state
        type: string
        doc: Either active or down.
      -
        name: mtu
        type: u32
      -
        name: max-wr
        type: u32
      -
        name: max-sge
        type: u32
      -
        name: region-pages
        type: u32
  -
    name: address
    doc: A local address.
    attributes:
      -
        name: pad
        type: pad
      -
        name: address
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: ifindex
        type: u32
      -
        name: device
        type: string
        doc: The adapter. Absent unless the module listens.
      -
        name: status
        type: string
        doc: One of listening, no-adapter, port-in-use, no-namespaces and failed.
  -
    name: pool
    doc: The memory regions of an adapter, counted by state.
    attributes:
      -
        name: pad
        type: pad
      -
        name: device
        type: string
      -
        name: clean
        type: u32
      -
        name: registering
        type: u32
      -
        name: in-use
        type: u32
      -
        name: dirty
        type: u32
      -
        name: invalidating
        type: u32
      -
        name: drop
        type: u32
      -
        name: retired
        type: u32
      -
        name: pinned-pages
        type: u64
      -
        name: private-qp
        type: string
        doc: Either up or down.
      -
        name: inval-100us
        type: u64
        doc: How many invalidations took up to this long. Each is counted in one bucket only.
      -
        name: inval-1ms
        type: u64
      -
        name: inval-10ms
        type: u64
      -
        name: inval-100ms
        type: u64
      -
        name: inval-1s
        type: u64
      -
        name: inval-longer
        type: u64
  -
    name: path
    doc: A cached InfiniBand path record.
    attributes:
      -
        name: pad
        type: pad
      -
        name: device
        type: string
      -
        name: port
        type: u32
      -
        name: local
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: peer
        type: binary
        display-hint: ipv6
        checks:
          exact-len: 16
      -
        name: pkey
        type: u32
        doc: The partition.
      -
        name: tos
        type: u32
      -
        name: service
        type: u32
        doc: The rdma_cm port.
      -
        name: sl
        type: u32
      -
        name: rate
        type: u32
      -
        name: mtu
        type: u32
      -
        name: hop-limit
        type: u32
      -
        name: class
        type: u32
      -
        name: flow-label
        type: u32
      -
        name: peer-lid
        type: u32
      -
        name: state
        type: string
        doc: Either trusted or doubted.
  -
    name: counter
    doc: Events since the module was loaded.
    attributes:
      -
        name: pad
        type: pad
      -
        name: name
        type: string
      -
        name: value
        type: u64
        doc: On the whole host.
      -
        name: namespace
        type: u64
        doc: In the reader's network namespace. Absent if only the host counts it.

operations:
  list:
    -
      name: conn-get
      doc: List the connections.
      attribute-set: conn
      dump:
        reply:
          attributes: [local, peer, tos, scope, flows, flows-made, state, state-ms, protocol,
                       features, last-failure, links, sockets, mtu, frame, next-tx, next-rx,
                       backlog, unacked, credits, window, stalled, parked, peer-congested,
                       tx-messages, tx-bytes, rx-messages, rx-bytes, resends, congested-sends,
                       rdma-ops, rdma-failures, rdma-read-bytes, rdma-write-bytes, rtt-us,
                       rtt-sum-us, rtt-10us, rtt-30us, rtt-100us, rtt-300us, rtt-1ms, rtt-3ms,
                       rtt-10ms, rtt-30ms, rtt-100ms, rtt-300ms, rtt-1s, rtt-longer, device, vector,
                       sl, local-gid, peer-gid, send-wr, recv-wr, send-sge, mr-max, mr-pages,
                       bad-keys, bad-key-port, bad-key-ms]
    -
      name: flow-get
      doc: List the flows of all connections.
      attribute-set: conn
      dump:
        reply:
          attributes: [local, peer, tos, scope, flow, state, state-ms, protocol, features,
                       last-failure, links, sockets, mtu, frame, next-tx, next-rx, backlog, unacked,
                       credits, window, stalled, parked, peer-congested, tx-messages, tx-bytes,
                       rx-messages, rx-bytes, resends, rdma-ops, rdma-failures, rdma-read-bytes,
                       rdma-write-bytes, rtt-us, rtt-sum-us, rtt-10us, rtt-30us, rtt-100us,
                       rtt-300us, rtt-1ms, rtt-3ms, rtt-10ms, rtt-30ms, rtt-100ms, rtt-300ms,
                       rtt-1s, rtt-longer, device, vector, sl, local-gid, peer-gid, send-wr,
                       recv-wr, send-sge, mr-max, mr-pages,
                       bad-keys, bad-key-port, bad-key-ms]
    -
      name: failure-get
      doc: List the last eight failures of each connection, the newest first.
      attribute-set: failure
      dump:
        reply:
          attributes: [local, peer, tos, scope, reason, was-up, count, first-ms, last-ms]
    -
      name: socket-get
      doc: List the sockets.
      attribute-set: socket
      dump:
        reply:
          attributes: [local, port, peer, peer-port, inode, uid, sndbuf, rcvbuf, send-charge,
                       recv-queue]
    -
      name: port-get
      doc: List the ports of adapters.
      attribute-set: port
      dump:
        reply:
          attributes: [device, port, fabric, state, mtu, max-wr, max-sge, region-pages]
    -
      name: address-get
      doc: List the local addresses.
      attribute-set: address
      dump:
        reply:
          attributes: [address, ifindex, device, status]
    -
      name: pool-get
      doc: List the region pools.
      attribute-set: pool
      dump:
        reply:
          attributes: [device, clean, registering, in-use, dirty, invalidating, drop, retired,
                       pinned-pages, private-qp, inval-100us, inval-1ms, inval-10ms, inval-100ms,
                       inval-1s, inval-longer]
    -
      name: path-get
      doc: List the path cache.
      attribute-set: path
      dump:
        reply:
          attributes: [device, port, local, peer, pkey, tos, service, sl, rate, mtu, hop-limit,
                       class, flow-label, peer-lid, state]
    -
      name: counter-get
      doc: List the counters.
      attribute-set: counter
      dump:
        reply:
          attributes: [name, value, namespace]
    -
      name: conn-reset
      doc: >-
        Break the QPs of the connections that match all attributes given, or fail with ENOENT if
        none does. With no attribute, break every QP, the private ones of the pools too.
      attribute-set: conn
      flags: [uns-admin-perm]
      do:
        request:
          attributes: [local, peer, tos]
    -
      name: pool-flush
      doc: Destroy the regions that are not in use.
      attribute-set: pool
      flags: [uns-admin-perm]
      do:
        request:
          attributes: []
    -
      name: path-flush
      doc: Empty the path cache.
      attribute-set: path
      flags: [uns-admin-perm]
      do:
        request:
          attributes: []
    -
      name: flow-ntf
      doc: A flow has entered another state.
      attribute-set: event
      mcgrp: monitor
      event:
        attributes: [local, peer, tos, scope, time-ms, state, reason, flow]
    -
      name: peer-ntf
      doc: A connection's peer is up, is down or has restarted.
      attribute-set: event
      mcgrp: monitor
      event:
        attributes: [local, peer, tos, scope, time-ms, state]

mcast-groups:
  list:
    -
      name: monitor
