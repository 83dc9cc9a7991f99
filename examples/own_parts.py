"""Your own backbone and your own policy, then a dialogue, on scikit-learn's wine measurements."""

import torch
from sklearn.datasets import load_wine

import coachable

wines = load_wine(as_frame=True).frame
# The model sees two cheap measurements, and may ask the laboratory for three more.
data = coachable.read_table(
    wines, input=["alcohol", "ash"], concepts=["flavanoids", "color_intensity", "hue"], target="target"
)

backbone = torch.nn.Sequential(torch.nn.Linear(2, 32), torch.nn.Tanh())
model = coachable.train(data, coachable.Settings(batch_size=32, epochs=40, cloning_epochs=0), backbone=backbone)


def most_unusual(state: coachable.State) -> torch.Tensor:
    """Ask first for the value that is predicted furthest from its mean."""
    return torch.stack([state.predicted[:, span].abs().amax(1) for span in state.schema.spans], 1)


print(coachable.evaluate(model, policies={"mine": most_unusual, "learned": "learned"}))

wine = wines.iloc[100]
case = model.open(wine)
while question := case.next_question():
    print(question, wine[question.concept], "→", case.answer(question.concept, wine[question.concept]).headline)
