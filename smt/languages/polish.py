"""This module defines `POLISH`. Its rules are imported on first use, to keep start-up fast."""

from __future__ import annotations

from typing import TYPE_CHECKING

from smt.languages.language import CategoryRules, FormRules, Language, RepairRules
from smt.languages.polish_words import CLASSES, WORDS

if TYPE_CHECKING:
    from features.kernels import Array
    from smt.languages.tagging import TaggingRules
    from smt.morphology import Dictionary
    from smt.templates import Tokens


class Polish(Language):
    has_dictionary = True
    classes, words = CLASSES, WORDS

    def dictionary(self, tagset: str = "nkjp") -> Dictionary:
        from smt.morphology import Dictionary

        return Dictionary(tagset)

    def tagging_rules(self) -> TaggingRules:
        from smt.languages.polish_tagging import RULES

        return RULES

    def form_rules(self) -> FormRules:
        from smt.languages.polish_forms import RULES

        return RULES

    def category_rules(self) -> CategoryRules:
        from smt.languages.polish_categories import RULES

        return RULES

    def repair_rules(self) -> RepairRules:
        from smt.languages.polish_repairs import RULES

        return RULES

    def link_tokens(self, tokens: Tokens, has_choice: Array) -> None:
        from smt.languages.polish_forms import link_tokens

        link_tokens(tokens, has_choice)


POLISH = Polish("pl")
