"""Lays token sequences out in rows so that a prefix they share is computed once.

A row is a trie in depth-first order: token j is an ancestor of token i when j <= i < ends[j].
"""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

Tokens = tuple[int, ...]

MIN_STEM = 32  # a shorter prefix does not repay a forward pass of its own
CHEAP = 16  # shared tokens that are cheaper to compute again than to keep in one row
MAX_PADDING = 0.15
ALIGN = 16  # matrix kernels are faster on such widths, and each new width builds its kernels anew


class Tree(NamedTuple):
    """One prompt and its continuations."""

    prefix: Tokens
    branches: tuple[Tokens, ...]


class Span(NamedTuple):
    """A sequence to feed. Its first `prompt` tokens are the prompt; outputs are read from index `first` on."""

    tokens: Tokens
    prompt: int
    first: int


@dataclass
class Batch:
    """One forward pass. The arrays are [rows, width]."""

    tokens: np.ndarray
    positions: np.ndarray
    ends: np.ndarray
    depth: np.ndarray  # 0 at a prompt's last token, 1 at its answer's first
    lengths: np.ndarray  # [rows]
    reads: dict[int, np.ndarray]  # span index -> flat indices of its outputs


@dataclass
class _Row:
    tokens: list[int]
    positions: list[int]
    ends: list[int]
    depth: list[int]
    reads: dict[int, list[int]]


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    low, high = 0, min(len(first), len(second))
    while low < high:  # slices compare in C, which beats a loop over a long primer
        middle = (low + high + 1) // 2
        low, high = (middle, high) if first[low:middle] == second[low:middle] else (low, middle - 1)
    return low


def distinct_tokens(sequences: Iterable[Tokens]) -> int:
    """The size of their trie."""
    return sum(len(each) - shared_length(before, each) for before, each in pairwise([(), *sorted(sequences)]))


def rounded_up(size: int, step: int) -> int:
    """To a multiple of `step`, and to one of eight sizes for each doubling, so that few kernels are built."""
    step = max(step, min(2 * ALIGN, 1 << max(0, size.bit_length() - 4)))
    return size + -size % step


def find_stems(prompts: Iterable[Tokens]) -> dict[Tokens, Tokens]:
    """For each prompt, the long prefix that it shares with several others (a primer, fixed shots), or ()."""
    clusters: list[tuple[int, list[Tokens]]] = []
    for prompt in sorted(set(prompts)):
        if clusters:
            length, members = clusters[-1]
            shared = min(length, shared_length(members[-1], prompt), len(prompt) - 1)
            lost = length - shared
            if shared >= MIN_STEM and (len(members) == 1 or lost <= CHEAP or lost * len(members) <= shared):
                members.append(prompt)
                clusters[-1] = (shared, members)
                continue
        clusters.append((len(prompt) - 1, [prompt]))
    return {
        prompt: members[0][:length] if len(members) >= 3 and length * (len(members) - 1) >= 8 * MIN_STEM else ()
        for length, members in clusters
        for prompt in members
    }


def packed_batches(spans: dict[int, Span], stem: int, row_tokens: int, max_width: int, budget: int) -> list[Batch]:
    """Rows of about `row_tokens` and at most `max_width`, without the `stem` tokens that all spans start with."""
    blocks: list[list[int]] = []
    sizes: list[int] = []
    previous: Tokens = ()
    for index in sorted(spans, key=spans.__getitem__):
        tokens = spans[index].tokens[stem:]
        shared = shared_length(previous, tokens)
        new, size = len(tokens) - shared, sizes[-1] if sizes else 0
        full = size >= row_tokens // 4 and shared < spans[index].prompt - stem and shared <= CHEAP // 2
        crowded = size + new > 2 * row_tokens and shared <= size // 8
        if not shared or full or crowded or size + new > max_width:
            blocks.append([index])
            sizes.append(len(tokens))
        else:
            blocks[-1].append(index)
            sizes[-1] += new
        previous = tokens
    rows = [
        _row({index: spans[index] for index in row}, stem) for row in _balance(blocks, sizes, row_tokens, max_width)
    ]
    return _batches(rows, budget, max_width)


def plain_batches(spans: dict[int, Span], budget: int) -> list[Batch]:
    """One sequence a row."""
    return _batches([_row({index: span}, 0) for index, span in spans.items()], budget)


def plain_batch(spans: dict[int, Span]) -> Batch:
    """One sequence a row, in the order given."""
    return _stack([_row({index: span}, 0) for index, span in spans.items()])


def _balance(blocks: list[list[int]], sizes: list[int], row_tokens: int, max_width: int) -> list[list[int]]:
    """Largest block first, each into the emptiest row: rows of even length need little padding."""
    count = max(1, round(sum(min(size, row_tokens) for size in sizes) / row_tokens))
    rows: list[list[int]] = [[] for _ in range(count)]
    loads = [(0, row) for row in range(count)]
    for size, block in sorted(zip(sizes, blocks, strict=True), reverse=True):
        if loads[0][0] + size > max_width:
            heapq.heappush(loads, (0, len(rows)))
            rows.append([])
        load, row = loads[0]
        rows[row] += block
        heapq.heapreplace(loads, (load + size, row))
    return [row for row in rows if row]


def _row(spans: dict[int, Span], stem: int) -> _Row:
    row = _Row([], [], [], [], {})
    path: list[int] = []
    previous: Tokens = ()
    for index in sorted(spans, key=spans.__getitem__):
        span = spans[index]
        tokens = span.tokens[stem:]
        shared, start = shared_length(previous, tokens), len(row.tokens)
        fresh = range(stem + shared, len(span.tokens))
        path[shared:] = range(start, start + len(fresh))
        row.tokens += tokens[shared:]
        row.positions += fresh
        row.depth += [position - span.prompt + 1 for position in fresh]
        row.ends += [0] * len(fresh)
        for node in path:
            row.ends[node] = len(row.tokens)
        row.reads[index] = path[span.first - stem :]
        previous = tokens
    return row


def _batches(rows: list[_Row], budget: int, pad_up_to: int = 0) -> list[Batch]:
    groups: list[list[_Row]] = []
    used = 0
    for row in sorted(rows, key=lambda row: len(row.tokens)):
        padded = len(row.tokens) * (len(groups[-1]) + 1) if groups else budget + 1
        used += len(row.tokens)
        if padded > budget or padded - used > max(MAX_PADDING * padded, budget / 16):
            groups.append([])
            used = len(row.tokens)
        groups[-1].append(row)
    return [_stack(group, min(pad_up_to, budget // len(group))) for group in groups]


def _stack(rows: list[_Row], pad_up_to: int = 0) -> Batch:
    lengths = np.array([len(row.tokens) for row in rows])
    longest = int(lengths.max())
    width = max(longest, min(longest + -longest % ALIGN, pad_up_to))
    tokens, positions, ends, depth = np.zeros((4, len(rows), width), dtype=np.int64)
    ends += np.arange(1, width + 1)  # padding sees itself, so that no softmax is empty
    reads: dict[int, np.ndarray] = {}
    for number, row in enumerate(rows):
        for array, values in ((tokens, row.tokens), (positions, row.positions), (ends, row.ends), (depth, row.depth)):
            array[number, : len(values)] = values
        reads |= {index: np.array(nodes, dtype=np.int64) + number * width for index, nodes in row.reads.items()}
    return Batch(tokens, positions, ends, depth, lengths, reads)
