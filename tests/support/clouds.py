"""The quickest job on each cloud, for the suites that run over all of them."""

from ebbtide.tests.support.lab import GCP

_OCI = "cloud: oci, compartment: ocid1.compartment.oc1..lab"

RESOURCES = {
    "gcp": GCP,
    "oci": f"{{{_OCI}, accelerators: 'V100:1', use_spot: true}}",
    "oci-pool": f"{{{_OCI}, accelerators: 'A10:1', autoscale: {{min: 1, max: 3}}}}",
    "databricks": "{cloud: databricks, instance_type: i3.xlarge, price_per_hour: 0.5}",
}


def write_job(lab, cloud, source, **fields):
    """A spec named `job` that runs `source` as a Python file."""
    lab.write("job.py", source)
    given = {"name": "job", "resources": RESOURCES.get(cloud), "run": "python job.py"} | fields
    return lab.spec("".join(f"{key}: {value}\n" for key, value in given.items()))


def traces(lab):
    """Everything that a finished throwaway run must not leave."""
    staging = lab.home.glob("simulator/databricks/Volumes/*/*/*/_ebb-*")
    return [*(f"{r['type']} {r['name']}" for r in lab.left()), *map(str, [*lab.locks(), *staging])]
