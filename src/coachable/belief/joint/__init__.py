"""One belief over the target and all concepts, which every answer updates. docs/methods.md gives the equations.

Before any answer it pools the network with linear probes (`opinion`). Answers then count by Bayes' rule: through a
`mixture` of rating patterns for classes and values, and through a `gaussian` for numbers. The network's head, and a
head that reads the concepts alone, add what those two cannot express (`posterior`).
"""
