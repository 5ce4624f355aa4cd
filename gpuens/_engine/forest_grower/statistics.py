"""Turns a node's weights and targets into integers, whose sums do not depend on their order.

Each node picks its own origin and its own power-of-two scales. So an outlier, or a huge weight,
costs precision only in the nodes that hold it.
"""

from ...backend import team
from ...backend.dialect import Float64, Float64s, Int32, Int64, float64, int32, int64
from ..numeric.arithmetic import exponent_above, power_of_two
from ..tree.criterion import BY_CLASS, LOGARITHMIC, side_score, term
from .records import (
    SUMMAND,
    Channel,
    Region,
    Rows,
    Rules,
    Stats,
    Summands,
    Targets,
    count_of,
    row_of,
)

SUM_BITS = 62
#: Packing leaves `SUM_BITS` less twice the weight's bits for a target: 22 bits at the least.
_MAX_PACKED_BITS = 20


def _load_weights(targets: Targets, region: Region, rows: Rows) -> Float64:
    """Fill `rows.weights`, and return their unit. A positive weight stays positive."""
    if targets.weighted:
        weights = team.tail(targets.weights, region.tree * targets.weights_per_tree)
        heaviest = int64(0)
        for i in range(team.lane(), rows.n, team.size()):
            bits = team.to_bits(weights[row_of(rows.items[i])] * float64(count_of(rows.items[i])))
            rows.weights[i] = SUMMAND(bits)
            heaviest = max(heaviest, bits)
        exponent = exponent_above(team.from_bits(team.max(heaviest))) + team.bit_length(rows.n)
        scale = power_of_two(SUM_BITS - exponent)
        for i in range(team.lane(), rows.n, team.size()):
            rows.weights[i] = SUMMAND(max(int64(team.from_bits(rows.weights[i]) * scale), int64(1)))
        return 1 / scale
    for i in range(team.lane(), rows.n, team.size()):
        rows.weights[i] = count_of(rows.items[i])
    return float64(1)


def _total(summands: Summands, first: Int32, last: Int32) -> Int64:
    total = SUMMAND(0)
    for i in range(first + team.lane(), last, team.size()):
        total = SUMMAND(total + summands[i])
    return team.sum(total)


def _find_runs(targets: Targets, rows: Rows) -> Int32:
    """Make a channel of each class present."""
    n_runs = int32(0)
    first = int32(0)
    while first < rows.n:
        row = row_of(rows.items[first])
        is_binary = targets.n_outputs == 2  # which spares a cache miss
        label = int32(row >= targets.class_ends[0]) if is_binary else targets.labels[row]
        end = targets.class_ends[label]
        inside = first
        n_open = rows.n - first
        if row_of(rows.items[rows.n - 1]) < end:
            inside = rows.n - 1
            n_open = 1
        while n_open > 1:
            half = n_open >> 1
            inside += int32(team.select(row_of(rows.items[inside + half]) < end, half, 0))
            n_open -= half
        total = _total(rows.weights, first, inside + 1)
        if team.lane() == 0:
            rows.channels[n_runs] = Channel(total, 0, first, inside + 1, label)
        n_runs += 1
        first = inside + 1
    return n_runs


def target_of(values: Float64s, n_outputs: Int32, item: Int64, output: Int32) -> Float64:
    return values[row_of(item) * n_outputs + output]


def _load_targets(targets: Targets, rows: Rows) -> Float64:
    """Make a channel of each target column, with its floats' bits in `weighted_targets`.

    Return the largest distance of a target from its origin, which is 0 if the node is pure.
    """
    spread = float64(0)
    largest = float64(0)
    for output in range(targets.n_outputs):
        weighted_targets = team.tail(rows.weighted_targets, int64(output) * rows.n)
        low = target_of(targets.values, targets.n_outputs, rows.items[0], output)
        high = low
        for i in range(team.lane(), rows.n, team.size()):
            value = target_of(targets.values, targets.n_outputs, rows.items[i], output)
            weighted_targets[i] = SUMMAND(team.to_bits(value))
            low = value if value < low else low
            high = value if value > high else high
        low = team.min(low)
        high = team.max(high)
        spread = high - low if high - low > spread else spread
        largest = high if high > largest else largest
        if team.lane() == 0:
            rows.channels[output] = Channel(0, low, 0, rows.n, output)
    if LOGARITHMIC:
        return largest if spread > 0 else spread
    return spread


def _quantise_targets(rows: Rows, n_outputs: Int32, scale: Float64, packed_bits: Int32) -> None:
    """Replace the floats in `weighted_targets` by integers, and sum each channel."""
    for output in range(n_outputs):
        weighted_targets = team.tail(rows.weighted_targets, int64(output) * rows.n)
        origin = rows.channels[output].origin
        if LOGARITHMIC:
            origin = float64(0)
        total = int64(0)
        for i in range(team.lane(), rows.n, team.size()):
            steps = (team.from_bits(weighted_targets[i]) - origin) * scale
            if packed_bits > 0:
                weighted_targets[i] = (
                    (int64(steps + float64(0.5)) << packed_bits) + 1
                ) * rows.weights[i]
            else:
                weighted_targets[i] = int64(steps * float64(rows.weights[i]))
            total += weighted_targets[i]
        total = team.sum(total) >> packed_bits
        team.sync()
        if team.lane() == 0:
            rows.channels[output] = Channel(total, origin, 0, rows.n, output)


def measure(targets: Targets, rules: Rules, region: Region, rows: Rows) -> Stats:
    """Collective: compute a node's statistics, and fill `rows`.

    Target columns are made integers only if the node may be split.
    """
    weight_unit = _load_weights(targets, region, rows)
    team.sync()
    weight = int64(0)
    scale = float64(1)
    packed_bits = int32(0)
    if BY_CLASS:
        n_channels = _find_runs(targets, rows)
        team.sync()
        for index in range(n_channels):
            weight += rows.channels[index].total
        pure = n_channels == 1
    else:
        n_channels = targets.n_outputs
        weight = _total(rows.weights, 0, rows.n)
        reach = _load_targets(targets, rows)
        team.sync()
        pure = reach == 0
        bits = team.bit_length(weight)
        packed_bits = bits if bits <= _MAX_PACKED_BITS and not pure else int32(0)
        scale = power_of_two(SUM_BITS - bits - packed_bits - exponent_above(reach))

    needed = rules.min_weight_leaf / weight_unit
    splittable = (
        not pure
        and rows.n >= rules.min_rows_split
        and region.depth < rules.max_depth
        and 2 * needed <= float64(weight)
    )
    min_weight = int64(1)
    if splittable:
        min_weight = max(min_weight, int64(needed) + int64(float64(int64(needed)) < needed))
        if not BY_CLASS:
            _quantise_targets(rows, n_channels, scale, packed_bits)
            team.sync()
    terms = float64(0)
    target_sum = float64(0)
    for index in range(n_channels):
        terms += term(float64(rows.channels[index].total))
        target_sum += float64(rows.channels[index].total)
    score = side_score(terms, target_sum, float64(weight))
    return Stats(
        weight,
        min_weight,
        weight_unit,
        1 / scale,
        target_sum,
        score,
        n_channels,
        packed_bits,
        pure,
        splittable,
    )


def weighted_targets_of(rows: Rows, channel: Int32) -> Summands:
    """A channel's summands, indexed like the items and valid from its `first` to its `last`."""
    if BY_CLASS:
        return rows.weights
    return team.tail(rows.weighted_targets, int64(channel) * rows.n)
