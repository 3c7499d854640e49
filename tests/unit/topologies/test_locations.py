from topologies.locations import WorkerLocation, find_misplaced_workers


def test_misplaced_workers_depend_on_grouping_not_names():
    def build_locations(*hosts):
        return [WorkerLocation(f"vm{index}", "", "rack", host) for index, host in enumerate(hosts)]

    assert find_misplaced_workers(build_locations(*"xxyz"), build_locations(*"aabc")) == []
    assert find_misplaced_workers(build_locations(*"xyyz"), build_locations(*"aabcd")) == [
        "vm0",
        "vm1",
        "vm2",
        "vm4",
    ]
