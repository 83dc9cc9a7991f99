"""A bottleneck of your own. Every objective, policy and concept kind then works with it."""

import torch
from sklearn.datasets import load_wine

import coachable
from coachable.nn import Bottleneck, Encoding


class Codebook(Bottleneck, name="codebook"):
    """Each slot moves along one learnt vector, which is the same for all cases, so nothing leaks through it."""

    size = 8

    def __init__(self, features, slots, settings):
        super().__init__(features, slots, settings)
        self.scorer = torch.nn.Linear(features, slots.count)
        self.codes = torch.nn.Parameter(torch.randn(slots.count, self.size))

    def forward(self, features):
        scores = self.scorer(features)
        predicted, direction = self.slots.predict(scores), self.codes.expand(len(features), -1, -1)
        return Encoding(scores, predicted, predicted, torch.zeros_like(direction), direction, latent=features[:, :0])


wines = load_wine(as_frame=True).frame
data = coachable.read_table(wines, input=["alcohol", "ash"], concepts=["flavanoids", "hue"], target="target")
coachable.train(data, coachable.Settings(bottleneck="codebook")).save("wine-model", overwrite=True)
evaluation = coachable.evaluate(coachable.load("wine-model"), data.test)
print(evaluation)
