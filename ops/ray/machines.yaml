# Packshot on your own machines: fill in the addresses and the user, then run from the repository's root
#
#     make deployment && ray up --disable-usage-stats ops/ray/machines.yaml
#
# Each machine needs sshd, rsync, the same release of Python 3.14 (with venv) and the same home folder.
# They should share a private network: Ray's own traffic is authenticated, but not encrypted.

cluster_name: packshot

provider:
  type: local
  head_ip: HEAD_IP
  worker_ips: [WORKER_1_IP, WORKER_2_IP]

auth:
  ssh_user: YOUR_USER
  ssh_private_key: ~/.ssh/id_ed25519  # Ray copies it to the head, which starts the workers

file_mounts:
  ~/packshot/release: build/release
  ~/packshot/secrets: secrets

setup_commands:
  - >-
    python3.14 -m venv ~/packshot/venv &&
    ~/packshot/venv/bin/pip install -c ~/packshot/release/requirements.lock ~/packshot/release/*.whl &&
    ~/packshot/venv/bin/pip install --force-reinstall --no-deps ~/packshot/release/*.whl
  - chmod -R go= ~/packshot/secrets
  - grep -q packshot/release ~/.bashrc || echo '. ~/packshot/release/environment.sh' >> ~/.bashrc

# Ray listens on the address at which ssh reached the machine; its own guess needs a route to the internet.
head_start_ray_commands:
  - ray stop
  # The dashboard, which `ray job submit` needs, listens on loopback: reach it with `ray dashboard`.
  # Ray's newer autoscaler takes the head for one of the workers, and then never starts the last one.
  - >-
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3) --labels=packshot/machine=$PACKSHOT_MACHINE
  - >-
    packshot cluster up --data ~/packshot/catalog --ray-address auto --machines 3 --wait 1800
    --shards 3 --replicas 2 --coordinators 2 --host 0.0.0.0 --shard-tls

worker_start_ray_commands:
  - ray stop
  - >-
    ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
    --labels=packshot/machine=$PACKSHOT_MACHINE
