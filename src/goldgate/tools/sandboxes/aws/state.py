"""Reads back what an account holds: AWS's own descriptions, keyed by id or name."""

from collections.abc import Callable, Iterable
from typing import Any

from botocore.exceptions import ClientError

# Service, then our name for a listing: its call, the path to its items, and their key.
_LISTINGS = {
    "ec2": {
        "instances": ("describe_instances", "Reservations[].Instances[]", "InstanceId"),
        "volumes": ("describe_volumes", "Volumes[]", "VolumeId"),
        "snapshots": ("describe_snapshots", "Snapshots[]", "SnapshotId"),
        "security_groups": ("describe_security_groups", "SecurityGroups[]", "GroupId"),
        "vpcs": ("describe_vpcs", "Vpcs[]", "VpcId"),
        "subnets": ("describe_subnets", "Subnets[]", "SubnetId"),
    },
    "rds": {
        "instances": ("describe_db_instances", "DBInstances[]", "DBInstanceIdentifier"),
        "clusters": ("describe_db_clusters", "DBClusters[]", "DBClusterIdentifier"),
        "snapshots": ("describe_db_snapshots", "DBSnapshots[]", "DBSnapshotIdentifier"),
    },
    "cloudwatch": {"alarms": ("describe_alarms", "MetricAlarms[]", "AlarmName")},
}
# Our name for a bucket's setting: its call, and the key in the reply.
_BUCKET_SETTINGS = {
    "Versioning": ("get_bucket_versioning", "Status"),
    "Logging": ("get_bucket_logging", "LoggingEnabled"),
    "Tags": ("get_bucket_tagging", "TagSet"),
    "Policy": ("get_bucket_policy", "Policy"),
    "Grants": ("get_bucket_acl", "Grants"),
    "PublicAccessBlock": ("get_public_access_block", "PublicAccessBlockConfiguration"),
    "Encryption": ("get_bucket_encryption", "ServerSideEncryptionConfiguration"),
    "Lifecycle": ("get_bucket_lifecycle_configuration", "Rules"),
}


def read_state(client: Callable[..., Any], other_regions: Iterable[str]) -> dict[str, Any]:
    return {
        **_regional(client, None),
        "s3": {"buckets": _buckets(client("s3"))},
        "other_regions": {region: _regional(client, region) for region in sorted(other_regions)},
    }


def _regional(client: Callable[..., Any], region: str | None) -> dict[str, Any]:
    state: dict[str, Any] = {
        service: {
            name: {item[key]: item for item in _items(client(service, region), call, path)}
            for name, (call, path, key) in listings.items()
        }
        for service, listings in _LISTINGS.items()
    }
    # moto makes these two up anew at each request, which would look like a change.
    for database in (*state["rds"]["instances"].values(), *state["rds"]["clusters"].values()):
        database.pop("LatestRestorableTime", None)
    state["cloudwatch"]["metrics"] = _items(
        client("cloudwatch", region), "list_metrics", "Metrics[?Namespace!='AWS/S3']"
    )
    state["cloudtrail"] = {"trails": _trails(client("cloudtrail", region))}
    return state


def _items(client: Any, call: str, path: str, **args: Any) -> list[Any]:
    return [item for item in client.get_paginator(call).paginate(**args).search(path) if item]


def _buckets(s3: Any) -> dict[str, Any]:
    buckets = {}
    for name in _items(s3, "list_buckets", "Buckets[].Name"):
        bucket = {setting: _setting(s3, name, *how) for setting, how in _BUCKET_SETTINGS.items()}
        objects = _items(s3, "list_objects_v2", "Contents[]", Bucket=name)
        buckets[name] = {"Name": name, **bucket, "Objects": {item["Key"]: item for item in objects}}
    return buckets


def _setting(s3: Any, bucket: str, call: str, key: str) -> Any:
    try:
        return getattr(s3, call)(Bucket=bucket).get(key)
    except ClientError as error:
        if error.response["ResponseMetadata"]["HTTPStatusCode"] == 404:  # it was never set
            return None
        raise


def _trails(cloudtrail: Any) -> dict[str, Any]:
    trails = {}
    for trail in cloudtrail.describe_trails(includeShadowTrails=False)["trailList"]:
        name = trail["Name"]
        selectors = cloudtrail.get_event_selectors(TrailName=name)
        trails[name] = trail | {
            "IsLogging": cloudtrail.get_trail_status(Name=name)["IsLogging"],
            **{key: selectors.get(key, []) for key in ("EventSelectors", "AdvancedEventSelectors")},
        }
    return trails
