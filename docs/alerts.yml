# Sample alert rules for Prometheus. The thresholds are starting points: see monitoring.md.
# The gauges that come from the log are the same on every replica, hence `max`.
groups:
  - name: megusta-service
    rules:
      - alert: MegustaErrors
        expr: >
          sum(rate(megusta_requests_total{status=~"5.."}[5m])) / sum(rate(megusta_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations: {summary: Over 1% of requests fail.}
      - alert: MegustaSlowLists
        expr: >
          histogram_quantile(0.99, sum by (le) (
            rate(megusta_request_duration_seconds_bucket{route="POST /v1/recommendations"}[5m]))) > 0.1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: One list in a hundred takes over 100 ms.}
      - alert: MegustaStale
        expr: max(megusta_stale) > 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "The live store is out of reach, and writes are refused."}
      - alert: MegustaLogLinesDropped
        expr: sum(increase(megusta_log_lines_dropped_total[15m])) > 0
        labels: {severity: ticket}
        annotations: {summary: Lists are not being logged. Check the disk and the database.}

  - name: megusta-quality
    rules:
      - alert: MegustaModelOld
        expr: max(megusta_model_age_seconds) > 7 * 86400
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: No version has been promoted for a week.}
      - alert: MegustaClickRateFell
        expr: max(megusta_click_rate) < 0.7 * max(megusta_click_rate offset 1w) and max(megusta_lists) > 1000
        for: 2h
        labels: {severity: ticket}
        annotations: {summary: Lists lead to 30% fewer clicks than a week ago.}
      - alert: MegustaOrderRateFell
        expr: max(megusta_order_rate) < 0.7 * max(megusta_order_rate offset 1w) and max(megusta_lists) > 5000
        for: 2h
        labels: {severity: ticket}
        annotations: {summary: Lists lead to 30% fewer orders than a week ago.}
      - alert: MegustaUnknownUsers
        expr: max(megusta_unknown_user_share) > 0.5 and max(megusta_lists) > 1000
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: Most lists are for unknown users. Check that the app sends the ids of DATA.}
      - alert: MegustaShortLists
        expr: max(megusta_short_list_share) > 0.2 and max(megusta_lists) > 1000
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "A fifth of the lists are short. Check the filters, the hours and the rules."}
      - alert: MegustaCoverageFell
        expr: max(megusta_coverage) < 0.5 * max(megusta_coverage offset 1w) and max(megusta_lists) > 1000
        for: 2h
        labels: {severity: ticket}
        annotations: {summary: Lists show half as many restaurants as a week ago.}
      - alert: MegustaMiscalibrated
        expr: >
          max(abs(megusta_calibration_predicted - megusta_calibration_observed)) > 0.1
          and max(megusta_calibration_ratings) > 200
        for: 6h
        labels: {severity: ticket}
        annotations: {summary: The scores are ten points away from the share of likes that follow them.}
