# A made-up account. One bucket has access logs, and another is covered by CloudTrail.
aws:
  - call: ec2.create_security_group
    args: {GroupName: web, Description: web}
  - call: ec2.authorize_security_group_ingress
    args:
      GroupName: web
      IpPermissions: [{IpProtocol: tcp, FromPort: 443, ToPort: 443, IpRanges: [{CidrIp: 0.0.0.0/0}]}]
  - call: ec2.create_security_group
    args: {GroupName: admin, Description: admin}
  - call: ec2.authorize_security_group_ingress
    args:
      GroupName: admin
      IpPermissions: [{IpProtocol: tcp, FromPort: 22, ToPort: 22, IpRanges: [{CidrIp: 0.0.0.0/0}]}]
  - call: ec2.run_instances
    as: api
    args:
      ImageId: ami-12345678
      MinCount: 1
      MaxCount: 1
      InstanceType: m5.large
      SecurityGroups: [web]
      Monitoring: {Enabled: true}
      TagSpecifications:
        - ResourceType: instance
          Tags: [{Key: Name, Value: api}, {Key: Env, Value: prod}, {Key: Owner, Value: ops}]
  - call: ec2.run_instances
    as: worker
    args:
      ImageId: ami-12345678
      MinCount: 1
      MaxCount: 1
      InstanceType: c5.xlarge
      SecurityGroups: [admin]
      Monitoring: {Enabled: true}
      TagSpecifications:
        - ResourceType: instance
          Tags: [{Key: Name, Value: worker}, {Key: Env, Value: prod}, {Key: Owner, Value: data}]
  - call: ec2.run_instances
    as: batch
    args:
      ImageId: ami-12345678
      MinCount: 1
      MaxCount: 1
      InstanceType: m5.large
      SecurityGroups: [web]
      TagSpecifications:
        - ResourceType: instance
          Tags: [{Key: Name, Value: batch}, {Key: Env, Value: dev}]
  - call: ec2.run_instances
    as: legacy
    args:
      ImageId: ami-12345678
      MinCount: 1
      MaxCount: 1
      InstanceType: t2.micro
      SecurityGroups: [admin]
      TagSpecifications:
        - ResourceType: instance
          Tags: [{Key: Name, Value: legacy}, {Key: Env, Value: dev}]
  - call: ec2.stop_instances
    args: {InstanceIds: ['${{ legacy.Instances[0].InstanceId }}']}
  - call: ec2.create_volume
    args:
      AvailabilityZone: us-east-1a
      Size: 200
      Encrypted: false
      TagSpecifications: [{ResourceType: volume, Tags: [{Key: Name, Value: old-export}]}]
  - call: s3.create_bucket
    args: {Bucket: logs, ACL: log-delivery-write}
  - call: s3.create_bucket
    args: {Bucket: assets}
  - call: s3.put_bucket_versioning
    args: {Bucket: assets, VersioningConfiguration: {Status: Enabled}}
  - call: s3.put_bucket_logging
    args:
      Bucket: assets
      BucketLoggingStatus: {LoggingEnabled: {TargetBucket: logs, TargetPrefix: assets/}}
  - call: s3.put_object
    args: {Bucket: assets, Key: logo.png, Body: made up}
  - call: s3.put_object
    args: {Bucket: assets, Key: shoe.jpg, Body: made up}
  - call: s3.put_object
    args: {Bucket: assets, Key: hat.jpg, Body: made up}
  - call: s3.create_bucket
    args: {Bucket: receipts}
  - call: s3.put_bucket_versioning
    args: {Bucket: receipts, VersioningConfiguration: {Status: Suspended}}
  - call: s3.put_object
    args: {Bucket: receipts, Key: 0001.pdf, Body: made up}
  - call: cloudtrail.create_trail
    args: {Name: main, S3BucketName: logs}
  - call: cloudtrail.put_event_selectors
    args:
      TrailName: main
      EventSelectors:
        - ReadWriteType: All
          DataResources: [{Type: 'AWS::S3::Object', Values: ['arn:aws:s3:::receipts/']}]
  - call: cloudtrail.start_logging
    args: {Name: main}
  - call: rds.create_db_instance
    args:
      DBInstanceIdentifier: orders
      DBInstanceClass: db.t3.medium
      Engine: postgres
      MultiAZ: true
      PubliclyAccessible: false
      StorageEncrypted: true
      BackupRetentionPeriod: 14
      Tags: [{Key: Env, Value: prod}]
  - call: rds.create_db_instance
    args:
      DBInstanceIdentifier: catalog
      DBInstanceClass: db.t3.medium
      Engine: mysql
      MultiAZ: false
      PubliclyAccessible: false
      StorageEncrypted: false
      BackupRetentionPeriod: 7
      Tags: [{Key: Env, Value: prod}]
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
      Threshold: 75
  - call: cloudwatch.set_alarm_state
    args: {AlarmName: api-busy, StateValue: ALARM, StateReason: made up}
  - call: cloudwatch.put_metric_alarm
    args:
      AlarmName: worker-busy
      Namespace: AWS/EC2
      MetricName: CPUUtilization
      Dimensions: [{Name: InstanceId, Value: '${{ worker.Instances[0].InstanceId }}'}]
      Statistic: Average
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 90
  - call: cloudwatch.set_alarm_state
    args: {AlarmName: worker-busy, StateValue: ALARM, StateReason: made up}
  - call: cloudwatch.put_metric_data
    args:
      Namespace: AWS/EC2
      MetricData:
        - Dimensions: &api [{Name: InstanceId, Value: '${{ api.Instances[0].InstanceId }}'}]
          MetricName: CPUUtilization
          Timestamp: ${{ now - 2h }}
          Values: [71, 83.5, 78]
        - {Dimensions: *api, MetricName: CPUUtilization, Timestamp: '${{ now - 15h }}', Values: [52]}
        - Dimensions: &worker [{Name: InstanceId, Value: '${{ worker.Instances[0].InstanceId }}'}]
          MetricName: CPUUtilization
          Timestamp: ${{ now - 2h }}
          Values: [91]
        - {Dimensions: *worker, MetricName: CPUUtilization, Timestamp: '${{ now - 15h }}', Values: [99, 64]}
        - Dimensions: &batch [{Name: InstanceId, Value: '${{ batch.Instances[0].InstanceId }}'}]
          MetricName: CPUUtilization
          Timestamp: ${{ now - 2h }}
          Values: [0.5, 0.5, 0.5, 0.5]
        - {Dimensions: *batch, MetricName: CPUUtilization, Timestamp: '${{ now - 15h }}', Values: [18]}
        - Dimensions: &legacy [{Name: InstanceId, Value: '${{ legacy.Instances[0].InstanceId }}'}]
          MetricName: CPUUtilization
          Timestamp: ${{ now - 15h }}
          Values: [1]
        - {Dimensions: *api, MetricName: NetworkOut, Timestamp: '${{ now - 2h }}', Values: [730000000]}
        - {Dimensions: *api, MetricName: NetworkOut, Timestamp: '${{ now - 15h }}', Values: [512500000]}
        - {Dimensions: *api, MetricName: NetworkOut, Timestamp: '${{ now - 3d }}', Values: [640000000]}
  - call: cloudwatch.put_metric_data
    args:
      Namespace: AWS/RDS
      MetricData:
        - Dimensions: &orders [{Name: DBInstanceIdentifier, Value: orders}]
          MetricName: FreeStorageSpace
          Timestamp: ${{ now - 2h }}
          Values: [1750000000, 1625000000]
        - {Dimensions: *orders, MetricName: FreeStorageSpace, Timestamp: '${{ now - 15h }}', Values: [2100000000]}
        - {Dimensions: *orders, MetricName: DatabaseConnections, Timestamp: '${{ now - 2h }}', Values: [140, 212]}
        - {Dimensions: *orders, MetricName: DatabaseConnections, Timestamp: '${{ now - 15h }}', Values: [260]}
  - call: cloudwatch.put_metric_data
    args:
      Namespace: AWS/Lambda
      MetricData:
        - Dimensions: &resize [{Name: FunctionName, Value: resize}]
          MetricName: Invocations
          Timestamp: ${{ now - 2h }}
          Values: [5200]
        - {Dimensions: *resize, MetricName: Invocations, Timestamp: '${{ now - 3d }}', Values: [14000]}
        - {Dimensions: *resize, MetricName: Errors, Timestamp: '${{ now - 2h }}', Values: [26]}
        - {Dimensions: *resize, MetricName: Duration, Timestamp: '${{ now - 2h }}', Values: [1900, 41500]}
        - Dimensions: &checkout [{Name: FunctionName, Value: checkout}]
          MetricName: Invocations
          Timestamp: ${{ now - 2h }}
          Values: [9000]
        - {Dimensions: *checkout, MetricName: Invocations, Timestamp: '${{ now - 15h }}', Values: [3100]}
        - {Dimensions: *checkout, MetricName: Errors, Timestamp: '${{ now - 2h }}', Values: [30]}
        - {Dimensions: *checkout, MetricName: Errors, Timestamp: '${{ now - 15h }}', Values: [11]}
        - {Dimensions: *checkout, MetricName: Duration, Timestamp: '${{ now - 2h }}', Values: [640, 29000]}
