"""How much faster is one training step of the paper's RNN, at batch 32, than in PyTorch?

Both sides take the same trials through 100 ReLU units, the three-class loss, and Adam.
"""

import jax
import numpy as np
import torch

import jaxfusion as jf
from benchmarks.timing import best_of_each
from jaxfusion._training.descent import next_updates
from jaxfusion._training.train import plan
from jaxfusion._training.updates import run_updates

TARGET = 3
run = plan("rnn", jf.BurstTask(8), recipe="paper").start_descent(0, None)
block = next_updates([run], 1)[0]
signals, targets = (np.array(part).reshape(-1, 32, *part.shape[1:]) for part in block[1:3])

inputs = torch.tensor(np.stack([signals == -1, signals == 1], axis=-1)).flatten(-2).float()
labels = torch.tensor(targets[:, :, 0].argmax(axis=-1))
rnn = torch.nn.RNN(4, 100, nonlinearity="relu", batch_first=True)
readout = torch.nn.Linear(100, 3)
adam = torch.optim.Adam([*rnn.parameters(), *readout.parameters()], lr=1e-6)


def pytorch():
    for batch, label in zip(inputs, labels, strict=True):
        adam.zero_grad()
        torch.nn.functional.cross_entropy(readout(rnn(batch)[0]).sum(dim=1), label).backward()
        adam.step()


def ours():
    jax.block_until_ready(run_updates(*block))


theirs, mine = 1000 * np.array(best_of_each(pytorch, ours, least=7)) / len(signals)
print(f"PyTorch, {torch.get_num_threads()} thread(s)  {theirs:.1f} ms")
print(f"jaxfusion             {mine:.1f} ms  {theirs / mine:.1f}x  (target {TARGET}x)")
