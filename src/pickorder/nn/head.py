"""The compact model's head: from pooled, frozen features to each region's visibility and each pair's relation."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pickorder.pooling import NODE_SIZE, PAIR_SIZE

WIDTH, PAIR_WIDTH, ROUNDS = 96, 64, 3


class _AddRows(torch.autograd.Function):
    """`index_add`, which would otherwise be exported number by number and take half of the head's time."""

    @staticmethod
    def forward(sums: Tensor, rows: Tensor, values: Tensor) -> Tensor:
        return sums.index_add(0, rows[:, 0], values)

    @staticmethod
    def setup_context(*_: Any) -> None:
        pass

    @staticmethod
    def symbolic(graph: Any, *arguments: Any) -> Any:
        return graph.op("ScatterND", *arguments, reduction_s="add")


class _Round(nn.Module):
    """Each pair hears its two regions and its opposite; then each region hears its pairs."""

    def __init__(self) -> None:
        super().__init__()
        self.from_nodes, self.from_pairs = nn.Linear(WIDTH, 2 * PAIR_WIDTH), nn.Linear(PAIR_WIDTH, 2 * PAIR_WIDTH)
        self.to_pair = nn.Linear(PAIR_WIDTH, PAIR_WIDTH)
        self.to_node = nn.Sequential(nn.Linear(WIDTH + 2 * PAIR_WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))

    def forward(self, node: Tensor, pair: Tensor, ends: Tensor, reverse: Tensor, share: Tensor) -> tuple[Tensor, ...]:
        first, second = self.from_nodes(node).split(PAIR_WIDTH, 1)
        own, opposite = self.from_pairs(pair).split(PAIR_WIDTH, 1)
        heard = first.index_select(0, ends[0]) + second.index_select(0, ends[1]) + opposite.index_select(0, reverse)
        pair = F.relu(pair + self.to_pair(F.relu(own + heard)))
        messages = torch.cat([pair * share[:, None], pair * (0.2 * share.sqrt() + 0.02)[:, None]], 1)
        add = _AddRows.apply if torch.jit.is_tracing() else _AddRows.forward
        sums = add(messages.new_zeros(node.shape[0], 2 * PAIR_WIDTH), ends[0, :, None], messages)
        return F.relu(node + self.to_node(torch.cat([node, sums], 1))), pair


class Head(nn.Module):
    """Rounds of messages between neighbouring regions. Its arguments are the fields of a `pooling.Graph`."""

    widening: Tensor
    node_calibration: Tensor
    pair_calibration: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.node = nn.Sequential(nn.BatchNorm1d(NODE_SIZE), nn.Linear(NODE_SIZE, WIDTH), nn.ReLU())
        self.boundary = nn.Sequential(nn.BatchNorm1d(PAIR_SIZE), nn.Linear(PAIR_SIZE, PAIR_WIDTH), nn.ReLU())
        self.rounds = nn.ModuleList(_Round() for _ in range(ROUNDS))
        self.node_out, self.pair_out = nn.Linear(WIDTH, 7), nn.Linear(PAIR_WIDTH, 2)
        # Set on held-out frames: a factor on the interval, and each logit's slope and offset.
        self.register_buffer("widening", torch.ones(1))
        self.register_buffer("node_calibration", torch.tensor([[1.0] * 4, [0.0] * 4]))
        self.register_buffer("pair_calibration", torch.tensor([[1.0] * 2, [0.0] * 2]))

    def raw(self, nodes: Tensor, pairs: Tensor, ends: Tensor, reverse: Tensor, share: Tensor) -> tuple[Tensor, ...]:
        """Visibility, its margins below and above, and the node and pair logits, before calibration."""
        node, pair = self.node(nodes), self.boundary(pairs)
        for layer in self.rounds:
            node, pair = layer(node, pair, ends, reverse, share)
        out, relation = self.node_out(node), self.pair_out(pair)
        same = (relation[:, 0] + relation[:, 0][reverse]) / 2
        return out[:, 0].sigmoid(), F.softplus(out[:, 1:3] - 2), out[:, 3:], torch.stack([same, relation[:, 1]], 1)

    def forward(self, nodes: Tensor, pairs: Tensor, ends: Tensor, reverse: Tensor, share: Tensor) -> tuple[Tensor, ...]:
        """The fields of a `detector.Verdict`."""
        visibility, margins, node_logits, pair_logits = self.raw(nodes, pairs, ends, reverse, share)
        margins = margins * self.widening
        low, high = (visibility - margins[:, 0]).clamp(0, 1), (visibility + margins[:, 1]).clamp(0, 1)
        of_node = (node_logits * self.node_calibration[0] + self.node_calibration[1]).sigmoid()
        of_pair = (pair_logits * self.pair_calibration[0] + self.pair_calibration[1]).sigmoid()
        return visibility, low, high, *of_node.unbind(1), *of_pair.unbind(1)
