"""The FEATS of Universal Dependencies, and what they say in the values of positional tags."""

from __future__ import annotations

from collections.abc import Mapping

#: For each category that positional tags share with FEATS: its name there, and its values'.
_SHARED = {
    "number": ("Number", {"Sing": "sg", "Plur": "pl", "Ptan": "pl", "Coll": "sg"}),
    "case": ("Case", {"Ins": "inst"}),
    "gender": ("Gender", {"Masc": "m1.m2.m3", "Fem": "f", "Neut": "n"}),
    "person": ("Person", {"1": "pri", "2": "sec", "3": "ter"}),
    "aspect": ("Aspect", {"Imp": "imperf"}),
    "degree": ("Degree", {"Cmp": "com"}),
    "negation": ("Polarity", {"Pos": "aff"}),
}
_MASCULINES = {"Hum": "m1", "Anim": "m1.m2", "Nhum": "m2", "Inan": "m3"}


def parse_feats(feats: str) -> dict[str, str]:
    """The values of ``feats`` by name. An item without ``=`` has an empty one.

    >>> parse_feats("Case=Ins|Gender=Fem,Neut"), parse_feats("_")
    ({'Case': 'Ins', 'Gender': 'Fem,Neut'}, {})
    """
    items = (item.partition("=") for item in feats.split("|") if item.strip() not in ("", "_"))
    return {name.strip(): value.strip() for name, _, value in items}


def format_feats(feats: Mapping[str, str]) -> str:
    """The inverse of `parse_feats`, in the order that CoNLL-U asks for.

    >>> format_feats({"NumType": "Card", "Number": "Plur"}), format_feats({})
    ('Number=Plur|NumType=Card', '_')
    """
    return "|".join(f"{name}={feats[name]}" for name in sorted(feats, key=str.lower)) or "_"


def in_order(feats: str) -> str:
    """``feats`` sorted, unless some item has no name, so that its place may be its meaning.

    >>> in_order("Number=Sing|Case=Nom"), in_order("sg|nom")
    ('Case=Nom|Number=Sing', 'sg|nom')
    """
    items = feats.split("|")
    return "|".join(sorted(items, key=str.lower)) if all("=" in it for it in items) else feats


def categories_in(feats: Mapping[str, str]) -> dict[str, str]:
    """The categories of `Tag` that parsed ``feats`` give. Dots join alternatives.

    Values that positional tags lack, such as the inessive, are only put in lower case.

    >>> categories_in({"Case": "Ine", "Gender": "Fem,Masc", "Animacy": "Inan", "Mood": "Ind"})
    {'case': 'ine', 'gender': 'f.m3'}
    """
    found = {}
    for category, (name, values) in _SHARED.items():
        if feats.get(name):
            found[category] = ".".join(values.get(it, it.lower()) for it in feats[name].split(","))
    if "gender" in found and feats.get("Animacy") in _MASCULINES:
        found["gender"] = found["gender"].replace("m1.m2.m3", _MASCULINES[feats["Animacy"]])
    return found
