"""A policy of your own, beside the learnt one and in a dialogue, on scikit-learn's wine measurements."""

import torch
from sklearn.datasets import load_wine

import coachable


def most_unusual(state: coachable.State) -> torch.Tensor:
    """Ask first for the value that is predicted furthest from its mean."""
    return torch.stack([state.predicted[:, span].abs().amax(1) for span in state.schema.spans], 1)


# The model sees two cheap measurements, and may ask the laboratory for three more.
wines = load_wine(as_frame=True).frame
laboratory = ["flavanoids", "color_intensity", "hue"]
data = coachable.read_table(wines, input=["alcohol", "ash"], concepts=laboratory, target="target")
model = coachable.train(data)
evaluation = coachable.evaluate(model, policies={"mine": most_unusual, "learned": "learned"})
print(evaluation)

wine = wines.iloc[100]
case = model.open(wine)
while question := case.next_question(most_unusual):
    print(question, wine[question.concept], "→", case.answer(question.concept, wine[question.concept]).headline)
