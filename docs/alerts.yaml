# Prometheus's alert rules for the hub's metrics. They expect the scrape job to be named wgjoin-hub.
groups:
  - name: wgjoin
    rules:
      - alert: WgjoinHubDown
        expr: up{job="wgjoin-hub"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The hub does not answer, so no worker can join. See: journalctl -u wgjoin-hub"
      - alert: WgjoinAPIDown
        expr: wgjoin_hub_stale == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The Kubernetes API is down, and the states of the nodes are old. See: journalctl -u k3s"
      - alert: WgjoinJoinsFail
        expr: wgjoin_hub_failing_joins > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Joins fail or are refused. For the commonest cause, run: wgjoin doctor"
      - alert: WgjoinNodesNotReady
        expr: wgjoin_hub_nodes{state="not-ready"} > 0 unless ignoring(state) wgjoin_hub_stale == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Some nodes are not Ready, and have not been reaped. See: wgjoin hub nodes"
      - alert: WgjoinNodesUnreachable
        expr: wgjoin_hub_quiet_instances{state="running"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Instances run, and the hub does not hear them. See: wgjoin hub nodes"
      - alert: WgjoinAddressesRunOut
        expr: wgjoin_hub_pool_addresses{state="free"} < ignoring(state) wgjoin_hub_pool_addresses{state="leased"} / 9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 90% of the tunnel's addresses are in use. See: wgjoin hub status"
      - alert: WgjoinCertificateExpires
        expr: wgjoin_hub_server_certificate_days_left < 14 or wgjoin_hub_certificate_days_left < 14
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "k3s has not renewed a certificate that expires within two weeks. Restart it on that machine."
      - alert: WgjoinBackupIsOld
        expr: time() - wgjoin_hub_last_backup_timestamp_seconds > 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "There is no backup from the last week. Run: wgjoin hub backup --with-k3s FILE"
