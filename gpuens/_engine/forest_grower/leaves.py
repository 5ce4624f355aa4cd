"""Writes leaves: their values, and the impurity that remains in them."""

from ...backend import team
from ...backend.dialect import Float64, Int32, Int64, Int64s, float64, int32, int64
from ..numeric.arithmetic import clip, exponent_above, log, power_of_two
from ..tree.criterion import BY_CLASS, LOGARITHMIC, side_score, term
from ..tree.flat import IN_EXTRAS, leaf_link
from .impurity import as_impurity
from .records import GrownNode, Region, Rows, Rules, Stats, Targets, Workspace
from .statistics import SUM_BITS, target_of

_MEAN, _DEVIANCE = 0, 1


def write_node(
    work: Workspace,
    rules: Rules,
    region: Region,
    stats: Stats,
    value: Int64,
    link: Int64,
    n_words: Int32,
    impurity: Float64,
) -> None:
    """Write a split or a leaf into the node's slot."""
    if team.lane() == 0:
        weight = float64(stats.weight) * stats.weight_unit * rules.weight_scale
        work.slots[region.slot] = GrownNode(value, link, impurity, weight, region.n)
        work.marks[region.slot] = 1 + n_words


def _deviance(value: Float64, mean: Float64) -> Float64:
    """One row's squared error, or its term of the Poisson deviance."""
    if LOGARITHMIC:
        return value * log(value / mean) if value > 0 and mean > 0 else float64(0)
    return (value - mean) * (value - mean)


def _average(
    targets: Targets, rows: Rows, stats: Stats, output: Int32, what: Int32, centre: Float64
) -> Float64:
    """The weighted mean of a target's differences, or deviances, from `centre`.

    It is in fixed point: one pass finds the scale, and a second one sums.
    """
    scale = float64(0)
    total = int64(0)
    for _ in range(2):
        largest = float64(0)
        for i in range(team.lane(), rows.n, team.size()):
            value = target_of(targets.values, targets.n_outputs, rows.items[i], output)
            value = value - centre if what == _MEAN else _deviance(value, centre)
            value *= float64(rows.weights[i]) / float64(stats.weight)
            total += int64(value * scale)
            value = value if value > 0 else -value
            largest = value if value > largest else largest
        bits = SUM_BITS - team.bit_length(rows.n) - exponent_above(team.max(largest))
        scale = power_of_two(bits)
    return float64(team.sum(total)) / scale


def _write_entry(entries: Int64s, index: Int32, output: Int32, value: Float64) -> None:
    if team.lane() == 0:
        entries[2 * index] = output
        entries[2 * index + 1] = team.to_bits(value)


def write_leaf(
    targets: Targets, rules: Rules, work: Workspace, region: Region, rows: Rows, stats: Stats
) -> None:
    """Collective: make the node a leaf, with its class shares or its targets' means."""
    offset = region.first * work.leaf_words_per_item
    entries = team.tail(work.extras, offset)
    n_entries = stats.n_channels
    impurity = float64(0)
    value = float64(1)
    if BY_CLASS:
        if not stats.pure:
            for index in range(n_entries):
                channel = rows.channels[index]
                value = float64(channel.total) / float64(stats.weight)
                _write_entry(entries, index, channel.output, value)
            weight = float64(stats.weight)
            shortfall = side_score(term(weight), weight, weight) - stats.score
            impurity = as_impurity(shortfall if shortfall > 0 else float64(0), stats, rules)
        if rules.monotonic:
            free = value if rows.channels[n_entries - 1].output == 1 else float64(0)
            positive = clip(free, region.lower, region.upper)
            if positive != free:
                n_entries = int32(2)
                _write_entry(entries, 0, 0, 1 - positive)
                _write_entry(entries, 1, 1, positive)
    else:
        for index in range(n_entries):
            value = rows.channels[index].origin
            if not stats.pure:
                value += _average(targets, rows, stats, index, _MEAN, value)
                impurity += _average(targets, rows, stats, index, _DEVIANCE, value)
            if rules.monotonic:
                value = clip(value, region.lower, region.upper)
            if n_entries > 1:
                _write_entry(entries, index, index, value)
        impurity *= float64(stats.weight) * stats.weight_unit * rules.impurity_scale

    if n_entries == 1:
        link = leaf_link(rows.channels[0].output, 0)
        write_node(work, rules, region, stats, team.to_bits(value), link, 0, impurity)
    else:
        link = leaf_link(n_entries, IN_EXTRAS)
        write_node(work, rules, region, stats, offset, link, 2 * n_entries, impurity)
