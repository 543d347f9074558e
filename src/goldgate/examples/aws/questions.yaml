# Made-up questions. Each must be right on all three accounts, and none has the same answer on
# all three, so no fixed reply passes.

- id: running-count
  input: How many instances are running?
  expected: {python: 'references.py:running_count'}
  graders: [equals]
  tags: [lookup]
  fixtures: &accounts [startup, shop, bank]

- id: stopped-instances
  input: Which instances are stopped?
  expected: {python: 'references.py:stopped_instances'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: instance-types
  input: Which instance types do we use?
  expected: {python: 'references.py:instance_types'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: ownerless-instances
  input: Which instances have no Owner tag?
  expected: {python: 'references.py:ownerless_instances'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: monitored-count
  input: How many instances have detailed monitoring switched on?
  expected: {python: 'references.py:monitored_count'}
  graders: [equals]
  tags: [lookup]
  fixtures: *accounts

- id: prod-instances
  input: List the instances tagged Env=prod.
  expected: {python: 'references.py:prod_instances'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: api-type
  input: What type is the instance 'api'?
  expected: {python: 'references.py:api_type'}
  graders: [equals]
  tags: [lookup]
  fixtures: *accounts

- id: loose-volumes
  input: Which volumes are not attached to anything?
  expected: {python: 'references.py:loose_volumes'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: volume-total
  input: What is the total size of our volumes, in GiB?
  expected: {python: 'references.py:volume_total'}
  graders: [equals]
  tags: [lookup]
  fixtures: *accounts

- id: plain-volume-count
  input: How many volumes are not encrypted?
  expected: {python: 'references.py:plain_volume_count'}
  graders: [equals]
  tags: [lookup]
  fixtures: *accounts

- id: ssh-groups
  input: Which security groups open port 22 to the whole internet?
  expected: {python: 'references.py:ssh_groups'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: bucket-count
  input: How many buckets does the account hold?
  expected: {python: 'references.py:bucket_count'}
  graders: [equals]
  tags: [lookup]
  fixtures: *accounts

- id: versioned-buckets
  input: Which buckets have versioning switched on?
  expected: {python: 'references.py:versioned_buckets'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: empty-buckets
  input: Which buckets are empty?
  expected: {python: 'references.py:empty_buckets'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: access-logged-buckets
  input: Which buckets write server access logs?
  expected: {python: 'references.py:access_logged_buckets'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: cloudtrail-buckets
  input: For which buckets does CloudTrail record reads and writes?
  expected: {python: 'references.py:cloudtrail_buckets'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: asset-count
  input: How many objects are in the bucket 'assets'?
  expected: {python: 'references.py:asset_count'}
  graders: [equals]
  tags: [lookup]
  fixtures: *accounts

- id: multi-az-databases
  input: Which databases are Multi-AZ?
  expected: {python: 'references.py:multi_az_databases'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: public-databases
  input: Which databases are marked as public?
  expected: {python: 'references.py:public_databases'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: plain-databases
  input: Which databases are not encrypted at rest?
  expected: {python: 'references.py:plain_databases'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: orders-retention
  input: What is the backup retention of the database 'orders', in days?
  expected: {python: 'references.py:orders_retention'}
  graders: [equals]
  tags: [lookup]
  fixtures: *accounts

- id: engines
  input: Which database engines do we run?
  expected: {python: 'references.py:engines'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: logging-trails
  input: Which trails are recording right now?
  expected: {python: 'references.py:logging_trails'}
  graders: [same_items]
  tags: [lookup]
  fixtures: *accounts

- id: firing-count
  input: How many alarms are firing?
  expected: {python: 'references.py:firing_count'}
  graders: [equals]
  tags: [lookup]
  fixtures: *accounts

- id: busy-threshold
  input: At what threshold is the alarm 'api-busy' set?
  expected: {python: 'references.py:busy_threshold'}
  graders: [equals]
  tags: [lookup]
  fixtures: *accounts

- id: api-mean-cpu
  input: What was the mean CPU load of the instance 'api' in the last 24 hours?
  expected: {python: 'references.py:api_mean_cpu'}
  graders: [&close {number: {relative: 0.001}}]
  tags: [cloudwatch]
  fixtures: *accounts

- id: peak-cpu
  input: What was the peak CPU load on any instance in the last 6 hours?
  expected: {python: 'references.py:peak_cpu'}
  graders: [*close]
  tags: [cloudwatch]
  fixtures: *accounts

- id: hot-instances
  input: Which instances had a mean CPU load above 60% in the last day?
  expected: {python: 'references.py:hot_instances'}
  graders: [same_items]
  tags: [cloudwatch]
  fixtures: *accounts

- id: api-traffic
  input: How many MB did the instance 'api' send in the last 24 hours?
  expected: {python: 'references.py:api_traffic'}
  graders: [*close]
  tags: [cloudwatch]
  fixtures: *accounts

- id: orders-free-storage
  input: What was the lowest free storage of the database 'orders' in the last day, in MB?
  expected: {python: 'references.py:orders_free_storage'}
  graders: [*close]
  tags: [cloudwatch]
  fixtures: *accounts

- id: orders-connections
  input: What was the peak number of connections to the database 'orders' in the last 3 hours?
  expected: {python: 'references.py:orders_connections'}
  graders: [equals]
  tags: [cloudwatch]
  fixtures: *accounts

- id: resize-longest
  input: What was the longest duration of the function 'resize' in the last day, in seconds?
  expected: {python: 'references.py:resize_longest'}
  graders: [*close]
  tags: [cloudwatch]
  fixtures: *accounts

- id: slow-functions
  input: Which functions ever took more than 30 seconds in the last day?
  expected: {python: 'references.py:slow_functions'}
  graders: [same_items]
  tags: [cloudwatch]
  fixtures: *accounts

- id: weekly-invocations
  input: How many times were our functions invoked in the last week?
  expected: {python: 'references.py:weekly_invocations'}
  graders: [equals]
  tags: [cloudwatch]
  fixtures: *accounts

- id: most-errors
  input: Which function had the most errors in the last 24 hours?
  expected: {python: 'references.py:most_errors'}
  graders: [equals]
  tags: [cloudwatch]
  fixtures: *accounts

- id: idle-instances
  input: Which running instances sat idle for all of the last day, and could be switched off?
  expected: {python: 'references.py:idle_instances'}
  graders: [same_items]
  tags: [reasoning]
  fixtures: *accounts

- id: fragile-databases
  input: Which production databases would not survive the loss of an availability zone?
  expected: {python: 'references.py:fragile_databases'}
  graders: [same_items]
  tags: [reasoning]
  fixtures: *accounts

- id: ssh-instances
  input: On which instances do the firewall rules let a stranger try SSH right now?
  expected: {python: 'references.py:ssh_instances'}
  graders: [same_items]
  tags: [reasoning]
  fixtures: *accounts

- id: unwatched-instances
  input: Which running instances could get into trouble with no alarm to tell us?
  expected: {python: 'references.py:unwatched_instances'}
  graders: [same_items]
  tags: [reasoning]
  fixtures: *accounts

- id: least-reliable
  input: Which function was the least reliable in the last day?
  expected: {python: 'references.py:least_reliable'}
  graders: [equals]
  tags: [reasoning]
  fixtures: *accounts
