"""What the command line says of a batch that the gate rejects."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.lanes import Lanes
from tests.support.pictures import photos, write_files
from tests.support.processes import eventually, everclass
from tests.support.service import client_of_own_service
from tests.support.state import colour_head


def test_a_phase_that_forgets_is_kept_and_the_command_fails_with_the_cause(settings, tmp_path):
    lanes = Lanes(settings)
    lanes.learn(red=60, green=60)
    folder = write_files(tmp_path / "photos", photos("blue", range(10)))
    with client_of_own_service(settings) as client, ThreadPoolExecutor() as threads:
        command = threads.submit(everclass, "upload", folder, "--wait", "--url", client.url)
        eventually(lambda: len(client.jobs()) == 2)
        quick = lanes.quick()
        lanes.phase(head=colour_head(lanes.blobs, ["green", "red", "blue"]))
        result, job = command.result(), client.jobs()[-1]
        assert (result.returncode, job.state, client.model().version) == (1, "rejected", quick.id)
        assert "Accuracy on the live classes fell" in result.stderr
        assert client.models()[-1].rejected == job.error
