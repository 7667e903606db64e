# docs/operations.md says what to do about each.
groups:
  - name: pulmonode
    rules:
      - alert: PulmonodeDown
        expr: up{job="pulmonode"} == 0 or absent(up{job="pulmonode"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Pulmonode does not answer. Studies sent to it get no result."}

      - alert: PulmonodeNoWorker
        expr: pulmonode_workers == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No worker is connected."}

      - alert: PulmonodeBrokerDown
        expr: pulmonode_broker_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The broker does not answer, so no analysis starts."}

      - alert: PulmonodeDestinationDown
        expr: pulmonode_destination_up == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Results cannot go to {{ $labels.destination }}."}

      - alert: PulmonodeQueueSlow
        expr: pulmonode_oldest_study_seconds{state=~"queued|analysing"} > 900
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "A study is still {{ $labels.state }}, 15 minutes after its last image."}

      - alert: PulmonodeQueuePaused
        expr: pulmonode_queue_paused == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The queue has been paused for 15 minutes."}

      - alert: PulmonodeDiskFull
        expr: pulmonode_disk_free_bytes < pulmonode_disk_reserve_bytes
        labels: {severity: critical}
        annotations: {summary: "The disk is full, so new images are refused."}

      - alert: PulmonodeAlarm
        expr: pulmonode_alarms{kind!~"broker-down|destination-down|disk-full"} > 0
        labels: {severity: warning}
        annotations: {summary: "The console shows an alarm: {{ $labels.kind }}."}
