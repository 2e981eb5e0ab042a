"""Numbers and names as the report writes them."""

from collections.abc import Mapping, Sequence

from touchstone.core import sanitize

_NAME_CHARACTERS = 60


def name(text: str) -> str:
    """Short enough for a sentence."""
    return sanitize.gist(text, _NAME_CHARACTERS) or "(no name)"


def quoted(*names: str, most: int = 3) -> str:
    """A system may well be called "only" or "nothing", which would read as part of the sentence."""
    return listed([f"“{sanitize.gist(each, _NAME_CHARACTERS - 2)}”" for each in names], most)


def plain(key: str) -> str:
    return name(key).replace("_", " ")


def listed(names: Sequence[str], most: int = 4, last: str = "and") -> str:
    shown = [name(each) for each in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return joined(shown, last)


def joined(phrases: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, (", ".join(phrases[:-1]), *phrases[-1:])))


def group(stratum: Mapping[str, str]) -> str:
    return ", ".join(f"{name(key)}: {name(value)}" for key, value in stratum.items())


def percent(rate: float, digits: int = 1) -> str:
    """Rounding never turns some into none or all."""
    step = 10.0**-digits
    if 0 < rate * 100 < step / 2:
        return f"<{step:.{digits}f}%"
    if 100 - step / 2 <= rate * 100 < 100:
        return f">{100 - step:.{digits}f}%"
    return f"{rate:.{digits}%}" if abs(rate) < 100 else number(rate)


def points(difference: float) -> str:
    """A difference of two rates, in percentage points. A small one keeps its sign, which a verdict may rest on."""
    size = difference * 100
    text = f"{size:+.0f}" if 1 <= abs(size) < 1e4 else f"{size:+.1g}"
    return text.replace("-", "\N{MINUS SIGN}") if size else "0"


def number(value: float) -> str:
    if 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount == 0 or 0.1 <= amount < 1e9 else f"${amount:#.2g}"


def duration(seconds: float) -> str:
    for unit, length in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{number(round(seconds / length, 1))} {unit}"
    return f"{number(round(seconds, 1))} seconds"


def totals(amounts: Mapping[str, float], most: int) -> str:
    """A pack names its own units. Money comes first."""
    money = [dollars(amounts["usd"])] if "usd" in amounts else []
    return listed([*money, *(f"{number(size)} {plain(unit)}" for unit, size in amounts.items() if unit != "usd")], most)


def sentence(text: str) -> str:
    """For a phrase from the bundle."""
    text = text.strip()
    return text[:1].upper() + text[1:] + ("" if text.endswith(".") or not text else ".")
