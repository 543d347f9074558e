# A made-up account. It has neither access logs nor CloudTrail data events, so an agent that
# mistakes one for the other is right here, by luck.
aws:
  - call: ec2.create_security_group
    args: {GroupName: web, Description: web}
  - call: ec2.authorize_security_group_ingress
    args:
      GroupName: web
      IpPermissions: [{IpProtocol: tcp, FromPort: 443, ToPort: 443, IpRanges: [{CidrIp: 0.0.0.0/0}]}]
  - call: ec2.run_instances
    as: api
    args:
      ImageId: ami-12345678
      MinCount: 1
      MaxCount: 1
      InstanceType: t3.small
      SecurityGroups: [web]
      TagSpecifications:
        - ResourceType: instance
          Tags: [{Key: Name, Value: api}, {Key: Env, Value: prod}, {Key: Owner, Value: ops}]
  - call: ec2.run_instances
    as: worker
    args:
      ImageId: ami-12345678
      MinCount: 1
      MaxCount: 1
      InstanceType: t3.small
      SecurityGroups: [web]
      TagSpecifications:
        - ResourceType: instance
          Tags: [{Key: Name, Value: worker}, {Key: Env, Value: dev}]
  - call: s3.create_bucket
    args: {Bucket: logs, ACL: log-delivery-write}
  - call: s3.create_bucket
    args: {Bucket: assets}
  - call: s3.put_object
    args: {Bucket: assets, Key: logo.png, Body: made up}
  - call: cloudtrail.create_trail
    args: {Name: main, S3BucketName: logs}
  - call: cloudtrail.start_logging
    args: {Name: main}
  - call: rds.create_db_instance
    args:
      DBInstanceIdentifier: orders
      DBInstanceClass: db.t3.medium
      Engine: postgres
      MultiAZ: false
      PubliclyAccessible: true
      StorageEncrypted: false
      BackupRetentionPeriod: 1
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
      Threshold: 80
  - call: cloudwatch.put_metric_data
    args:
      Namespace: AWS/EC2
      MetricData:
        - Dimensions: &api [{Name: InstanceId, Value: '${{ api.Instances[0].InstanceId }}'}]
          MetricName: CPUUtilization
          Timestamp: ${{ now - 2h }}
          Values: [22, 31.5, 28]
        - {Dimensions: *api, MetricName: CPUUtilization, Timestamp: '${{ now - 15h }}', Values: [44]}
        - {Dimensions: *api, MetricName: CPUUtilization, Timestamp: '${{ now - 3d }}', Values: [97]}
        - Dimensions: &worker [{Name: InstanceId, Value: '${{ worker.Instances[0].InstanceId }}'}]
          MetricName: CPUUtilization
          Timestamp: ${{ now - 2h }}
          Values: [1.5, 2]
        - {Dimensions: *worker, MetricName: CPUUtilization, Timestamp: '${{ now - 3d }}', Values: [70]}
        - {Dimensions: *api, MetricName: NetworkOut, Timestamp: '${{ now - 2h }}', Values: [41500000, 38250000]}
        - {Dimensions: *api, MetricName: NetworkOut, Timestamp: '${{ now - 3d }}', Values: [900000000]}
  - call: cloudwatch.put_metric_data
    args:
      Namespace: AWS/RDS
      MetricData:
        - Dimensions: &orders [{Name: DBInstanceIdentifier, Value: orders}]
          MetricName: FreeStorageSpace
          Timestamp: ${{ now - 2h }}
          Values: [8200000000]
        - {Dimensions: *orders, MetricName: FreeStorageSpace, Timestamp: '${{ now - 15h }}', Values: [8450000000]}
        - {Dimensions: *orders, MetricName: FreeStorageSpace, Timestamp: '${{ now - 3d }}', Values: [900000000]}
        - {Dimensions: *orders, MetricName: DatabaseConnections, Timestamp: '${{ now - 2h }}', Values: [4, 9]}
        - {Dimensions: *orders, MetricName: DatabaseConnections, Timestamp: '${{ now - 15h }}', Values: [30]}
  - call: cloudwatch.put_metric_data
    args:
      Namespace: AWS/Lambda
      MetricData:
        - Dimensions: &resize [{Name: FunctionName, Value: resize}]
          MetricName: Invocations
          Timestamp: ${{ now - 2h }}
          Values: [120]
        - {Dimensions: *resize, MetricName: Invocations, Timestamp: '${{ now - 3d }}', Values: [300]}
        - {Dimensions: *resize, MetricName: Invocations, Timestamp: '${{ now - 10d }}', Values: [999]}
        - {Dimensions: *resize, MetricName: Errors, Timestamp: '${{ now - 2h }}', Values: [6]}
        - {Dimensions: *resize, MetricName: Duration, Timestamp: '${{ now - 2h }}', Values: [850, 2400]}
        - {Dimensions: *resize, MetricName: Duration, Timestamp: '${{ now - 3d }}', Values: [45000]}
        - Dimensions: &mailer [{Name: FunctionName, Value: mailer}]
          MetricName: Invocations
          Timestamp: ${{ now - 2h }}
          Values: [10]
        - {Dimensions: *mailer, MetricName: Errors, Timestamp: '${{ now - 2h }}', Values: [2]}
        - {Dimensions: *mailer, MetricName: Errors, Timestamp: '${{ now - 3d }}', Values: [40]}
        - {Dimensions: *mailer, MetricName: Duration, Timestamp: '${{ now - 2h }}', Values: [310]}
