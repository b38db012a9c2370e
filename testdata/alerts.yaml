# For `promtool test rules`: a good hub fires nothing, and each fault fires its own alert.
rule_files: [../docs/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="wgjoin-hub", instance="good"}', values: 1+0x90}
      - {series: 'wgjoin_hub_stale{instance="good"}', values: 0+0x90}
      - {series: 'wgjoin_hub_failing_joins{instance="good"}', values: 0+0x86 1 1 1 1}
      - {series: 'wgjoin_hub_nodes{instance="good", state="not-ready"}', values: 0+0x80 1+0x9}
      - {series: 'wgjoin_hub_quiet_instances{instance="good", state="stopped"}', values: 1+0x90}
      - {series: 'wgjoin_hub_pool_addresses{instance="good", state="free"}', values: 11+0x90}
      - {series: 'wgjoin_hub_pool_addresses{instance="good", state="leased"}', values: 89+0x90}
      - {series: 'wgjoin_hub_certificate_days_left{instance="good", node="a"}', values: 200+0x90}
      - {series: 'wgjoin_hub_last_backup_timestamp_seconds{instance="good"}', values: 60+0x90}

      - {series: 'up{job="wgjoin-hub", instance="dead"}', values: 0+0x90}
      - {series: 'wgjoin_hub_stale{instance="no-api"}', values: 1+0x90}
      - {series: 'wgjoin_hub_nodes{instance="no-api", state="not-ready"}', values: 1+0x90}

      - {series: 'wgjoin_hub_stale{instance="bad"}', values: 0+0x90}
      - {series: 'wgjoin_hub_failing_joins{instance="bad"}', values: 2+0x90}
      - {series: 'wgjoin_hub_nodes{instance="bad", state="not-ready"}', values: 1+0x90}
      - {series: 'wgjoin_hub_quiet_instances{instance="bad", state="running"}', values: 1+0x90}
      - {series: 'wgjoin_hub_pool_addresses{instance="bad", state="free"}', values: 9+0x90}
      - {series: 'wgjoin_hub_pool_addresses{instance="bad", state="leased"}', values: 91+0x90}
      - {series: 'wgjoin_hub_certificate_days_left{instance="bad", node="a"}', values: 13+0x90}
      - {series: 'wgjoin_hub_last_backup_timestamp_seconds{instance="bad"}', values: -700000+0x90}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="WgjoinHubDown", instance="dead"}', value: 1}
          - {labels: '{alertname="WgjoinAPIDown", instance="no-api"}', value: 1}
          - {labels: '{alertname="WgjoinJoinsFail", instance="bad"}', value: 1}
          - {labels: '{alertname="WgjoinNodesNotReady", instance="bad"}', value: 1}
          - {labels: '{alertname="WgjoinNodesUnreachable", instance="bad"}', value: 1}
          - {labels: '{alertname="WgjoinAddressesRunOut", instance="bad"}', value: 1}
          - {labels: '{alertname="WgjoinCertificateExpires", instance="bad"}', value: 1}
          - {labels: '{alertname="WgjoinBackupIsOld", instance="bad"}', value: 1}
