"""What the settings and the catalogue mean for one target."""

from typing import NamedTuple

from wireprune.catalog import agents, local, models
from wireprune.catalog.names import same_model
from wireprune.catalog.providers import Provider
from wireprune.model.decisions import DEMANDS_REASONING, Format, FormatOverrides, Style
from wireprune.model.handoffs import Imitation
from wireprune.model.history import Author
from wireprune.model.turns import Origin, StoredTurn, Turn
from wireprune.settings import Settings
from wireprune.wire.parsing import Parsed


class Policy(NamedTuple):
    target: Author  # whose view is wanted: the request's target, unless it must repeat another model's
    rules: Provider
    settings: Settings
    narration: int  # the version for turns that the target has not answered
    binds_thinking: bool
    compacts: bool
    parsed: Parsed
    overrides: FormatOverrides
    parted: frozenset[Author] = frozenset()  # other names of the target that count as other authors in this history
    imitation: Imitation = Imitation.NEVER
    with_own_twin: frozenset[Turn] = frozenset()  # foreign answers that the target gave too; in style `record` only

    @classmethod
    def of(
        cls, parsed: Parsed, seen_by: Author | None, settings: Settings, narration: int, overrides: FormatOverrides
    ) -> "Policy":
        return cls(
            target=seen_by or parsed.target,
            rules=models.rules_for(parsed.incoming.route.provider, parsed.target),
            settings=settings,
            narration=narration,
            binds_thinking=models.binds_thinking(parsed.target),
            compacts=_compacts(parsed, settings),
            parsed=parsed,
            overrides=overrides,
        )

    def is_own(self, author: Author | None) -> bool:
        if not author:
            return False
        is_target = same_model(author, self.target) and author not in self.parted
        return is_target or self.settings.grouped(author.model, self.target.model)

    def is_own_reply(self, turn: StoredTurn | None) -> bool:
        """Whether the turn was recorded from a reply of the target's, and not just claimed from a history."""
        return bool(turn and turn.origin is not Origin.HISTORY and self.is_own(turn.author))

    @property
    def learns_style(self) -> bool:
        """Whether real calls are open to the target: no setting and no refusal has ruled them out."""
        is_auto = self.settings.style_for(self.target.model) == "auto"
        return is_auto and not self.overrides.style and self.settings.mode in ("elide", "keep")

    @property
    def wants_reasoning(self) -> bool:
        return (self.overrides.rules or self.rules).reasoning_field in DEMANDS_REASONING

    def _style(self) -> Style:
        model = self.target.model
        if (style := self.settings.style_for(model)) != "auto":
            return style
        runs_locally = self.parsed.incoming.route.is_local and not local.is_hosted(model)
        needs_calls = runs_locally or self.imitation is not Imitation.NEVER or models.is_small(model)
        return "native" if needs_calls else "inline"

    def format(self) -> Format:
        settings = self.settings
        format_ = Format(
            version=self.narration,
            style=self.overrides.style or self._style(),
            threshold=settings.threshold,
            head=settings.head,
            tail=settings.tail,
            recall_folder=str(settings.state_folder / "recall") if settings.recall else "",
            reasoning_field=self.rules.reasoning_field,
            strict_order=self.rules.strict_order,
        )
        if rules := self.overrides.rules:
            format_ = format_._replace(reasoning_field=rules.reasoning_field, strict_order=rules.strict_order)
        if not format_.is_fitted:
            return format_
        return format_._replace(
            call_ids=models.call_ids(self.target),
            signs_calls=models.wants_signed_calls(self.target),
            cites=self.overrides.cites,
        )


def _compacts(parsed: Parsed, settings: Settings) -> bool:
    if settings.mode == "off":
        return False
    # Some agents ask for a summary in plain words. A false match only adds text to the end of one request.
    return parsed.declares_compaction or (settings.mode != "keep" and agents.asks_for_summary(parsed.last_prompt))
