# Packshot on AWS: fill in the image, then run from the repository's root, with boto3 installed,
#
#     make deployment && ray up --disable-usage-stats ops/ray/aws.yaml
#
# Shards lie on the workers' disks. `ray down` stops the instances and keeps those; terminating one
# loses its replicas, which `packshot cluster repair` rebuilds. Ray's security group admits only SSH
# from outside: add a rule for ports 7400 (gRPC) and 7401 (HTTP) from your application's group.

cluster_name: packshot
max_workers: 2

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: true

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {}
    node_config: &machine
      InstanceType: m7a.xlarge
      ImageId: UBUNTU_26_04_AMI_OF_YOUR_REGION
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  worker:
    # As many as the maximum, so that Ray never removes one as idle.
    min_workers: 2
    max_workers: 2
    resources: {}
    node_config: *machine

file_mounts:
  ~/packshot/release: build/release
  ~/packshot/secrets: secrets

setup_commands:
  - sudo apt-get update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3.14-venv
  - >-
    python3.14 -m venv ~/packshot/venv &&
    ~/packshot/venv/bin/pip install -c ~/packshot/release/requirements.lock boto3 ~/packshot/release/*.whl &&
    ~/packshot/venv/bin/pip install --force-reinstall --no-deps ~/packshot/release/*.whl
  - chmod -R go= ~/packshot/secrets
  - grep -q packshot/release ~/.bashrc || echo '. ~/packshot/release/environment.sh' >> ~/.bashrc
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  # Without a label, the head holds no shards.
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
  - >-
    packshot cluster up --data ~/packshot/catalog --ray-address auto --machines 2 --wait 1800
    --shards 2 --replicas 2 --coordinators 2 --host 0.0.0.0 --shard-tls

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --labels=packshot/machine=$PACKSHOT_MACHINE
