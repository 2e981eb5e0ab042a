"""Finds a mention of an account in a comment's own words."""

import re

_NOT_OWN_WORDS = re.compile(
    r"^[ \t]*(?P<fence>`{3,}|~{3,}).*?(?:^[ \t]*(?P=fence)|\Z)"
    r"|<!--.*?(?:-->|\Z)"
    r"|<(?P<tag>pre|code|blockquote)\b.*?(?:</(?P=tag)>|\Z)"
    r"|^ {0,3}>[^\n]*"
    r"|(?:\A|\n\n)(?:(?: {4}|\t)[^\n]*(?:\n(?!\n))?)+"
    r"|(?<!`)(?P<ticks>`+)(?!`)[^\n]*?(?<!`)(?P=ticks)(?!`)",
    re.MULTILINE | re.DOTALL | re.IGNORECASE,
)


def mentions(text: str, login: str) -> bool:
    """Quotations and code do not count. A GitHub App's `name[bot]` is also mentioned as `@name`."""
    name = login.removesuffix("[bot]")
    if f"@{name}".casefold() not in text.casefold():
        return False
    suffix = r"(?:\[bot\])?" if name != login else ""
    pattern = rf"(?<![\w@/=\\.+-])@{re.escape(name)}{suffix}(?![\w/\[-]|\.\w)"
    return re.search(pattern, _NOT_OWN_WORDS.sub(" ", text.replace("\r\n", "\n")), re.IGNORECASE) is not None
