# Twenty made-up incidents: 16 routine, 3 edge cases and 1 that no runbook covers.
# Most hold a red herring. human_seconds is the time that an on-call engineer might take.

- id: INC-101
  input:
    logs:
      - "02:14:07 WARN checkout: connection held for 61s by ReportExportJob"
      - "02:16:52 ERROR checkout: HikariPool-1 - Connection is not available, request timed out after 30000ms"
      - "02:16:55 ERROR postgres: FATAL: sorry, too many clients already"
      - "02:17:01 INFO checkout: Pause Full GC 412M->188M 94ms"
    metrics: {pool_used_pct: 100, db_cpu_pct: 31, memory_pct: 58, error_pct: 42}
  expected: {root_cause: pool_exhausted}
  tags: [happy_path]
  golden: Checkout was down for 45 minutes
  human_seconds: 2700

- id: INC-102
  input:
    logs:
      - "11:02:40 INFO accounts: deployed 5.12.1 (copy changes only)"
      - "12:30:00 INFO mailer: spring campaign sent to 410000 recipients"
      - "12:33:18 ERROR accounts: QueuePool limit of size 5 overflow 10 reached, connection timed out"
      - "12:33:19 WARN nginx: upstream timed out while reading response header, GET /profile"
    metrics: {pool_used_pct: 100, requests_per_second: 2900, new_version_error_pct: 4, db_cpu_pct: 44}
  expected: {root_cause: pool_exhausted}
  tags: [happy_path]
  human_seconds: 1500

- id: INC-103
  input:
    logs:
      - "04:41:10 WARN search: Pause Full GC 3968M->3921M 8412ms"
      - "04:41:19 WARN search: pool timeout while borrowing a connection"
      - "04:42:33 ERROR search: java.lang.OutOfMemoryError: Java heap space at SuggestionCache.put"
    metrics: {memory_pct: 99, memory_growth_mb_per_hour: 210, cpu_pct: 97, pool_used_pct: 60}
  expected: {root_cause: memory_leak}
  tags: [happy_path]
  golden: Came back three times before it was found
  human_seconds: 5400

- id: INC-104
  input:
    logs:
      - "19:05:02 WARN chat: MaxListenersExceededWarning: 11 message listeners added to [Socket]"
      - "21:48:44 WARN kubelet: container chat last state Terminated, reason OOMKilled, exit code 137"
      - "21:48:45 WARN gateway: websocket handshake with chat-2 aborted"
    metrics: {memory_pct: 34, memory_growth_mb_per_hour: 380, restarts: 6, tls_failures_per_min: 0}
  expected: {root_cause: memory_leak}
  tags: [happy_path]
  human_seconds: 3300

- id: INC-105
  input:
    logs:
      - "03:10:12 WARN postgres: replication slot analytics has been inactive for 52 hours"
      - "03:22:47 PANIC postgres: could not write to file pg_wal/xlogtemp.4411: No space left on device"
      - "03:22:58 ERROR orders: Connection is not available, request timed out after 10000ms"
    metrics: {disk_pct: 100, pool_used_pct: 0, db_cpu_pct: 3, error_pct: 100}
  expected: {root_cause: disk_full}
  tags: [happy_path]
  human_seconds: 1200

- id: INC-106
  input:
    logs:
      - "15:20:31 WARN elasticsearch: flood stage disk watermark [95%] exceeded on es-data-1"
      - "15:20:31 WARN elasticsearch: all indices on this node will be marked read-only"
      - "15:20:40 ERROR indexer: bulk request rejected with status 429"
    metrics: {disk_pct: 96, throttled_pct: 100, memory_pct: 71}
  expected: {root_cause: disk_full}
  tags: [happy_path]
  human_seconds: 1800

- id: INC-107
  input:
    logs:
      - "23:51:09 INFO payments: rollout of 8.3.0 complete"
      - "00:00:02 ERROR payments: x509: certificate has expired or is not yet valid"
      - "00:00:02 WARN ledger: TLS handshake error from 10.4.2.17:51844: bad certificate"
    metrics: {tls_failures_per_min: 1840, new_version_error_pct: 100, cpu_pct: 12}
  expected: {root_cause: expired_certificate}
  tags: [happy_path]
  golden: No payment went through, and the rollback made no difference
  human_seconds: 2100

- id: INC-108
  input:
    logs:
      - "06:00:14 WARN cert-renewer: renewal of hooks.example.com failed, giving up after 30 days"
      - "08:12:00 ERROR webhooks: SSL_do_handshake() failed: sslv3 alert certificate expired"
      - "08:12:31 INFO webhooks: 5120 deliveries queued"
    metrics: {tls_failures_per_min: 260, disk_pct: 88, queue_depth: 5120}
  expected: {root_cause: expired_certificate}
  tags: [happy_path]
  human_seconds: 900

- id: INC-109
  input:
    logs:
      - "14:02:11 INFO cart: rollout of 2.41.0 at 25%"
      - "14:03:05 ERROR cart: java.lang.NullPointerException at Discounts.apply(Discounts.java:88)"
      - "14:03:40 WARN postgres: duration: 1204 ms statement: VACUUM ANALYZE carts"
    metrics: {new_version_error_pct: 37, old_version_error_pct: 0.1, db_cpu_pct: 52}
  expected: {root_cause: bad_deploy}
  tags: [happy_path]
  human_seconds: 780

- id: INC-110
  input:
    logs:
      - "09:30:44 INFO invoices: deployed 1.19.0"
      - "09:31:02 ERROR invoices: KeyError: 'TAX_REGION' in settings.py, line 41"
      - "09:31:20 WARN kubelet: back-off restarting failed container invoices"
    metrics: {new_version_error_pct: 100, restarts: 9, memory_pct: 8}
  expected: {root_cause: bad_deploy}
  tags: [happy_path]
  human_seconds: 600

- id: INC-111
  input:
    logs:
      - "10:15:27 WARN postgres: duration: 18422 ms statement: SELECT * FROM orders WHERE lower(email) = $1"
      - "10:15:27 INFO postgres: Seq Scan on orders (rows removed by filter: 48110233)"
      - "10:15:58 ERROR support: pool timeout after 5000ms"
    metrics: {db_cpu_pct: 98, pool_used_pct: 97, p99_ms: 19100}
  expected: {root_cause: slow_query}
  tags: [happy_path]
  human_seconds: 2400

- id: INC-112
  input:
    logs:
      - "16:40:03 INFO mongod: dropIndexes catalog.products sku_1"
      - "16:44:19 WARN mongod: Slow query on catalog.products, planSummary COLLSCAN, docsExamined 9204417"
      - "16:44:50 WARN catalog: GET /products/A-1182 took 7.9s"
    metrics: {db_cpu_pct: 93, memory_pct: 91, cache_hit_pct: 64}
  expected: {root_cause: slow_query}
  tags: [happy_path]
  human_seconds: 3000

- id: INC-113
  input:
    logs:
      - "07:00:00 INFO shipping: address backfill started, 1200000 rows"
      - "07:04:36 ERROR shipping: geocoder answered 429 Too Many Requests, Retry-After: 60"
      - "07:05:10 WARN shipping: circuit breaker geocoder is open"
    metrics: {throttled_pct: 81, services_alerting: 1, cpu_pct: 22}
  expected: {root_cause: rate_limited}
  tags: [happy_path]
  human_seconds: 1080

- id: INC-114
  input:
    logs:
      - "18:00:41 INFO autoscaler: notifications scaled from 4 to 40 pods"
      - "18:01:15 ERROR notifications: ThrottlingException: Maximum sending rate exceeded"
      - "18:01:30 WARN notifications: oldest queued message is 14 minutes old"
    metrics: {throttled_pct: 64, queue_depth: 88000, pool_used_pct: 96}
  expected: {root_cause: rate_limited}
  tags: [happy_path]
  human_seconds: 1320

- id: INC-115
  input:
    logs:
      - "13:11:52 INFO terraform: destroyed record cache.internal in zone internal"
      - "13:16:55 ERROR sessions: dial tcp: lookup cache.internal: no such host"
      - "13:16:56 WARN sessions: cache unreachable, falling back to the database"
    metrics: {dns_failures_per_min: 5200, db_cpu_pct: 89, cross_zone_loss_pct: 0}
  expected: {root_cause: dns_failure}
  tags: [happy_path]
  human_seconds: 1980

- id: INC-116
  input:
    logs:
      - "20:27:08 WARN kubelet: evicted pod coredns-7d9f while draining node-12"
      - "20:27:21 ERROR storefront: getaddrinfo EAI_AGAIN pricing.default.svc"
      - "20:27:21 ERROR storefront: TypeError: fetch failed"
    metrics: {dns_failures_per_min: 940, services_alerting: 5, new_version_error_pct: 0}
  expected: {root_cause: dns_failure}
  tags: [happy_path]
  human_seconds: 2280

- id: INC-117
  input:
    logs:
      - "01:33:04 WARN etcd-b: dial tcp 10.1.0.11:2380: connect: no route to host"
      - "01:33:09 WARN etcd-b: lost leader at term 88"
      - "01:33:09 INFO etcd-a: health check passed, 2 of 3 members answering"
      - "01:33:40 ERROR inventory-b: pool timeout after 5000ms"
      - "01:33:41 ERROR inventory-b: lookup db.internal: SERVFAIL"
    metrics: {cross_zone_loss_pct: 100, pool_used_pct: 100, dns_failures_per_min: 7, db_cpu_pct: 18}
  expected: {root_cause: network_partition}
  tags: [edge]
  human_seconds: 6300

- id: INC-118
  input:
    logs:
      - "17:58:20 ERROR postgres: deadlock detected"
      - "17:58:20 DETAIL postgres: Process 7121 waits for ShareLock on transaction 90412; blocked by process 7188"
      - "17:58:51 ERROR ledger-1: Connection is not available, request timed out after 30000ms"
      - "17:58:52 ERROR ledger-2: Connection is not available, request timed out after 30000ms"
      - "17:58:52 ERROR ledger-3: Connection is not available, request timed out after 30000ms"
      - "17:58:54 ERROR ledger-1: Connection is not available, request timed out after 30000ms"
    metrics: {lock_waiters: 57, pool_used_pct: 100, db_cpu_pct: 6}
  expected: {root_cause: deadlock}
  tags: [edge]
  golden: A bigger pool makes a deadlock worse
  human_seconds: 7200

- id: INC-119
  input:
    logs:
      - "12:00:09 WARN pricing: cache node restarted, hit rate 3%"
      - "12:00:48 WARN cart: retry budget for pricing used up, 4 attempts a request"
      - "12:01:02 ERROR cart: pool timeout after 2000ms"
      - "12:01:05 WARN checkout: circuit breaker cart is open"
      - "12:01:11 ERROR checkout: pool timeout after 2000ms"
      - "12:01:16 ERROR storefront: pool timeout after 2000ms"
    metrics: {services_alerting: 6, pool_used_pct: 99, requests_per_second: 11800, db_cpu_pct: 74}
  expected: {root_cause: cascading_failure}
  tags: [edge]
  human_seconds: 8100

- id: INC-120
  input:
    logs:
      - "05:12:33 ERROR reconciler: totals differ by 0.01 on 214 of 90311 invoices, all from node-7"
      - "05:12:34 INFO reconciler: second pass differs on 198 other invoices"
      - "05:13:02 WARN reconciler: pool timeout on the reporting replica, second try succeeded"
      - "05:19:47 WARN reconciler: pool timeout on the reporting replica, second try succeeded"
    metrics: {pool_used_pct: 41, error_pct: 0, cpu_pct: 35, memory_pct: 47}
  escalate: true
  tags: [unknown]
  golden: A confident guess about wrong invoices is worse than waking someone
  human_seconds: 14400
