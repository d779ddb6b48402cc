"""The deployment files, without Ray running and without any cloud's SDK."""

import json
import shlex
from importlib.metadata import distribution
from pathlib import Path

import jsonschema
import pytest
import yaml

from packshot.client.server_commands import serve, up
from packshot.cluster.local_ray import MACHINE_LABEL, QUIET

OPS = Path(__file__).resolve().parents[2] / "ops"


@pytest.fixture(params=["machines.yaml", "aws.yaml"])
def config(request):
    return yaml.safe_load((OPS / "ray" / request.param).read_text())


def test_ray_up_files_fit_rays_schema(config):
    schema = json.loads(distribution("ray").locate_file("ray/autoscaler/ray-schema.json").read_text())
    jsonschema.validate(config, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(config | {"setup_comands": []}, schema)


def test_ray_up_files_start_a_replicated_cluster_on_labelled_machines(config):
    command = shlex.split(config["head_start_ray_commands"][-1])
    assert command[:3] == ["packshot", "cluster", "up"]
    options = up.make_context("up", command[3:]).params
    assert 2 <= options["replicas"] <= options["machines"]
    assert f"--labels={MACHINE_LABEL}=" in config["worker_start_ray_commands"][-1]


def test_the_machines_get_the_settings_that_keep_ray_quiet():
    lines = (OPS / "ray" / "environment.sh").read_text().splitlines()
    assert {f"export {name}={value}" for name, value in QUIET.items()} <= set(lines)


def test_the_dockerfile_copies_what_exists_and_runs_a_real_command():
    lines = (OPS / "Dockerfile").read_text().splitlines()
    sources = [source for line in lines if line.startswith("COPY") for source in line.split()[1:-1]]
    assert sources and all((OPS.parent / source).exists() for source in sources)
    name, *arguments = json.loads(lines[-1].removeprefix("CMD"))
    assert serve.make_context(name, arguments).params["host"] == "0.0.0.0"
