"""A number with its noun."""


def counted(count: int, noun: str) -> str:
    """Such as "1 box" and "1,200 boxes". Only for nouns with a regular plural."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}{'es' if noun.endswith(('s', 'x')) else 's'}"
