import pytest

from dispatcher.fleets.gce.remedies import explain
from gcp.errors import CloudError, Kind


@pytest.mark.parametrize(
    ("field", "key"),
    [
        ("disks[0].initializeParams.diskType", "runner_disk_type"),
        ("minCpuPlatform", "min_cpu_platform"),
    ],
)
def test_a_refused_field_is_traced_to_its_key(field, key):
    error = CloudError(Kind.INVALID, f"Invalid value for field 'resource.properties.{field}'")
    assert f"-> set `{key}`" in explain("create a template", error)


def test_a_refused_cpu_platform_is_known_by_googles_own_words():
    error = CloudError(Kind.INVALID, "Setting minimum CPU platform is not supported")
    assert "-> set `min_cpu_platform`" in explain("create a VM", error)
