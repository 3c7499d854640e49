from topologies.routing import routes
from topologies.sources import load


def test_host_local_path_is_the_loopback():
    assert [str(port) for port in routes(load()).path("h1-vm1", "h1-vm2")] == ["h1:loopback"]
