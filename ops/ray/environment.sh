# What every shell on a machine of the cluster needs. The `ray up` files add it to ~/.bashrc.

export PATH="$HOME/packshot/venv/bin:$PATH"

# Ray reports nothing to its makers, not even that it was told not to.
export RAY_USAGE_STATS_ENABLED=0
export RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
export RAY_ENABLE_UV_RUN_RUNTIME_ENV=0
export RAY_worker_niceness=0  # or searches would give way to every other process

export RAY_AUTH_MODE=token
export RAY_AUTH_TOKEN_PATH="$HOME/packshot/secrets/ray-token"
PACKSHOT_SEARCH_KEY=$(cat "$HOME/packshot/secrets/search-key")
PACKSHOT_WRITE_KEY=$(cat "$HOME/packshot/secrets/write-key")
PACKSHOT_KEY=$PACKSHOT_WRITE_KEY  # for `packshot ingest` in a Ray job
export PACKSHOT_SEARCH_KEY PACKSHOT_WRITE_KEY PACKSHOT_KEY

# Replicas are pinned to this name. It is kept on the disk that holds them, so it outlives an address.
[ -s "$HOME/packshot/machine" ] || hostname -s | sed "s/\$/-$(od -An -N2 -tx2 /dev/urandom | tr -d ' ')/" > "$HOME/packshot/machine"
PACKSHOT_MACHINE=$(cat "$HOME/packshot/machine")
export PACKSHOT_MACHINE
