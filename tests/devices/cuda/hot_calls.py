"""The calls that have budgets. Each function gets its inputs ready on a GPU.

It returns the call, the bytes of its inputs and the bytes of its outputs. The inputs are small, but
large enough to reach the code that the largest take.
"""

import math
from unittest import mock

import numpy as np

import vyre as vy
from vyre import In, InOut, Out, f32, u8
from vyre.lower import products
from vyre.scanner import schedule

N = 1 << 18


@vy.kernel
def _saxpy(a: f32, x: In[f32], y: InOut[f32]):
    i = vy.global_id()
    y[i] = a * x[i] + y[i]


@vy.kernel
def _brighten(image: In[u8], out: Out[u8]):
    row, column = vy.global_id(0), vy.global_id(1)
    out[row, column] = min(image[row, column], 200) + 55


@vy.program
def _chain(x, y):
    return np.maximum(x * y + 1, 0) - x


@vy.program
def _squared_distance(x, y):
    return vy.ops.sum((x - y) * (x - y))


@vy.func
def _latest(a, b):
    return b if b != 0 else a


def _floats(gpu):
    return gpu.array(np.random.default_rng(0).random(N, np.float32))


def saxpy(gpu):
    x, y = _floats(gpu), _floats(gpu)
    return lambda: _saxpy[N](2.0, x, y), 8 * N, 4 * N


def image_of_bytes(gpu):
    image, out = gpu.zeros((64, N // 64), u8), gpu.empty((64, N // 64), u8)
    return lambda: _brighten[image.shape](image, out), N, N


def fused_chain(gpu):
    x, y = _floats(gpu), _floats(gpu)
    return lambda: _chain(x, y), 8 * N, 4 * N


def fused_sum(gpu):
    x, y = _floats(gpu), _floats(gpu)
    return lambda: _squared_distance(x, y), 8 * N, 4


def sum(gpu):
    x = _floats(gpu)
    return lambda: vy.ops.sum(x), 4 * N, 4


def reduce(gpu):
    x = _floats(gpu)
    return lambda: vy.ops.reduce(_latest, x, 0), 4 * N, 4


def cumsum(gpu):
    x = _floats(gpu)
    return lambda: vy.ops.cumsum(x), 4 * N, 4 * N


def sort(gpu):
    keys = gpu.array(np.random.default_rng(0).integers(0, 2**32, N // 4, np.uint32))
    return lambda: vy.ops.sort(keys), keys.nbytes, keys.nbytes


def bfs(gpu):
    """Degrees are skewed, as in a social network, so there are narrow levels and wide ones."""
    nodes, edges, random = N // 16, N // 2, np.random.default_rng(0)
    ends = random.permutation(nodes)[(nodes * random.random((2, edges)) ** 3).astype(int)]
    with vy.device("cpu"):  # So that building compiles nothing for the GPU.
        graph = vy.graph.Graph.from_edges(*ends, num_nodes=nodes, directed=False)
    graph, source = graph.to(gpu), gpu.zeros(1, np.int32)
    return lambda: vy.graph.bfs(graph, source), 4 * nodes + 8 * edges, 4 * nodes


def _letters(seed, shape):
    return np.random.default_rng(seed).integers(ord("a"), ord("z") + 1, shape, np.uint8)


def _scan(gpu, patterns):
    """Nothing matches, so the filter does all the work."""
    scanner, text = vy.Scanner(patterns), gpu.array(_letters(0, 4 * N))
    scanner.scan(text[:1024])  # This sends the tables.
    return lambda: scanner.scan(text), text.nbytes, 0


def scan_literals(gpu):
    return _scan(gpu, [word.tobytes() for word in _letters(1, (100, 12))])


def scan_classes(gpu):
    return _scan(gpu, [r"[0-9]{3}-[0-9]{4}"])


def scan_matches(gpu):
    """One worker has as many matches as each does in a large text. A first scan fills its cache."""
    random, text = np.random.default_rng(1), _letters(0, (512, 48))
    for row in text:
        number = b"%03d-%d" % (random.integers(1000), 10 ** random.uniform(3, 7))
        row[(at := random.integers(30)) : at + len(number)] = list(number)
    scanner, text = vy.Scanner([r"[0-9]{3}-[0-9]{4,}"]), gpu.array(text.reshape(-1))
    with mock.patch.object(schedule, "_GPU", schedule._GPU._replace(workers=1)):
        assert len(scanner.scan(text)) == 512
    return lambda: scanner.scan(text), text.nbytes, 24 * 512


def _on_matrices(gpu, program, *shapes):
    hosts = [np.random.default_rng(0).random(shape, np.float32) for shape in shapes]
    arrays, result = list(map(gpu.array, hosts)), program.__wrapped__(*hosts)
    return lambda: program(*arrays), math.fsum(x.nbytes for x in hosts), result.nbytes


def _layer(x, weights, bias):
    return np.maximum(x * 0.5 @ weights.T + bias, 0)


def product(gpu):
    """The result is two large squares each way, so each operand is read twice."""
    call, *sizes = _on_matrices(gpu, vy.program(lambda a, b: a @ b), (256, 32), (32, 256))
    return mock.patch.object(products, "_MANY_SQUARES", 0, create=True)(call), *sizes


def dense_layer(gpu):
    """Too few for large squares: it has two small ones each way."""
    return _on_matrices(gpu, vy.program(_layer), (128, 128), (128, 128), (128,))


def tensor_cores(gpu):
    return _on_matrices(gpu, vy.program(lambda a, b: a @ b, fast_math=True), (256, 32), (32, 256))


@vy.program
def _softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@vy.program
def _layer_norm(x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)


def softmax(gpu):
    return _on_matrices(gpu, _softmax, (32, 1024))


def layer_norm(gpu):
    return _on_matrices(gpu, _layer_norm, (4, 8, 768))


def row_sums(gpu):
    return _on_matrices(gpu, vy.program(lambda x: x.sum(-1)), (4, 16, 1000))


def column_sums(gpu):
    return _on_matrices(gpu, vy.program(lambda x: x.sum(1)), (2, 2048, 64))
