"""Generated logs of bandits."""


def features_of(rng, namespace, names, count):
    """Each feature has its own value, so that near ties, which rounding decides, are rare."""
    chosen = rng.choice(names, count)
    return f"|{namespace} " + " ".join(f"f{name}:{rng.uniform(0.3, 2):.3f}" for name in chosen)


def adf_log(rng, count=60, most_actions=6, unlabeled=0.1):
    lines = []
    for event in range(count):
        if rng.random() < 0.8:
            tag = rng.choice(["", f"'e{event} "])
            lines.append(f"shared {tag}{features_of(rng, 'user', 8, 3)}")
        actions = rng.integers(1, most_actions + 1)
        chosen = rng.integers(actions) if rng.random() >= unlabeled else None
        for action in range(actions):
            label = f"0:{rng.integers(-1, 3) / 2}:{rng.uniform(0.1, 1):.2f}" * int(action == chosen)
            lines.append(f"{label} {features_of(rng, 'item', 12, 2)}")
        lines.append("")
    return "\n".join(lines) + "\n"


def numbered_log(rng, kind="cb", count=60, actions=3, unlabeled=0.1):
    """Lines for --cb, --eval or --cbify."""
    lines = []
    for event in range(count):
        action, other = rng.integers(1, actions + 1, 2)
        logged = f"{action}:{rng.integers(-1, 3) / 2}:{rng.uniform(0.1, 1):.2f}"
        label = {"cb": logged, "eval": f"{other} {logged}", "cbify": f"{action} {other / 2}"}[kind]
        label *= int(kind == "eval" or rng.random() >= unlabeled)
        tag = rng.choice(["", f"'e{event} "])
        lines.append(
            f"{label} {tag}{features_of(rng, 'user', 8, 3)} {features_of(rng, 'item', 5, 1)}"
        )
    return "\n".join(lines) + "\n"


def log_for(rng, flags, count=60):
    if ("adf" in flags and "cbify" not in flags) or "explore_eval" in flags:
        return adf_log(rng, count)
    kind = "cbify" if "cbify" in flags else "eval" if "--eval" in flags else "cb"
    return numbered_log(rng, kind, count)
