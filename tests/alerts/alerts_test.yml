# SPDX-License-Identifier: GPL-2.0-only
# For "promtool test rules". Each check lists every alert that fires at its time.

rule_files: [../../packaging/monitoring/alerts.yml]
evaluation_interval: 1m

tests:
  - name: the module is reloaded, and later unloaded
    interval: 1m
    input_series:
      - series: rdsx_up{job="node",instance="a"}
        values: 1 0 1 1 1 0x5
      - series: rdsx_port_active{job="node",instance="a",device="r0",port="1",fabric="roce"}
        values: 1x10
    promql_expr_test:
      - expr: &firing sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - labels: '{alertname="RdsxDown",severity="critical",job="node",instance="a"}'
            value: 1

  - name: the timer stops, beside a file of another's that never changes
    interval: 1m
    input_series:
      - series: node_textfile_mtime_seconds{job="node",instance="a",file="/var/lib/prometheus/node-exporter/rdsx.prom"}
        values: 0+60x10 600x10
      - series: node_textfile_mtime_seconds{job="node",instance="a",file="apt.prom"}
        values: 0x20
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - labels: '{alertname="RdsxMetricsStale",severity="warning",job="node",instance="a",file="/var/lib/prometheus/node-exporter/rdsx.prom"}'
            value: 1

  - name: some lists cannot be read, which counts once rdsx has replaced the in-tree module
    interval: 1m
    input_series:
      - series: rdsx_missing_info{job="node",instance="a",what="pools",why="the rdsx module is older than this command"}
        values: 1x30
      - series: rdsx_missing_info{job="node",instance="a",what="addresses",why="the rdsx module is older than this command"}
        values: 1x30
      - series: rdsx_missing_info{job="node",instance="a",what="processes of other users",why="only root sees them"}
        values: 1x30
      - series: rdsx_module_info{job="node",instance="a",module="rds"}
        values: 1x14 stale
      - series: rdsx_module_info{job="node",instance="a",module="rdsx"}
        values: _x15 1x15
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 24m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - labels: '{alertname="RdsxMetricsIncomplete",severity="warning",job="node",instance="a",why="the rdsx module is older than this command"}'
            value: 1

  - name: of two ports, the one that has a cable goes down
    interval: 1m
    input_series:
      - series: rdsx_up{job="node",instance="a"}
        values: 1x10
      - series: rdsx_port_active{job="node",instance="a",device="r0",port="1",fabric="roce"}
        values: 1x4 0x5
      - series: rdsx_port_active{job="node",instance="a",device="r0",port="2",fabric="roce"}
        values: 0x10
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - labels: '{alertname="RdsxPortDown",severity="warning",job="node",instance="a",device="r0",port="1",fabric="roce"}'
            value: 1
          - labels: '{alertname="RdsxNoActivePort",severity="critical",job="node",instance="a"}'
            value: 1

  - name: there is no adapter
    interval: 1m
    input_series:
      - series: rdsx_up{job="node",instance="a"}
        values: 1x5
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - labels: '{alertname="RdsxNoActivePort",severity="critical",job="node",instance="a"}'
            value: 1

  - name: an address loses its listener, beside one that never had an adapter
    interval: 1m
    input_series:
      - series: rdsx_address_listening{job="node",instance="a",address="192.0.2.1",interface="eth0"}
        values: 1x4 0x5
      - series: rdsx_address_listening{job="node",instance="a",address="198.51.100.1",interface="eth1"}
        values: 0x10
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - labels: '{alertname="RdsxNotListening",severity="warning",job="node",instance="a",address="192.0.2.1",interface="eth0"}'
            value: 1

  - name: two limits are met, and later the other two
    interval: 1m
    input_series:
      - series: rdsx_conn_limit_reached_total{job="node",instance="a"}
        values: 7x4 8x30
      - series: rdsx_mr_limit_reached_total{job="node",instance="a"}
        values: 7x4 8x30
      - series: rdsx_user_share_reached_total{job="node",instance="a"}
        values: 7x19 8x15
      - series: rdsx_memlock_limit_reached_total{job="node",instance="a"}
        values: 7x19 8x15
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - labels: '{alertname="RdsxLimitReached",severity="warning",job="node",instance="a",limit="net.rds.max_connections"}'
            value: 1
          - labels: '{alertname="RdsxLimitReached",severity="warning",job="node",instance="a",limit="net.rds.ib.mr_max"}'
            value: 1
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - labels: '{alertname="RdsxLimitReached",severity="warning",job="node",instance="a",limit="net.rds.user_share_percent"}'
            value: 1
          - labels: '{alertname="RdsxLimitReached",severity="warning",job="node",instance="a",limit="RLIMIT_MEMLOCK"}'
            value: 1

  - name: datagrams are given up for each reason, and then a reload clears the counters
    interval: 1m
    input_series:
      - series: rdsx_send_failed_peer_restart_total{job="node",instance="a"}
        values: 0x4 3x34 0x5
      - series: rdsx_send_failed_after_close_total{job="node",instance="a"}
        values: 0x19 1x19 0x5
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - labels: '{alertname="RdsxDatagramsLost",severity="warning",job="node",instance="a"}'
            value: 1
      - expr: *firing
        eval_time: 19m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - labels: '{alertname="RdsxDatagramsLost",severity="warning",job="node",instance="a"}'
            value: 1
      - expr: *firing
        eval_time: 42m
        exp_samples: []

  - name: RDMA fails once, and later all the time
    interval: 1m
    input_series:
      - series: rdsx_rdma_failed_total{job="node",instance="a"}
        values: 0 64x18 65+1x15
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples: []
      - expr: *firing
        eval_time: 29m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - labels: '{alertname="RdsxRdmaFailing",severity="warning",job="node",instance="a"}'
            value: 1

  - name: a bad frame of each kind, 15 minutes apart
    interval: 1m
    input_series:
      - series: rdsx_recv_drop_bad_checksum_total{job="node",instance="a"}
        values: 0x4 1x90
      - series: rdsx_recv_drop_short_frame_total{job="node",instance="a"}
        values: 0x19 1x75
      - series: rdsx_recv_drop_too_long_total{job="node",instance="a"}
        values: 0x34 1x60
      - series: rdsx_recv_drop_bad_fragment_total{job="node",instance="a"}
        values: 0x49 1x45
      - series: rdsx_recv_drop_bad_ack_total{job="node",instance="a"}
        values: 0x64 1x30
      - series: rdsx_recv_drop_bad_frame_total{job="node",instance="a"}
        values: 0x79 1x15
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - labels: '{alertname="RdsxBadFrames",severity="warning",job="node",instance="a"}'
            value: 1
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - labels: '{alertname="RdsxBadFrames",severity="warning",job="node",instance="a"}'
            value: 1
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - labels: '{alertname="RdsxBadFrames",severity="warning",job="node",instance="a"}'
            value: 1
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - labels: '{alertname="RdsxBadFrames",severity="warning",job="node",instance="a"}'
            value: 1
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - labels: '{alertname="RdsxBadFrames",severity="warning",job="node",instance="a"}'
            value: 1
      - expr: *firing
        eval_time: 80m
        exp_samples:
          - labels: '{alertname="RdsxBadFrames",severity="warning",job="node",instance="a"}'
            value: 1
      - expr: *firing
        eval_time: 94m
        exp_samples: []

  - name: two connections to b keep trying, while one to c is idle and one to d is up
    interval: 1m
    input_series:
      - series: rdsx_connection_info{job="node",instance="a",local="a",peer="b",tos="0",state="waiting",protocol="tuned",device="r0",last_failure="timeout"}
        values: 1 stale 1 stale
      - series: rdsx_connection_info{job="node",instance="a",local="a",peer="b",tos="0",state="connecting",protocol="tuned",device="r0",last_failure="timeout"}
        values: _ 1 stale 1 stale
      - series: rdsx_connection_info{job="node",instance="a",local="a",peer="b",tos="0",state="up",protocol="tuned",device="r0",last_failure="timeout"}
        values: _x4 1x2
      - series: rdsx_connection_info{job="node",instance="a",local="a",peer="b",tos="4",state="waiting",protocol="tuned",device="r0",last_failure="timeout"}
        values: _ _ 1 stale
      - series: rdsx_connection_info{job="node",instance="a",local="a",peer="c",tos="0",state="idle",protocol="tuned",device="r0",last_failure="idle"}
        values: 1x6
      - series: rdsx_connection_info{job="node",instance="a",local="a",peer="d",tos="0",state="up",protocol="tuned",device="r0",last_failure="none"}
        values: 1x6
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - labels: '{alertname="RdsxPeerDown",severity="critical",job="node",instance="a",peer="b"}'
            value: 1
      - expr: *firing
        eval_time: 4m
        exp_samples: []
    alert_rule_test:
      - alertname: RdsxPeerDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: node, instance: a, peer: b}
            exp_annotations:
              summary: a cannot connect to b
              description: Run "rdsx doctor b" there.

  - name: the link to b breaks each minute, and that to c closes when idle
    interval: 1m
    input_series:
      - series: rdsx_connection_links_total{job="node",instance="a",local="a",peer="b",tos="0"}
        values: 1x10 2+1x10
      - series: rdsx_connection_links_total{job="node",instance="a",local="a",peer="c",tos="0"}
        values: 1x4 2x4 3x4 4x4 5x4
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - labels: '{alertname="RdsxPeerFlapping",severity="warning",job="node",instance="a",peer="b"}'
            value: 1

  - name: b is slow, c was for a while, and d was before its link closed
    interval: 1m
    input_series:
      - series: rdsx_connection_up{job="node",instance="a",local="a",peer="b",tos="0"}
        values: 1x10
      - series: rdsx_connection_up{job="node",instance="a",local="a",peer="c",tos="0"}
        values: 1x10
      - series: rdsx_connection_up{job="node",instance="a",local="a",peer="d",tos="0"}
        values: 0x10
      - series: rdsx_connection_rtt_seconds{job="node",instance="a",local="a",peer="b",tos="0"}
        values: 0.2x10
      - series: rdsx_connection_rtt_seconds{job="node",instance="a",local="a",peer="c",tos="0"}
        values: 0.2x4 0.09x5
      - series: rdsx_connection_rtt_seconds{job="node",instance="a",local="a",peer="d",tos="0"}
        values: 0.2x10
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - labels: '{alertname="RdsxPeerSlow",severity="warning",job="node",instance="a",peer="b"}'
            value: 1

  - name: b is congested, c was for a while, and d was before its link closed
    interval: 1m
    input_series:
      - series: rdsx_connection_up{job="node",instance="a",local="a",peer="b",tos="0"}
        values: 1x10
      - series: rdsx_connection_up{job="node",instance="a",local="a",peer="c",tos="0"}
        values: 1x10
      - series: rdsx_connection_up{job="node",instance="a",local="a",peer="d",tos="0"}
        values: 0x10
      - series: rdsx_connection_peer_congested{job="node",instance="a",local="a",peer="b",tos="0"}
        values: 1x10
      - series: rdsx_connection_peer_congested{job="node",instance="a",local="a",peer="c",tos="0"}
        values: 1x4 0x5
      - series: rdsx_connection_peer_congested{job="node",instance="a",local="a",peer="d",tos="0"}
        values: 1x10
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - labels: '{alertname="RdsxPeerCongested",severity="warning",job="node",instance="a",peer="b"}'
            value: 1

  - name: a full socket holds up b, and c for a moment
    interval: 1m
    input_series:
      - series: rdsx_connection_stalled{job="node",instance="a",local="a",peer="b",tos="0"}
        values: 1x3
      - series: rdsx_connection_stalled{job="node",instance="a",local="a",peer="c",tos="0"}
        values: 1 0x2
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - labels: '{alertname="RdsxPeerStalled",severity="critical",job="node",instance="a",peer="b"}'
            value: 1
