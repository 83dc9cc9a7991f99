from coachable.cli import shared


def share(
    folder: shared.ModelFolder,
    out: shared.OutFolder,
    keep_examples: shared.KeepExamples = False,
    overwrite: shared.Overwrite = False,
) -> None:
    """Copy a model without its records. Folders of earlier releases need this before they are passed on."""
    import coachable

    if out.resolve() == folder.resolve():
        raise coachable.InputError("The copy lacks what `evaluate` and `update` need, so choose another folder for it.")
    shared.load_model(folder, "cpu").save(out, overwrite=overwrite, keep_examples=keep_examples, shareable=True)
    shared.show(f"Saved a copy for passing on to {out}. Its model-card.md describes it.")
