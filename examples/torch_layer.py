"""Train a small PyTorch model that has one vyre layer.

    python examples/torch_layer.py [--epochs N] [--compile]

Each sequence is noise in which one number is marked, and the model must give that number at the
end. The vyre layer is a gated memory. Its loop over time is one native call, as is its backward
pass, which vyre derives from the same NumPy function.
"""

import argparse
from typing import Any

import numpy as np
import torch

import vyre as vy

LENGTH, WIDTH, BATCH, BATCHES = 40, 8, 64, 25


def gated_memory(gates: Any, values: Any) -> Any:
    """Both have the shape (time, batch, width). An open gate lets its value into the state."""
    state = np.zeros_like(values[0])
    for t in range(len(values)):
        opening = 0.5 + 0.5 * np.tanh(gates[t])
        state = state + opening * (values[t] - state)
    return state


remember = vy.to_torch(gated_memory)


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gates, self.values = torch.nn.Linear(2, WIDTH), torch.nn.Linear(2, WIDTH)
        self.readout = torch.nn.Linear(WIDTH, 1)
        torch.nn.init.constant_(self.gates.bias, -2.0)  # So that it starts with a long memory.

    def forward(self, sequences: torch.Tensor) -> torch.Tensor:
        return self.readout(remember(self.gates(sequences), self.values(sequences)))[:, 0]


def batch() -> tuple[torch.Tensor, torch.Tensor]:
    """Sequences of a number and a mark at each step, and the marked number of each."""
    numbers = torch.randn(LENGTH, BATCH)
    marks = torch.nn.functional.one_hot(torch.randint(LENGTH, (BATCH,)), LENGTH).T.float()
    return torch.stack([numbers, marks], dim=-1), (numbers * marks).sum(0)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a model that has one vyre layer.")
    parser.add_argument("--epochs", type=int, default=6, help=f"of {BATCHES} batches each")
    parser.add_argument("--compile", action="store_true", help="run it under torch.compile")
    options = parser.parse_args()
    torch.manual_seed(0)
    model = Model()
    optimiser = torch.optim.Adam(model.parameters(), lr=0.05)
    predict = torch.compile(model, fullgraph=True) if options.compile else model
    for epoch in range(1, options.epochs + 1):
        total = 0.0
        for sequences, marked in (batch() for _ in range(BATCHES)):
            loss = torch.nn.functional.mse_loss(predict(sequences), marked)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item()
        print(f"epoch {epoch}: mean squared error {total / BATCHES:.4f}")


if __name__ == "__main__":
    main()
