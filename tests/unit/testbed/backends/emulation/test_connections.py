from hypothesis import given
from hypothesis import strategies as st

from testbed.backends.emulation.connections import QueueAllocator

PATHS = st.lists(st.integers(0, 5), min_size=1, max_size=4, unique=True)


@given(st.lists(st.tuples(PATHS, st.booleans()), max_size=40))
def test_queue_number_is_lowest_that_is_free_on_whole_path(steps):
    allocator, running = QueueAllocator(6), []
    for path, frees_oldest in steps:
        used = {number for other, number in running if set(other) & set(path)}
        running.append((path, allocator.allocate(path)))
        assert running[-1][1] == min(set(range(len(running))) - used)
        if frees_oldest:
            allocator.toggle(*running.pop(0))
