"""The bench's buttons and fields. They show what can be done next, and what each action does."""

import functools
from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QPushButton, QSizePolicy, QTabWidget, QWidget

from inspector.learn.bench_actions import DRY_RUNS, OFFERS, ORT, PAGES, TENSORRT, Stage, page_of
from inspector.runtimes.bench_page import Action, Situation, Verb

from ...common.help_line import HelpLine
from ...common.widgets import (
    Part,
    button,
    column,
    combo,
    holding,
    label,
    restyle,
    row,
    scrolling,
    tip,
)

_ANSWERS: dict[str, Verb] = {
    "allows": "handler_allows",
    "refuses": "handler_refuses",
    "raises": "handler_raises",
}
_ABOUT_DRY_RUNS = "A dry run tests the allocator's own code with one request. It takes no memory."


class BenchControls(QWidget):
    """An action that would be refused is greyed, but can be pressed to see the refusal."""

    asked = Signal(object)  # an action

    def __init__(self) -> None:
        super().__init__()
        self.buttons: dict[Verb, QPushButton] = {}
        self.help_line = HelpLine("What the action does", lines=3)
        self.pages = QTabWidget()
        self.pages.setAccessibleName("Pages of the bench")
        self._make_fields()
        for title, stages in PAGES.items():
            self.pages.addTab(self._page(stages), title)
        self._policy = holding(
            row(label("API line"), self.line, None, label("Handler"), self.answer, spacing=4)
        )
        self._request = holding(row(label("Align"), self.alignment, spacing=4))
        self._reason = holding(row(label("Reason"), self.reason, spacing=4))
        size = row(label("Size"), self.size_field, self._request, self.is_async, spacing=4)
        self.fields = holding(column(size, self._reason, self._policy, spacing=4))
        below = column(self.help_line, self.fields, margin=8, spacing=4)
        self.setLayout(column((self.pages, 1), below))
        self.pages.currentChanged.connect(self._show_fields)
        self._show_fields()

    def _make_fields(self) -> None:
        self.line, self.answer = combo("API line", ("8", "10", "11")), combo("Handler", _ANSWERS)
        self.line.setCurrentText("10")
        self.line.activated.connect(self._change_line)
        self.answer.textActivated.connect(lambda text: self._press(_ANSWERS[text]))
        self.is_async = QCheckBox("Async")
        self.size_field, self.alignment = QLineEdit("8MiB"), QLineEdit("256")
        self.reason = QLineEdit(placeholderText="any text")
        for name, field, description in (
            ("API line", self.line, "TensorRT's major version. Choosing one starts a new owner."),
            ("Handler", self.answer, "What the owner's Python handler answers to each request."),
            ("Async", self.is_async, "Allocates and frees on a stream, as lines 10 and 11 can."),
            ("Size", self.size_field, "The size of the next block, or of an engine's weights."),
            ("Alignment", self.alignment, "The next block's alignment: a power of two."),
            ("Reason", self.reason, "A note that the request carries to the handler."),
        ):
            field.setAccessibleName(name)
            field.setAccessibleDescription(description)
            self.help_line.explain(field)

    def _page(self, stages: Sequence[Stage]) -> QWidget:
        parts: list[Part] = []
        for stage in stages:
            parts.append(label(stage.title, "heading"))
            for offers in stage.rows:
                for offer in offers:
                    made = button("", functools.partial(self._press, offer.verb), role="action")
                    made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
                    self.buttons[offer.verb] = made
                    self.help_line.explain(made)
                parts.append(row(*(self.buttons[offer.verb] for offer in offers), spacing=3))
        return scrolling(column(*parts, None, margin=8, spacing=3))

    @property
    def page(self) -> str:
        return self.pages.tabText(self.pages.currentIndex())

    def turn_to(self, verb: Verb) -> None:
        if verb in OFFERS:
            self.pages.setCurrentIndex(list(PAGES).index(page_of(verb)))
        for text, answer in _ANSWERS.items():
            if verb == answer:
                self.answer.setCurrentText(text)

    def show_situation(self, situation: Situation) -> None:
        """`situation` is that of the page on show."""
        for verb, each in self.buttons.items():
            offer, obstacle = OFFERS[verb], situation.obstacles.get(verb, "")
            description = offer.description.format(target=situation.target)
            each.setText(offer.title.format(target=situation.target))
            each.setAccessibleDescription(
                f"{description} Not now: {obstacle}" if obstacle else description
            )
            each.setToolTip(tip(each.accessibleDescription()))
            is_next = verb == situation.suggested
            restyle(each, "state", "blocked" if obstacle else "next" if is_next else "possible")
        text = _ABOUT_DRY_RUNS if self.page == DRY_RUNS else ""
        if situation.suggested is not None and not text:
            suggested = self.buttons[situation.suggested]
            text = f"Try “{suggested.text()}” next. {suggested.accessibleDescription()}"
        self.help_line.set_resting_text(text)

    def _show_fields(self) -> None:
        for part in (self._policy, self._request):
            part.setVisible(self.page != ORT)
        self.is_async.setVisible(self.page == TENSORRT)
        self._reason.setVisible(self.page == DRY_RUNS)

    def _change_line(self) -> None:
        if self.page == TENSORRT:  # a dry run makes an owner of its own each time
            self._press("new_owner")

    def _press(self, verb: Verb) -> None:
        texts = self.size_field.text(), self.alignment.text(), self.reason.text()
        line, is_async = int(self.line.currentText()), self.is_async.isChecked()
        self.asked.emit(Action(verb, line, *texts, is_async))
