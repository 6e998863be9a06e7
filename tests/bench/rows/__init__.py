"""The benchmark's rows. Each yields its cases, and the worst case's ratio should reach `must`."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from bench import Bench, Case

from . import (
    algorithms,
    arrays,
    changes,
    cliffs,
    dense,
    linalg,
    masks,
    model,
    neighbours,
    python,
    requests,
    service,
    sharing,
    sizes,
    sparse,
    stopping,
    tensors,
)


class Row(NamedTuple):
    measure: Callable[[Bench], Iterator[Case]]
    must: float
    forks_torch: bool = False  # has PyTorch in other processes
    peer_crowd: bool = False  # uses Bench.peer_crowd


DEFAULT_ROWS = {
    "memory": Row(sharing.memory, 9),  # first, since it needs a fresh daemon
    "request": Row(requests.request, 1.8),
    "paced": Row(requests.paced, 1.8),
    "encoder": Row(requests.encoder, 1.3),
    "crowd": Row(requests.crowd, 2, forks_torch=True, peer_crowd=True),
    "crowd-encoder": Row(requests.crowd_encoder, 2, forks_torch=True, peer_crowd=True),
    "model": Row(model.model, 1.5, forks_torch=True, peer_crowd=True),
    "share": Row(sharing.share, 3.8, peer_crowd=True),
    "weights": Row(sharing.weights, 3.3, peer_crowd=True),
    "pipelined": Row(sharing.pipelined, 0.5),
    "latency": Row(sharing.latency, 3.5),
    "python": Row(python.latency, 2.3),
    "lazy": Row(python.lazy, 1.5),
    "cold": Row(sharing.cold, 500),
    "transfer": Row(sharing.transfer, 0.95),
    "http": Row(service.http, 5, forks_torch=True),
    "fused": Row(dense.fused, 0.95),
    "first-use": Row(dense.first_use, 500),
    "matvec": Row(dense.matvec, 1.6),
    "variance": Row(dense.variance, 1.1),
    "summary": Row(dense.summary, 1),
    "topk": Row(dense.topk, 1.35),
    "update": Row(changes.update, 1),
    "durable": Row(changes.durable, 0.25),
    "live-search": Row(changes.live_search, 0.8),
    "spmv": Row(sparse.spmv, 1.4),
    "pruned": Row(sparse.pruned, 0.9),
    "tfidf": Row(sparse.tfidf, 4.5),
    "cg": Row(algorithms.cg, 1.2),
    "train": Row(algorithms.train, 1.6),
    "arrays": Row(arrays.arrays, 0.95),
    "attention": Row(arrays.attention, 0.7),
    "spgemm": Row(sparse.spgemm, 1),
    "masks": Row(masks.masks, 1),
    "linalg": Row(linalg.linalg, 0.9),
    "tensor": Row(tensors.tensor, 0.9),
    "gemm": Row(dense.gemm, 0.97),  # after the others on the GPU, since it heats the card
    "neighbour": Row(neighbours.neighbour, 100),
    "cpu": Row(dense.cpu, 0.9),
}
EXTRA_ROWS = {
    "request-others": Row(requests.request_others, 1.8),
    "conv": Row(arrays.conv, 0),  # it only reports
    "stop": Row(stopping.stop, 1),
    "scaling": Row(sharing.scaling, 1),
    "idle": Row(service.idle, 1),
    "soak": Row(service.soak, 0.98),
    "sweep": Row(sizes.sweep, 1 / sizes.CLIFF),
    "cliffs": Row(cliffs.cliffs, 1 / sizes.CLIFF),
}
QUICK_ROWS = ["request", "request-others", "paced", "encoder", "crowd", "crowd-encoder"]
