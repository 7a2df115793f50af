"""INPUT and OUT on a real S3 server, SeaweedFS, which these tests start on loopback."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import pandas as pd
import pytest

import cohort
from cohort.cli.main import main
from cohort.storage.files import location
from cohort.storage.inputs import nifti
from cohort.storage.store.folder import Store
from tests.studies import as_files, phantom_cine, phantom_slices

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS's `weed` is not on the PATH")
SERVERS = ("master", "volume", "filer", "s3")


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("s3"), iter(free_ports(2 * len(SERVERS)))
    flags = {f"{server}.port{kind}": next(ports) for server in SERVERS for kind in ("", ".grpc")}
    keys = {"accessKey": "test", "secretKey": "test-secret"}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags |= {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.config": folder / "s3.json"}
    flags |= {
        "master.telemetry": "false",
        "s3.port.iceberg": 0,
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "master.raftHashicorp": "true",
    }
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{flags['s3.port']}")
        patch.setenv("AWS_ACCESS_KEY_ID", keys["accessKey"])
        patch.setenv("AWS_SECRET_ACCESS_KEY", keys["secretKey"])
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            deadline = time.time() + 90
            while server.poll() is None and time.time() < deadline:
                with suppress(OSError), socket.create_connection(("127.0.0.1", flags["s3.port"])):
                    break
                time.sleep(0.2)
            else:
                pytest.fail((folder / "log").read_text())
            (root := location("s3://cohort-test")).fs.mkdir("cohort-test")
            yield root
        finally:
            server.kill()
            server.wait()


def test_a_run_from_s3_to_s3_equals_one_on_disk(bucket, finished, tmp_path):
    for archive in finished[0].iterdir():
        (bucket / "in/Short axis" / archive.name).write_bytes(archive.read_bytes())
    nifti.write_nifti(tmp_path / "sa.nii.gz", phantom_cine())
    (bucket / "in/nifti/sa.nii.gz").write_bytes((tmp_path / "sa.nii.gz").read_bytes())
    for name, content in as_files(phantom_slices()).items():
        (bucket / "in/folder" / name).write_bytes(content)
    folder, out = f"{bucket / 'in'}", f"{bucket / 'out'}"

    assert main(["run", folder, "-o", out]) == 0
    table = cohort.read_table(out)
    pd.testing.assert_frame_equal(table[:3], cohort.read_table(finished[1]), check_dtype=False)
    assert table["lv_edv_ml"][3:].tolist() == pytest.approx([table["lv_edv_ml"][0]] * 2, rel=1e-3)
    assert cohort.run(folder, out).measured == 0
    assert cohort.run([], out, impute=False).measured == 4
    assert (cohort.open_visit(out, "folder")["image"] == phantom_cine().pixels).all()
    assert cohort.export(out, masks=tmp_path / "masks", csv=tmp_path / "csv") == 4
    assert main(["report", out]) == main(["ranges", out]) == 0

    (tmp_path / "gone.txt").write_text("9000001\n")
    assert cohort.withdraw(out, tmp_path / "gone.txt") == 1
    assert not [path for path in bucket.fs.find("cohort-test/out") if "9000001" in path]


def test_a_second_run_is_refused_until_the_first_ones_lease_ends(bucket):
    store = Store.create(bucket / "locked")
    with store.locked(), pytest.raises(cohort.UsageError, match="another run"), store.locked():
        pass
    (store.root / ".lock").write_bytes(b"%f" % (time.time() - 1))
    with store.locked():
        assert float((store.root / ".lock").read_bytes()) > time.time()
