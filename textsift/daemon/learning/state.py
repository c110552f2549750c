"""Reads the state topic once, to its end."""

from collections.abc import Callable
from contextlib import closing

from textsift.daemon.client import Cluster, Reader
from textsift.daemon.learning.pieces import Assembly, Slot
from textsift.daemon.reading import read_to_end


def read_state(cluster: Cluster, wanted: Callable[[Slot], bool]) -> Assembly:
    assembly = Assembly(cluster.settings.group, wanted)
    with closing(Reader(cluster)) as reader:
        for records in read_to_end(reader, cluster.settings.state):
            assembly.add(records)
    return assembly
