"""Reviewing a queue of cases with one model. The web app and the terminal both call this service."""

import json
import threading
from collections import OrderedDict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

import torch
from PIL import Image

from coachable._utils.spelling import folded
from coachable.data.identity import CaseKey
from coachable.data.new_cases import InputSource, chosen_row, inputs_and_table
from coachable.errors import InputError, unknown
from coachable.explain.explanation import Explanation
from coachable.inputs import contents
from coachable.model.model import Reliability
from coachable.model.provenance import HELD_OUT, split_by_key
from coachable.review import views
from coachable.review.advice import advise
from coachable.review.base import Service
from coachable.review.learner import Learner
from coachable.review.open_review import OpenReview, last_step
from coachable.review.ranking import Ranker
from coachable.review.store import claims, journal, reviews, vocabulary
from coachable.review.store.intake import Uploaded
from coachable.review.store.journal import Action
from coachable.review.store.names import NONE_OF_THESE, Names, StoredValue
from coachable.review.store.queue import Entry, Progress
from coachable.review.store.recording import is_repeat
from coachable.review.store.recovery import rejoin_lost_cases
from coachable.review.store.refusals import Conflict
from coachable.tables.table import Table

_SIMILAR = 4
_KEPT_REVIEWERS, _KEPT_REVIEWS = 64, 2
"""The latest reviews of so many people stay in memory. Any other is rebuilt from its stored actions."""
_LONGEST_NAME, _EXCERPT = 80, 120


class ReviewService(Service):
    def _prepare(self) -> None:
        self._describe(self.model.schema)
        self.learner = Learner(self.model, self.store)
        self.ranker = Ranker(self.learner, self.intake)
        self.queue.retry_unreadable()
        self.recorder.mark_disputes()
        self.model.warn_of_unknown_concepts()
        self._reviews: OrderedDict[str, OrderedDict[int, OpenReview]] = OrderedDict()
        self._lock, self._uploading = threading.Lock(), threading.Lock()
        self.trust(None)

    def trust(self, reliability: Reliability | None) -> None:
        """How often reviewers are right, as `Model.open` takes it."""
        self.model.procedure(reliability)  # It refuses an invalid reliability.
        with self._lock:
            self._reliability = reliability
            self._procedure = lru_cache(1)(lambda snapshot: snapshot.model.procedure(reliability))
            self._reviews.clear()

    def fill(self, source: InputSource | None, images: str | None = None) -> None:
        """Replace the queue with the cases of a table or folder. Without one, check the queued files for changes."""
        if source is None:
            self.intake.refresh()
        else:
            ids, inputs, table = inputs_and_table(source, self.model.layout, images)
            self.intake.fill(ids, inputs, self._other_columns(table))
        rejoin_lost_cases(self.store, self.ranker.features)

    def add(self, source: Path, case: str | None, images: str | None) -> int:
        """Queue one case of a file, a table or a folder beside those that are there."""
        ids, inputs, table = inputs_and_table(source, self.model.layout, images)
        rows = chosen_row(ids, case, source)
        return self.intake.add(ids[rows[0]], inputs.take(rows), self._other_columns(table and table.take(rows)))

    def _other_columns(self, table: Table | None) -> dict[str, list[str]]:
        """The table's columns other than the input, the concepts and the target."""
        schema, layout = self.model.schema, self.model.layout
        taken = set(map(folded, (*layout.input, *schema.names, schema.target.name)))
        columns = table.without([*taken, *table.objects]).columns.items() if table else ()
        return {name: column.cells() for name, column in columns if folded(name.partition("::")[0]) not in taken}

    def upload(self, body: bytes, name: str, reviewer: str | None = None, claim: bool = True) -> Uploaded:
        """A new case is claimed for the reviewer. A duplicate is not, since somebody may be working on it."""
        layout, reviewer = self.model.layout, reviewer and self.reviewer(reviewer)
        with self._uploading:  # Equal uploads share a file, which a duplicate or a removal deletes.
            case_id, input = self.kind.from_upload(body, layout, self.store.folder)
            inputs = self.kind.restored([input], layout, self.store.folder)
            if not self.kind.is_costly:  # A number that cannot be read must not reach the queue.
                self.model.encoder.features(inputs)
            (digest,) = contents.as_hex(inputs.digests())
            uploaded = self.intake.add_upload(case_id, input, digest, name or case_id, reviewer)
        if reviewer and claim and not uploaded.duplicate:
            self.claim(uploaded.number, reviewer)
        self.ranker.features(self.queue[uploaded.number])
        return replace(uploaded, split=self._splits.get(self.intake.key(digest, case_id)))

    @cached_property
    def _splits(self) -> dict[CaseKey, str]:
        names = () if self.intake.coarse else ("train", *HELD_OUT)
        return split_by_key(self.model.origins, self.model.layout, names)

    def remove_upload(self, number: int, reviewer: str) -> None:
        with self._uploading:
            self.intake.remove_upload(number, self.reviewer(reviewer, register=False))
        self.learner.journal_changed()

    def picture(self, number: int) -> Image.Image | None:
        entry = self.intake.verified(self.queue[number])
        picture = self.ranker.inputs([entry]).view(0).picture
        self.intake.verified(self.queue[number])  # The file may have been overwritten meanwhile.
        return picture

    def reviewed_picture(self, number: int) -> Image.Image | None:
        """Of an answered case, also one that has left the queue."""
        for case in reviews.reviewed(self.store, number=number):
            if (input := case.entry.intact_input(self.store.folder, self.kind)) is not None:
                return self.ranker.inputs([replace(case.entry, input=input)]).view(0).picture
        return None

    def next(self, reviewer: str, passing: int | None = None) -> int | None:
        """Claim the next case for this reviewer, as `claims.claim_next` does."""
        return claims.claim_next(self.store, self.reviewer(reviewer), passing and self.queue[passing].number)

    def page(self, state: str, offset: int, limit: int, reviewer: str | None, clamp: bool) -> views.QueuePage:
        reviewer = reviewer and self.reviewer(reviewer, register=False)
        tally, holders = self.queue.tally(reviewer), claims.holders(self.store)
        if clamp and limit and offset >= tally[state]:
            offset = max(tally[state] - 1, 0) // limit * limit
        entries = self.queue.page(state, offset, limit, reviewer)
        cases = [self._listed(entry, reviewer, holders[entry.number]) for entry in entries]
        return views.QueuePage(Progress(**tally), cases, offset, self.ranker.drift, self.queue.overall())

    def _listed(self, entry: Entry, reviewer: str | None, holders: list[str]) -> views.QueuedCase:
        target, is_decided = self.schema.target, entry.decisions or entry.final
        case = reviews.of_case(self.store, entry) if is_decided else reviews.Reviewed(entry, [], reviews.Final())
        decisions = case.values(target.name)
        if entry.state != "done":  # A second opinion is blind.
            decisions = {name: label for name, label in decisions.items() if name == reviewer}
        is_hidden = entry.state == "halfway"  # The model that ranked it may have learnt its first decision.
        text = self.kind.stored_view(entry.input, self.model.layout).text
        return views.QueuedCase(
            number=entry.number,
            id=entry.id,
            name=entry.name,
            excerpt=text and text[:_EXCERPT],
            label=None if is_hidden else json.loads(entry.label or "null"),
            probability=None if is_hidden else entry.probability,
            problem=entry.problem,
            decisions=decisions,
            disputed=entry.state == "done" and case.is_disputed(target),
            final=case.final.label,
            holders=holders,
            is_upload=entry.upload is not None,
            digest=entry.digest,
        )

    def explain(self, number: int, reviewer: str) -> Explanation:
        """As this reviewer's answers stand. It changes nothing."""
        entry = self.ranker.verified(number)
        review = self._open(entry, self.reviewer(reviewer, register=False))
        explainer = replace(self.model.explainer(self.ranker.inputs([entry])), fitted=review.learnt.model.fitted)
        with torch.inference_mode():
            return explainer(review.now, similar=_SIMILAR)

    def is_quick(self, number: int, reviewer: str) -> bool:
        """Whether a step should take only milliseconds: the review is in memory, and no file must be hashed."""
        is_open = number in self._reviews.get(self.reviewer(reviewer, register=False), ())
        return is_open and self.intake.is_unchanged(self.queue[number])

    def look(self, number: int, reviewer: str) -> views.Review:
        return self._act(number, reviewer, 0, [])

    def answer(
        self, number: int, reviewer: str, revision: int, name: str, value: StoredValue | bool, **flags: bool
    ) -> views.Review:
        """`flags` are those of `answer_of`."""
        return self.answer_together(number, reviewer, revision, [self.answer_of(name, value, **flags)])

    def answer_together(self, number: int, reviewer: str, revision: int, answers: list[Action]) -> views.Review:
        """All are stored or none, and one undo takes them all back."""
        return self._act(number, reviewer, revision, [replace(a, joined=i > 0) for i, a in enumerate(answers)])

    def undo(
        self, number: int, reviewer: str, revision: int, what: Literal["answer", "decision"] | None = None
    ) -> views.Review:
        """With `what`, it is refused if it would take back the other kind of action."""
        stored = journal.read(self.store, self.queue[number].number, self.reviewer(reviewer, register=False))
        if not (steps := journal.not_undone(stored[:revision])) and revision == len(stored):
            raise InputError("There is no answer to undo.")
        if what and steps and steps[-1].kind != what:
            raise Conflict(f"The latest step in this review is your {steps[-1].kind}, so nothing was undone.")
        return self._act(number, reviewer, revision, [Action("undo")] * (last_step(steps) or 1))

    def decide(
        self,
        number: int,
        reviewer: str,
        revision: int,
        label: str | float | bool,
        new_class: bool = False,
        saw_labels: bool = False,
    ) -> views.Review:
        """An unknown label may be a typing error, so it is refused without `new_class`."""
        action = Action("decision", self.schema.target.name, self._label(label, new_class), saw_labels=saw_labels)
        review = self._act(number, reviewer, revision, [action])
        if new_class:
            self._describe(self.schema)
        return review

    def settle(self, number: int, reviewer: str, revision: int, label: str | float | bool | None) -> None:
        """Make the final decision on a case, or withdraw it with None."""
        self.recorder.settle(number, self.reviewer(reviewer), revision, None if label is None else self._label(label))

    def rename_class(self, old: str, new: str, reviewer: str) -> None:
        """Rename a class that reviewers named. A name in use merges two classes. The old name separates them again."""
        target = self.schema.target
        named = [*vocabulary.named_classes(self.store, target), *Names(self.store).values[target.name]]
        if old not in named:
            raise unknown("newly named class", old, named)
        label = self._label(new, new_class=True, translated=False)
        is_respelt = label == old != (spelling := " ".join(new.split()))
        self.recorder.rename_class(old, spelling if is_respelt else str(label), self.reviewer(reviewer))
        self.learner.journal_changed()
        self._describe(self.schema)

    def _label(self, label: str | float | bool, new_class: bool = False, translated: bool = True) -> StoredValue:
        """In the spelling of the model, or of the person who first named the class."""
        target, name = self.schema.target, " ".join(str(label).split())
        if target.kind in ("binary", "categorical"):
            with suppress(InputError):
                return journal.canonical_value(target, label)
            known = {known: known for known in (NONE_OF_THESE, *vocabulary.named_classes(self.store, target))}
            for spelling, present in (known | (Names(self.store).values[target.name] if translated else {})).items():
                if folded(spelling).strip("()") == folded(name).strip("()"):
                    return present
            if new_class and not (name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
                raise InputError(f"The name of a class needs 1 to {_LONGEST_NAME} characters that can be printed.")
            if new_class:
                return name
        return journal.canonical_value(target, label)

    def _open(self, entry: Entry, reviewer: str) -> OpenReview:
        """As the store has it now. A review keeps the model that it began with."""
        review = self._reviews.get(reviewer, OrderedDict()).get(entry.number)
        actions = journal.read(self.store, entry.number, reviewer, review.actions if review else ())
        if review is None:
            features, seeds = self.ranker.features(entry), self.model.dialogue_seeds(self.ranker.inputs([entry]))
            learnt = self.learner.for_case(entry.number, actions[-1].learnt if actions else None)
            scales = self.model.error_scales(self._reliability, [reviewer])
            start = self._procedure(learnt).begin(features, 1.0 if scales is None else float(scales[0]), seeds)
            review = OpenReview([start], [], learnt)
        with torch.inference_mode():
            return review.after(actions)

    def _remember(self, number: int, reviewer: str, review: OpenReview) -> None:
        with self._lock:
            latest = self._reviews.setdefault(reviewer, OrderedDict())
            latest[number] = review
            self._reviews.move_to_end(reviewer)
            latest.move_to_end(number)
            if len(latest) > _KEPT_REVIEWS:
                latest.popitem(last=False)
            if len(self._reviews) > _KEPT_REVIEWERS:
                self._reviews.popitem(last=False)

    def _act(self, number: int, reviewer: str, revision: int, actions: list[Action]) -> views.Review:
        entry, reviewer = self.ranker.verified(number), self.reviewer(reviewer, bool(actions))
        review = self._open(entry, reviewer)
        with torch.inference_mode():
            if actions and not is_repeat(review.actions, revision, actions):
                if actions[0].kind == "decision":
                    accepted = actions[0].value in (review.proposal, review.prediction.label)
                    actions = [replace(actions[0], accepted=accepted, first_guess=review.first.label)]
                actions = [replace(action, learnt=review.learnt.sequence) for action in actions]
                known, review = review.actions, review.after([*review.actions, *actions])  # It may refuse an answer.
                self.recorder.append(entry, reviewer, revision, actions, holds=True, known=known)
                entry = entry if actions[0].kind == "answer" else self.queue[number]
            self._remember(number, reviewer, review)
            return self._view(entry, reviewer, review)

    def _view(self, entry: Entry, reviewer: str, review: OpenReview) -> views.Review:
        final = reviews.of_case(self.store, entry).final if entry.final else reviews.Final()
        shown, decision = self.kind.stored_view(entry.input, self.model.layout), journal.decision(review.actions)
        return views.Review(
            number=entry.number,
            id=entry.id,
            name=entry.name,
            text=shown.text,
            measurements=shown.values,
            reviewer=reviewer,
            revision=len(review.actions),
            prediction=review.prediction,
            before=review.before_last_step,
            question=review.next_question(),
            advice=advise(review.now),
            answers=review.shown_answers,
            decision=decision,
            can_undo=bool(journal.not_undone(review.actions)),
            is_upload=entry.upload is not None,
            holders=self._others(entry.number, reviewer),
            digest=entry.digest,
            model_version=self.info.version,
            proposal=review.proposal,
            can_remove=entry.upload is not None and entry.uploader in (None, reviewer),
            is_second_opinion=entry.state == "halfway" and decision is None,
            final=final.label,
            settled_by=final.reviewer,
        )
