"""Cuts a round's work into tasks, and sizes its memory. Nothing here can change a model."""

from ...backend import Device
from ...backend.dialect import record_dtype
from ..collective import Communicator
from ..data.bins import QUAD, Binned
from .histograms import SCRATCH_FEATURES
from .records import STRIDE, Layout, ParentInfo, Rules, Split

_MAX_WIDTH = 1024
#: Nodes that draw at most this share of the features sum only those.
_FEW_DRAWN = 1 / 6
_MIN_BAND_ROWS = 2048
#: A CPU sums this many features at a time: a cache line of each row.
_CPU_GROUP = 64
_KEPT_FROM_ROWS = 48
_MAX_SEARCH_GROUPS = 64
_MAX_NODE_TEAMS = 8
#: A CPU's budget counts mostly pages that are never touched.
_CPU_MEMORY_FACTOR = 64


def ceil_divide(n: int, by: int) -> int:
    return -(-n // by)


def bytes_per_node(n_sums: int) -> int:
    """The size of a node in the `Store`."""
    return record_dtype(Split).itemsize + 24 + 8 * n_sums


def plan_layout(
    device: Device,
    table: Binned,
    rules: Rules,
    n_outputs: int,
    n_planes: int,
    n_sums: int,
    comm: Communicator,
) -> Layout:
    """Collective: choose the `Layout` for this device and table.

    A cluster's workers agree on the trees and nodes that each step takes, and on their slots.
    """
    n_rows, n_all, depth = (
        max(table.n_rows, 1),
        int(comm.allreduce_sum(table.n_rows)),
        min(rules.max_depth, 31),
    )
    n_leaves = max(min(1 << depth, rules.max_leaves or n_all, n_all // rules.min_rows_leaf), 1)
    max_nodes = 2 * n_leaves - 1
    n_cells = (n_planes + rules.has_sizes) * table.row_bytes * STRIDE
    budget = device.batch_bytes() * (_CPU_MEMORY_FACTOR if device.solo else 1)

    # Threads share out trees if there are enough, else rows, and features if rows are few.
    n_threads = device.n_workers
    n_bands = 1 if n_outputs >= 2 * n_threads else n_threads
    n_bands = max(
        min(n_bands, n_rows // _MIN_BAND_ROWS // ceil_divide(table.row_bytes, _CPU_GROUP)), 1
    )
    n_blocks = ceil_divide(n_rows, device.tuning.block_rows)
    n_blocks = max(min(n_blocks, budget // (64 * max_nodes)), 1)
    if device.solo:
        n_blocks = ceil_divide(n_blocks, n_bands) * n_bands
    block_rows = ceil_divide(n_rows, n_blocks)
    n_blocks = ceil_divide(n_rows, block_rows)
    blocks_per_band = ceil_divide(n_blocks, n_bands) if device.solo else 1
    n_bands = ceil_divide(n_blocks, blocks_per_band)
    n_copies = n_bands if device.solo else 1

    n_histograms = int(comm.allreduce_min(max(budget // (8 * n_cells), 1)))
    widest = 1 if rules.max_leaves else min(max(n_leaves // 2, 1), _MAX_WIDTH)
    is_fused = device.solo and n_bands == 1 and comm.size == 1
    width = widest if is_fused else max(min(widest, n_histograms // (3 + 2 * n_copies)), 1)
    width = int(comm.allreduce_min(width))
    n_live = 1 if is_fused else width
    n_kept = n_leaves if rules.max_leaves or depth > 11 else max(1 << depth >> 2, 1)
    n_kept = max(min(n_kept, n_leaves, n_histograms // 4), 1)
    if rules.n_drawn <= _FEW_DRAWN * table.n_features:
        n_kept = 0

    tree_bytes = 8 * n_cells * (n_kept + 2 * n_live * (1 + n_copies)) + 8 * n_rows
    tree_bytes += max_nodes * (record_dtype(ParentInfo).itemsize + 12 + 16 * n_blocks)
    wave_size = max(min(n_outputs, budget // tree_bytes), 1)
    if device.solo and comm.size == 1:  # a cluster would pay for each wave's exchanges
        wave_size = min(
            wave_size, 1 if n_bands > 1 else n_threads * max(device.batch_bytes() // tree_bytes, 1)
        )
    wave_size = int(comm.allreduce_min(wave_size))
    n_waves = ceil_divide(n_outputs, wave_size)

    if device.solo:
        n_sharing = max(n_threads // (n_bands * wave_size), 1)  # each gets as many groups
        n_groups = n_sharing * ceil_divide(table.row_bytes, _CPU_GROUP * n_sharing)
        group_size = QUAD * ceil_divide(table.row_bytes, QUAD * n_groups)
        n_search_groups = ceil_divide(n_threads, wave_size) * ceil_divide(
            table.n_features, _CPU_GROUP
        )
    else:
        group_size = QUAD * max(SCRATCH_FEATURES // QUAD // (n_planes if n_sums > 1 else 1), 1)
        n_search_groups = table.n_features
        n_others = wave_size * ceil_divide(table.row_bytes, group_size)
        n_bands = min(n_blocks, ceil_divide(device.tuning.histogram_teams, n_others))
    search_size = ceil_divide(table.n_features, min(n_search_groups, _MAX_SEARCH_GROUPS))
    if n_live < width:
        search_size = group_size
    return Layout(
        n_outputs=n_outputs,
        wave_size=wave_size,
        n_waves=n_waves,
        max_nodes=max_nodes,
        max_queued=n_leaves if rules.max_leaves else 0,
        width=width,
        n_live=n_live,
        n_kept=n_kept,
        kept_from_rows=_KEPT_FROM_ROWS if is_fused else 0,
        n_planes=n_planes,
        n_cells=n_cells,
        n_blocks=n_blocks,
        block_rows=block_rows,
        n_bands=n_bands,
        blocks_per_band=blocks_per_band,
        n_groups=ceil_divide(table.row_bytes, group_size),
        group_size=group_size,
        n_copies=n_copies,
        n_search_groups=ceil_divide(table.n_features, search_size),
        search_size=search_size,
        n_pair_teams=1 if device.solo else min(width, 64),
        n_node_teams=1 if device.solo else min(n_leaves, _MAX_NODE_TEAMS),
        n_sums=n_sums,
    )
