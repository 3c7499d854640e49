"""An indexed binary min-heap in one array of `HEAP` records.

Entries start at index 1, and `heap[0].entry` is their count. `heap[item].position` is the index of an
item's entry, or 0 if it has none.
"""

from workloads.memory.compilation import compile_function, compile_inline
from workloads.memory.state import Records


@compile_function
def set_key(heap: Records, item: int, key: float) -> None:
    """Insert `item` with `key`, or move it there."""
    index = heap[item].position
    if not index:
        heap[0].entry += 1
        index = heap[0].entry
    while index > 1 and key < heap[index // 2].key:
        _store(heap, index, heap[index // 2].entry, heap[index // 2].key)
        index //= 2
    count = heap[0].entry
    while 2 * index <= count:
        child = 2 * index
        if child < count and heap[child + 1].key < heap[child].key:
            child += 1
        if key <= heap[child].key:
            break
        _store(heap, index, heap[child].entry, heap[child].key)
        index = child
    _store(heap, index, item, key)


@compile_function
def remove_item(heap: Records, item: int) -> None:
    """Remove `item`, if it is in the heap."""
    index = heap[item].position
    if index:
        last = heap[heap[0].entry]
        heap[0].entry -= 1
        heap[item].position = 0
        if last.entry != item:
            heap[last.entry].position = index
            set_key(heap, last.entry, last.key)


@compile_inline
def _store(heap: Records, index: int, item: int, key: float) -> None:
    heap[index].entry = item
    heap[index].key = key
    heap[item].position = index
