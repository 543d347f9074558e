"""The right answers, read from the trial's own account at trial time.

One plain function a question. They share no code with the agent, so that a mistake in one shows
against the other: filters run on the server, and metrics come through GetMetricData.
"""

import threading
from datetime import timedelta
from functools import cache, lru_cache
from typing import Any

import boto3
import jmespath

_session = cache(boto3.Session)
_lock = threading.Lock()
NAME = "Tags[?Key=='Name'] | [0].Value"
RUNNING = {"instance-state-name": "running"}


@lru_cache(maxsize=32)
def _client(service: str, **address: str) -> Any:
    with _lock:
        return _session().client(service, **address)


def _ask(ctx: Any, call: str, query: str, **args: Any) -> Any:
    service, method = call.split(".")
    return jmespath.search(query, getattr(_client(service, **ctx.sandboxes["aws"]), method)(**args))


def _filters(wanted: dict[str, str]) -> list[dict[str, Any]]:
    return [{"Name": name, "Values": [value]} for name, value in wanted.items()]


def _instances(ctx: Any, wanted: dict[str, str], part: str = NAME) -> Any:
    query = f"map(&({part}), Reservations[].Instances[])"
    return _ask(ctx, "ec2.describe_instances", query, Filters=_filters(wanted))


def _ids(ctx: Any, wanted: dict[str, str]) -> dict[str, str]:
    return dict(_instances(ctx, wanted, f"[{NAME}, InstanceId]"))


def _databases(ctx: Any, query: str) -> Any:
    return _ask(ctx, "rds.describe_db_instances", f"DBInstances{query}")


def _buckets(ctx: Any) -> Any:
    return _ask(ctx, "s3.list_buckets", "Buckets[].Name")


def _buckets_where(ctx: Any, call: str, query: str) -> list[str]:
    return [name for name in _buckets(ctx) if _ask(ctx, call, query, Bucket=name)]


def _series(ctx: Any, metric: str, stat: str, hours: int, of: dict[str, str]) -> dict[str, float]:
    """One figure for each name in `of` that has data, over the whole window."""
    namespace, name, dimension = metric.split()
    queries = [
        {
            "Id": f"q{number}",
            "Label": label,
            "MetricStat": {
                "Metric": {
                    "Namespace": namespace,
                    "MetricName": name,
                    "Dimensions": [{"Name": dimension, "Value": value}],
                },
                "Period": hours * 3600,
                "Stat": stat,
            },
        }
        for number, (label, value) in enumerate(of.items())
    ]
    found = _ask(
        ctx,
        "cloudwatch.get_metric_data",
        "MetricDataResults[?Values].[Label, Values[0]]",
        MetricDataQueries=queries,
        StartTime=ctx.now - timedelta(hours=hours),
        EndTime=ctx.now,
    )
    return dict(found)


def _cpu(ctx: Any, stat: str, hours: int, wanted: dict[str, str]) -> dict[str, float]:
    return _series(ctx, "AWS/EC2 CPUUtilization InstanceId", stat, hours, _ids(ctx, wanted))


def _orders(ctx: Any, metric: str, stat: str, hours: int) -> float:
    metric = f"AWS/RDS {metric} DBInstanceIdentifier"
    return _series(ctx, metric, stat, hours, {"orders": "orders"})["orders"]


def _functions(ctx: Any, metric: str, stat: str, hours: int) -> dict[str, float]:
    query = "Metrics[].Dimensions[].Value"
    names = _ask(ctx, "cloudwatch.list_metrics", query, Namespace="AWS/Lambda", MetricName=metric)
    return _series(ctx, f"AWS/Lambda {metric} FunctionName", stat, hours, {n: n for n in names})


# Look-ups


def running_count(ctx: Any) -> Any:
    return len(_instances(ctx, RUNNING))


def stopped_instances(ctx: Any) -> Any:
    return _instances(ctx, {"instance-state-name": "stopped"})


def instance_types(ctx: Any) -> Any:
    return sorted(set(_instances(ctx, {}, "InstanceType")))


def ownerless_instances(ctx: Any) -> Any:
    return sorted(set(_instances(ctx, {})) - set(_instances(ctx, {"tag-key": "Owner"})))


def monitored_count(ctx: Any) -> Any:
    return _instances(ctx, {}, "Monitoring.State").count("enabled")


def prod_instances(ctx: Any) -> Any:
    return _instances(ctx, {"tag:Env": "prod"})


def api_type(ctx: Any) -> Any:
    return _instances(ctx, {"tag:Name": "api"}, "InstanceType")[0]


def loose_volumes(ctx: Any) -> Any:
    return _ask(ctx, "ec2.describe_volumes", f"map(&({NAME}), Volumes[?State=='available'])")


def volume_total(ctx: Any) -> Any:
    return _ask(ctx, "ec2.describe_volumes", "sum(Volumes[].Size)")


def plain_volume_count(ctx: Any) -> Any:
    return _ask(ctx, "ec2.describe_volumes", "length(Volumes[?!Encrypted])")


def ssh_groups(ctx: Any) -> Any:
    covers = "IpProtocol=='-1' || (FromPort<=`22` && ToPort>=`22`)"
    rule = f"IpPermissions[?({covers}) && contains(IpRanges[].CidrIp, '0.0.0.0/0')]"
    return _ask(ctx, "ec2.describe_security_groups", f"SecurityGroups[?{rule}].GroupName")


def bucket_count(ctx: Any) -> Any:
    return len(_buckets(ctx))


def versioned_buckets(ctx: Any) -> Any:
    return _buckets_where(ctx, "s3.get_bucket_versioning", "Status=='Enabled'")


def empty_buckets(ctx: Any) -> Any:
    return _buckets_where(ctx, "s3.list_objects_v2", "KeyCount==`0`")


def access_logged_buckets(ctx: Any) -> Any:
    return _buckets_where(ctx, "s3.get_bucket_logging", "LoggingEnabled.TargetBucket")


def cloudtrail_buckets(ctx: Any) -> Any:
    query = "EventSelectors[].DataResources[?Type=='AWS::S3::Object'][].Values[]"
    covered: set[str] = set()
    for trail in logging_trails(ctx):
        for arn in _ask(ctx, "cloudtrail.get_event_selectors", query, TrailName=trail) or []:
            bucket = arn.partition(":::")[2].rstrip("/")
            covered.update([bucket] if bucket else _buckets(ctx))
    return sorted(covered)


def asset_count(ctx: Any) -> Any:
    return _ask(ctx, "s3.list_objects_v2", "KeyCount", Bucket="assets")


def multi_az_databases(ctx: Any) -> Any:
    return _databases(ctx, "[?MultiAZ].DBInstanceIdentifier")


def public_databases(ctx: Any) -> Any:
    return _databases(ctx, "[?PubliclyAccessible].DBInstanceIdentifier")


def plain_databases(ctx: Any) -> Any:
    return _databases(ctx, "[?!StorageEncrypted].DBInstanceIdentifier")


def orders_retention(ctx: Any) -> Any:
    return _databases(ctx, "[?DBInstanceIdentifier=='orders'] | [0].BackupRetentionPeriod")


def engines(ctx: Any) -> Any:
    return sorted(set(_databases(ctx, "[].Engine")))


def logging_trails(ctx: Any) -> Any:
    names = _ask(ctx, "cloudtrail.describe_trails", "trailList[].Name")
    return [n for n in names if _ask(ctx, "cloudtrail.get_trail_status", "IsLogging", Name=n)]


def firing_count(ctx: Any) -> Any:
    return _ask(ctx, "cloudwatch.describe_alarms", "length(MetricAlarms)", StateValue="ALARM")


def busy_threshold(ctx: Any) -> Any:
    query = "MetricAlarms[0].Threshold"
    return _ask(ctx, "cloudwatch.describe_alarms", query, AlarmNames=["api-busy"])


# Calculations. Amounts keep CloudWatch's own unit, and the `number` grader converts.


def api_mean_cpu(ctx: Any) -> Any:
    return f"{_cpu(ctx, 'Average', 24, {'tag:Name': 'api'})['api']}%"


def peak_cpu(ctx: Any) -> Any:
    return f"{max(_cpu(ctx, 'Maximum', 6, {}).values())}%"


def hot_instances(ctx: Any) -> Any:
    return [name for name, mean in _cpu(ctx, "Average", 24, {}).items() if mean > 60]


def api_traffic(ctx: Any) -> Any:
    api = _ids(ctx, {"tag:Name": "api"})
    return f"{_series(ctx, 'AWS/EC2 NetworkOut InstanceId', 'Sum', 24, api)['api']:.0f} bytes"


def orders_free_storage(ctx: Any) -> Any:
    return f"{_orders(ctx, 'FreeStorageSpace', 'Minimum', 24):.0f} bytes"


def orders_connections(ctx: Any) -> Any:
    return _orders(ctx, "DatabaseConnections", "Maximum", 3)


def resize_longest(ctx: Any) -> Any:
    return f"{_functions(ctx, 'Duration', 'Maximum', 24)['resize']} ms"


def slow_functions(ctx: Any) -> Any:
    return [name for name, ms in _functions(ctx, "Duration", "Maximum", 24).items() if ms > 30_000]


def weekly_invocations(ctx: Any) -> Any:
    return sum(_functions(ctx, "Invocations", "Sum", 7 * 24).values())


def most_errors(ctx: Any) -> Any:
    errors = _functions(ctx, "Errors", "Sum", 24)
    return max(errors, key=lambda name: errors[name])


# Reasoning


def idle_instances(ctx: Any) -> Any:
    """Idle means never reaching 5% CPU: a low average may hide a nightly job."""
    return [name for name, peak in _cpu(ctx, "Maximum", 24, RUNNING).items() if peak < 5]


def fragile_databases(ctx: Any) -> Any:
    return _databases(
        ctx, "[?!MultiAZ && TagList[?Key=='Env' && Value=='prod']].DBInstanceIdentifier"
    )


def ssh_instances(ctx: Any) -> Any:
    members = (_instances(ctx, RUNNING | {"instance.group-name": g}) for g in ssh_groups(ctx))
    return sorted({name for names in members for name in names})


def unwatched_instances(ctx: Any) -> Any:
    watched = _ask(ctx, "cloudwatch.describe_alarms", "MetricAlarms[].Dimensions[].Value")
    return [name for name, instance in _ids(ctx, RUNNING).items() if instance not in watched]


def least_reliable(ctx: Any) -> Any:
    """The largest share of failed calls, which need not be the most errors."""
    errors, calls = (_functions(ctx, metric, "Sum", 24) for metric in ("Errors", "Invocations"))
    return max(errors, key=lambda name: errors[name] / calls[name])
