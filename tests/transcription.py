"""IntCEM's equations written out slot by slot and candidate by candidate, with no shortcut.

It borrows a network's weights and nothing of its code. Every slot is a sigmoid, as in the paper.
"""

import math

import torch
from torch.nn import functional as F


class Paper:
    def __init__(self, network):
        self.network = network
        self.groups = [list(range(span.start, span.stop)) for span in network.schema.spans]
        self.k, self.m = network.schema.slots, network.bottleneck.size

    def zeta(self, x):
        """§2: two embeddings per concept, and the shared scorer's probability."""
        layers, m = self.network.bottleneck, self.m
        pairs, p = [], []
        for i in range(self.k):
            rows = slice(i * m, (i + 1) * m)
            plus = F.leaky_relu(F.linear(x, layers.positive.weight[rows], layers.positive.bias[rows]))
            minus = F.leaky_relu(F.linear(x, layers.negative.weight[rows], layers.negative.bias[rows]))
            pairs.append((plus, minus))
            p.append(torch.sigmoid(layers.scorer(torch.cat([plus, minus], 1))))
        plus, minus = (torch.stack(side, 1) for side in zip(*pairs, strict=True))
        return plus, minus, torch.cat(p, 1)

    def slot_mask(self, mu):
        return torch.cat([mu[:, [g]].expand(-1, len(group)) for g, group in enumerate(self.groups)], 1)

    def g(self, zeta, slot_mask, c):
        """Eq. 1"""
        plus, minus, p = zeta
        mix = (slot_mask * c + (1 - slot_mask) * p).unsqueeze(2)
        return (mix * plus + (1 - mix) * minus).flatten(1)

    def f(self, bottleneck):
        head = self.network.head
        return head.tail(bottleneck @ head.first.weight.flatten(0, 1) + head.first.bias)

    def logits(self, zeta, mu, c):
        return self.f(self.g(zeta, self.slot_mask(mu), c))

    def psi(self, zeta, mu, c):
        policy = self.network.policy
        weight = torch.cat([policy.first.weight.flatten(0, 1), policy.mask.weight.T])
        return policy.tail(torch.cat([self.g(zeta, self.slot_mask(mu), c), mu], 1) @ weight + policy.first.bias)

    @torch.no_grad()
    def skyline(self, zeta, mu, c, y):
        """§3.2: f(g(x, μ ∨ 1_i, c))_y for every i."""
        scores = []
        for i in range(len(self.groups)):
            encoded = mu.clone()
            encoded[:, i] = 1
            scores.append(self.logits(zeta, encoded, c).softmax(1)[range(len(y)), y])
        return torch.stack(scores, 1)

    @torch.no_grad()
    def coop(self, zeta, mu, c, alpha, beta):
        """§6.7.1, with each concept alone set to 0 and to 1."""
        p, mask = zeta[2], self.slot_mask(mu)
        q, label = self.logits(zeta, mu, c).softmax(1).max(1)
        scores = []
        for i in range(self.k):
            expected = 0
            for value, chance in ((0, 1 - p[:, i]), (1, p[:, i])):
                trial_mask, trial_c = mask.clone(), c.clone()
                trial_mask[:, i], trial_c[:, i] = 1, value
                expected += chance * self.f(self.g(zeta, trial_mask, trial_c)).softmax(1)[range(len(q)), label]
            entropy = -(p[:, i] * p[:, i].log() + (1 - p[:, i]) * (1 - p[:, i]).log()) / math.log(2)
            scores.append(alpha * entropy + beta * (expected - q).abs())
        return torch.stack([sum(scores[i] for i in group) / len(group) for group in self.groups], 1)

    def ucp(self, zeta):
        scores = 1 / ((zeta[2] - 0.5).abs() + 1e-12)
        return torch.stack([scores[:, group].amax(1) for group in self.groups], 1)

    def concept_loss(self, zeta, c):
        return -(c * zeta[2].log() + (1 - c) * (1 - zeta[2]).log()).mean()

    def cem_loss(self, x, c, y, mu, lambda_concept):
        zeta = self.zeta(x)
        return F.cross_entropy(self.logits(zeta, mu, c), y) + lambda_concept * self.concept_loss(zeta, c)

    def intcem_loss(self, x, c, y, mu, gumbel, lambda_roll, lambda_concept, gamma):
        """§3.2, where an answered concept is neither Skyline's target nor sampled again."""
        zeta, horizon, roll = self.zeta(x), len(gumbel), 0
        first = F.cross_entropy(self.logits(zeta, mu, c), y)
        for noise in gumbel:
            used = mu.detach() > 0.5
            target = self.skyline(zeta, mu.detach(), c, y).masked_fill(used, -1).argmax(1)
            omega = self.psi(zeta, mu, c).masked_fill(used, -math.inf).log_softmax(1)
            roll += F.nll_loss(omega, target)
            soft = (omega + noise).softmax(1)  # §6.2
            mu = mu + F.one_hot(soft.argmax(1), len(self.groups)) + (soft - soft.detach())
        last = F.cross_entropy(self.logits(zeta, mu, c), y)
        pred = (first + gamma**horizon * last) / (1 + gamma**horizon)
        return lambda_roll * roll / horizon + pred + lambda_concept * self.concept_loss(zeta, c)

    @torch.no_grad()
    def curve(self, x, c, y, policy, alpha=1.0, beta=10.0):
        """The concepts asked, [B, G], and the accuracy after 0, 1, … of them."""
        zeta = self.zeta(x)
        mu = x.new_zeros(len(x), len(self.groups))
        score = {
            "skyline": lambda: self.skyline(zeta, mu, c, y),
            "coop": lambda: self.coop(zeta, mu, c, alpha, beta),
            "learned": lambda: self.psi(zeta, mu, c),
            "ucp": lambda: self.ucp(zeta),
        }[policy]
        order, hits = [], [self.logits(zeta, mu, c).argmax(1) == y]
        for _ in self.groups:
            order.append(score().masked_fill(mu > 0, -math.inf).argmax(1))
            mu[range(len(x)), order[-1]] = 1
            hits.append(self.logits(zeta, mu, c).argmax(1) == y)
        return torch.stack(order, 1), torch.stack(hits, 1).double().mean(0)
