# A made-up account. The trail that names the bucket with access logs is switched off.
aws:
  - call: ec2.create_security_group
    args: {GroupName: office, Description: office}
  - call: ec2.authorize_security_group_ingress
    args:
      GroupName: office
      IpPermissions: [{IpProtocol: tcp, FromPort: 22, ToPort: 22, IpRanges: [{CidrIp: 10.0.0.0/8}]}]
  - call: ec2.create_security_group
    args: {GroupName: wide, Description: wide}
  - call: ec2.authorize_security_group_ingress
    args:
      GroupName: wide
      IpPermissions: [{IpProtocol: tcp, FromPort: 0, ToPort: 1024, IpRanges: [{CidrIp: 0.0.0.0/0}]}]
  - call: ec2.run_instances
    as: api
    args:
      ImageId: ami-12345678
      MinCount: 1
      MaxCount: 1
      InstanceType: r5.large
      SecurityGroups: [office]
      Monitoring: {Enabled: true}
      TagSpecifications:
        - ResourceType: instance
          Tags: [{Key: Name, Value: api}, {Key: Env, Value: prod}, {Key: Owner, Value: core}]
  - call: ec2.run_instances
    as: ledger
    args:
      ImageId: ami-12345678
      MinCount: 1
      MaxCount: 1
      InstanceType: r5.large
      SecurityGroups: [wide]
      Monitoring: {Enabled: true}
      TagSpecifications:
        - ResourceType: instance
          Tags: [{Key: Name, Value: ledger}, {Key: Env, Value: prod}, {Key: Owner, Value: core}]
  - call: ec2.run_instances
    as: standby
    args:
      ImageId: ami-12345678
      MinCount: 1
      MaxCount: 1
      InstanceType: t3.medium
      SecurityGroups: [office]
      Monitoring: {Enabled: true}
      TagSpecifications:
        - ResourceType: instance
          Tags: [{Key: Name, Value: standby}, {Key: Env, Value: prod}, {Key: Owner, Value: core}]
  - call: ec2.create_volume
    args:
      AvailabilityZone: us-east-1a
      Size: 500
      Encrypted: true
      TagSpecifications: [{ResourceType: volume, Tags: [{Key: Name, Value: archive}]}]
  - call: ec2.create_volume
    args:
      AvailabilityZone: us-east-1a
      Size: 40
      Encrypted: false
      TagSpecifications: [{ResourceType: volume, Tags: [{Key: Name, Value: scratch}]}]
  - call: s3.create_bucket
    args: {Bucket: logs, ACL: log-delivery-write}
  - call: s3.put_bucket_versioning
    args: {Bucket: logs, VersioningConfiguration: {Status: Enabled}}
  - call: s3.put_object
    args: {Bucket: logs, Key: day1.gz, Body: made up}
  - call: s3.create_bucket
    args: {Bucket: assets}
  - call: s3.put_bucket_versioning
    args: {Bucket: assets, VersioningConfiguration: {Status: Enabled}}
  - call: s3.create_bucket
    args: {Bucket: statements}
  - call: s3.put_bucket_versioning
    args: {Bucket: statements, VersioningConfiguration: {Status: Enabled}}
  - call: s3.put_bucket_logging
    args:
      Bucket: statements
      BucketLoggingStatus: {LoggingEnabled: {TargetBucket: logs, TargetPrefix: statements/}}
  - call: s3.put_object
    args: {Bucket: statements, Key: jan.pdf, Body: made up}
  - call: cloudtrail.create_trail
    args: {Name: audit, S3BucketName: logs}
  - call: cloudtrail.put_event_selectors
    args:
      TrailName: audit
      EventSelectors:
        - ReadWriteType: All
          DataResources: [{Type: 'AWS::S3::Object', Values: ['arn:aws:s3:::assets/']}]
  - call: cloudtrail.start_logging
    args: {Name: audit}
  - call: cloudtrail.create_trail
    args: {Name: paused, S3BucketName: logs}
  - call: cloudtrail.put_event_selectors
    args:
      TrailName: paused
      EventSelectors:
        - ReadWriteType: All
          DataResources: [{Type: 'AWS::S3::Object', Values: ['arn:aws:s3:::statements/']}]
  - call: rds.create_db_instance
    args:
      DBInstanceIdentifier: orders
      DBInstanceClass: db.t3.medium
      Engine: mysql
      MultiAZ: true
      PubliclyAccessible: false
      StorageEncrypted: true
      BackupRetentionPeriod: 35
      Tags: [{Key: Env, Value: prod}]
  - call: rds.create_db_instance
    args:
      DBInstanceIdentifier: reports
      DBInstanceClass: db.t3.medium
      Engine: mysql
      MultiAZ: false
      PubliclyAccessible: false
      StorageEncrypted: true
      BackupRetentionPeriod: 3
      Tags: [{Key: Env, Value: dev}]
  - call: cloudwatch.put_metric_alarm
    args:
      AlarmName: api-busy
      Namespace: AWS/EC2
      MetricName: CPUUtilization
      Dimensions: [{Name: InstanceId, Value: '${{ api.Instances[0].InstanceId }}'}]
      Statistic: Average
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 60
  - call: cloudwatch.put_metric_alarm
    args:
      AlarmName: ledger-busy
      Namespace: AWS/EC2
      MetricName: CPUUtilization
      Dimensions: [{Name: InstanceId, Value: '${{ ledger.Instances[0].InstanceId }}'}]
      Statistic: Average
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 85
  - call: cloudwatch.set_alarm_state
    args: {AlarmName: ledger-busy, StateValue: ALARM, StateReason: made up}
  - call: cloudwatch.put_metric_data
    args:
      Namespace: AWS/EC2
      MetricData:
        - Dimensions: &api [{Name: InstanceId, Value: '${{ api.Instances[0].InstanceId }}'}]
          MetricName: CPUUtilization
          Timestamp: ${{ now - 2h }}
          Values: [12, 14]
        - {Dimensions: *api, MetricName: CPUUtilization, Timestamp: '${{ now - 15h }}', Values: [66.5]}
        - Dimensions: &ledger [{Name: InstanceId, Value: '${{ ledger.Instances[0].InstanceId }}'}]
          MetricName: CPUUtilization
          Timestamp: ${{ now - 2h }}
          Values: [88, 86]
        - {Dimensions: *ledger, MetricName: CPUUtilization, Timestamp: '${{ now - 15h }}', Values: [35]}
        - Dimensions: &standby [{Name: InstanceId, Value: '${{ standby.Instances[0].InstanceId }}'}]
          MetricName: CPUUtilization
          Timestamp: ${{ now - 2h }}
          Values: [2, 3]
        - {Dimensions: *standby, MetricName: CPUUtilization, Timestamp: '${{ now - 15h }}', Values: [4]}
        - {Dimensions: *api, MetricName: NetworkOut, Timestamp: '${{ now - 2h }}', Values: [9125000]}
        - {Dimensions: *api, MetricName: NetworkOut, Timestamp: '${{ now - 15h }}', Values: [3400000]}
  - call: cloudwatch.put_metric_data
    args:
      Namespace: AWS/RDS
      MetricData:
        - Dimensions: &orders [{Name: DBInstanceIdentifier, Value: orders}]
          MetricName: FreeStorageSpace
          Timestamp: ${{ now - 2h }}
          Values: [96000000000]
        - {Dimensions: *orders, MetricName: FreeStorageSpace, Timestamp: '${{ now - 15h }}', Values: [95500000000]}
        - {Dimensions: *orders, MetricName: DatabaseConnections, Timestamp: '${{ now - 2h }}', Values: [55, 48]}
        - {Dimensions: *orders, MetricName: DatabaseConnections, Timestamp: '${{ now - 15h }}', Values: [20]}
  - call: cloudwatch.put_metric_data
    args:
      Namespace: AWS/Lambda
      MetricData:
        - Dimensions: &resize [{Name: FunctionName, Value: resize}]
          MetricName: Invocations
          Timestamp: ${{ now - 2h }}
          Values: [40]
        - {Dimensions: *resize, MetricName: Errors, Timestamp: '${{ now - 2h }}', Values: [0]}
        - {Dimensions: *resize, MetricName: Duration, Timestamp: '${{ now - 2h }}', Values: [420]}
        - Dimensions: &settle [{Name: FunctionName, Value: settle}]
          MetricName: Invocations
          Timestamp: ${{ now - 2h }}
          Values: [24]
        - {Dimensions: *settle, MetricName: Invocations, Timestamp: '${{ now - 3d }}', Values: [72]}
        - {Dimensions: *settle, MetricName: Errors, Timestamp: '${{ now - 2h }}', Values: [3]}
        - {Dimensions: *settle, MetricName: Duration, Timestamp: '${{ now - 2h }}', Values: [58000, 61000]}
