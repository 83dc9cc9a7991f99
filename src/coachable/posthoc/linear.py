"""The plain linear model that every result is set beside."""

from torch import Tensor

from coachable.asking.encoded_cases import EncodedCases
from coachable.model.model import Model


def baseline_outputs(model: Model, cases: EncodedCases) -> Tensor | None:
    """Logits, or the standardised target, [N, K]. None where the model has no baseline and cannot get one."""
    import torch
    from sklearn.linear_model import LogisticRegression, Ridge

    from coachable.errors import InputError

    try:
        train = model.encode(model.split("train"))
    except InputError:
        return None
    if model.schema.target.is_numeric:
        return torch.tensor(Ridge().fit(train.features, train.target).predict(cases.features)).float()[:, None]
    fit, outputs = (
        LogisticRegression().fit(train.features, train.target),
        torch.full((len(cases), model.schema.outputs), -30.0),
    )
    outputs[:, fit.classes_] = torch.tensor(fit.predict_proba(cases.features)).float().clamp_min(1e-12).log()
    return outputs
