from topologies.infiniband.emulated import Subnet
from topologies.sources import load


def test_guids_derive_from_names_and_vm_shares_system_image_guid():
    k4, k6 = Subnet(load("fat-tree,k=4")), Subnet(load("fat-tree,k=6"))
    (host,), (vm,) = k4.list_adapters("h1"), k4.list_adapters("h1-vm1")
    assert host.guid == k6.list_adapters("h1")[0].guid
    assert vm.system_guid == host.system_guid
    assert vm.guid not in k4.inventory.by_guid
