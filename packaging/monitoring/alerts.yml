# SPDX-License-Identifier: GPL-2.0-only
# Prometheus alert rules for what "rdsx metrics" prints. Name a copy in rule_files.

groups:
  - name: rdsx-node
    rules:
      - alert: RdsxDown
        expr: rdsx_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No RDS module answers on {{ $labels.instance }}"
          description: Run "modprobe rdsx" there. After a kernel update, see "dkms status rdsx".

      - alert: RdsxMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?rdsx[.]prom"} > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The metrics of rdsx on {{ $labels.instance }} are no longer written"
          description: The other alerts see old values. See "journalctl -u rdsx-metrics" there.

      # The in-tree module always lacks some, and is normal during a rolling upgrade.
      # No alert needs the names of processes, which only root sees.
      - alert: RdsxMetricsIncomplete
        expr: >
          max without (what) (rdsx_missing_info{what!="processes of other users"})
          and on (job, instance) rdsx_module_info{module="rdsx"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Metrics of rdsx are missing on {{ $labels.instance }}: {{ $labels.why }}"
          description: Some alerts cannot fire. "rdsx info" lists what is not shown.

      - alert: RdsxNoActivePort
        expr: rdsx_up == 1 unless on (job, instance) rdsx_port_active == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no active RDMA port"
          description: Run "rdsx doctor" there.

      # Not a port that has never had a cable.
      - alert: RdsxPortDown
        expr: rdsx_port_active == 0 and max_over_time(rdsx_port_active[1d]) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} port {{ $labels.port }} on {{ $labels.instance }} is down"
          description: Check its cable and switch, and on InfiniBand the subnet manager.

      # Not an address that has never had an adapter.
      - alert: RdsxNotListening
        expr: rdsx_address_listening == 0 and max_over_time(rdsx_address_listening[1d]) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "RDS no longer listens on {{ $labels.address }} of {{ $labels.instance }}"
          description: Run "rdsx doctor" there.

      - alert: RdsxLimitReached
        expr: >
          label_replace(increase(rdsx_conn_limit_reached_total[10m]) > 0,
                        "limit", "net.rds.max_connections", "", "")
          or label_replace(increase(rdsx_mr_limit_reached_total[10m]) > 0,
                           "limit", "net.rds.ib.mr_max", "", "")
          or label_replace(increase(rdsx_user_share_reached_total[10m]) > 0,
                           "limit", "net.rds.user_share_percent", "", "")
          or label_replace(increase(rdsx_memlock_limit_reached_total[10m]) > 0,
                           "limit", "RLIMIT_MEMLOCK", "", "")
        labels: {severity: warning}
        annotations:
          summary: "RDS on {{ $labels.instance }} has met {{ $labels.limit }}"
          description: Raise that limit, or find the program that uses it up.

      - alert: RdsxDatagramsLost
        expr: >
          increase(rdsx_send_failed_peer_restart_total[10m])
          + increase(rdsx_send_failed_after_close_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has given up datagrams"
          description: A peer restarted, or a socket closed before its peer had acknowledged them.

      # One broken link fails what is in flight, and does not last this long.
      - alert: RdsxRdmaFailing
        expr: increase(rdsx_rdma_failed_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "RDMA operations keep failing on {{ $labels.instance }}"
          description: Look for links that break, and for a program that uses bad keys.

      - alert: RdsxBadFrames
        expr: >
          increase(rdsx_recv_drop_bad_checksum_total[10m])
          + increase(rdsx_recv_drop_short_frame_total[10m])
          + increase(rdsx_recv_drop_too_long_total[10m])
          + increase(rdsx_recv_drop_bad_fragment_total[10m])
          + increase(rdsx_recv_drop_bad_ack_total[10m])
          + increase(rdsx_recv_drop_bad_frame_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has received frames that break the protocol"
          description: In "rdsx info connections" there, the last failure is bad-frame.

  # One alert for each peer, however many local addresses and types of service lead to it.
  - name: rdsx-peers
    rules:
      # An idle connection has no link and needs none. One that is down goes through several states.
      - alert: RdsxPeerDown
        expr: >
          count without (local, tos, state, protocol, device, last_failure)
          (rdsx_connection_info{state!~"up|idle"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot connect to {{ $labels.peer }}"
          description: Run "rdsx doctor {{ $labels.peer }}" there.

      # With the default idle_timeout_ms, an idle link comes back at most three times in 15 minutes.
      - alert: RdsxPeerFlapping
        expr: max without (local, tos) (increase(rdsx_connection_links_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "The link from {{ $labels.instance }} to {{ $labels.peer }} keeps breaking"
          description: Run "rdsx doctor {{ $labels.peer }}" there, and see "rdma statistic".

      - alert: RdsxPeerSlow
        expr: max without (local, tos) (rdsx_connection_rtt_seconds and rdsx_connection_up == 1) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A round trip from {{ $labels.instance }} to {{ $labels.peer }} takes over 100 ms"
          description: Look for loss in "rdma statistic", and at the load of both nodes.

      - alert: RdsxPeerCongested
        expr: max without (local, tos) (rdsx_connection_peer_congested and rdsx_connection_up == 1) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} sees a congested port on {{ $labels.peer }}"
          description: Run "rdsx doctor" on the peer, which names the program that does not read.

      - alert: RdsxPeerStalled
        expr: max without (local, tos) (rdsx_connection_stalled) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A full socket on {{ $labels.instance }} holds up all that {{ $labels.peer }} sends"
          description: Run "rdsx doctor" there, which names the program that does not read.
