"""A task of your own is a table in memory. In this one, the label is the XOR of two noisy signs."""

import numpy as np

import coachable

rng = np.random.default_rng(0)
points = rng.normal(size=(1000, 2))
signs = points > 0
columns = {
    "point": points + rng.normal(scale=0.7, size=points.shape),
    "right": signs[:, 0],
    "up": signs[:, 1],
    "xor": signs[:, 0] ^ signs[:, 1],
}
data = coachable.read_table(columns, input="point", target="xor")
model = coachable.train(data, coachable.Settings(head_layers=(32,), epochs=30, tether=25))
evaluation = coachable.evaluate(model)
print(evaluation)
