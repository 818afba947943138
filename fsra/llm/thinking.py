"""Tell a reasoning model's answer from the thinking that some servers leave in its text."""

import re

from fsra.llm.model import NEWEST_CONVENTIONS

# Under each of the conventions: what ends a block of thinking, and what begins one.
_MARKS = {
    1: (r"</(?:think|thinking|thought)>", r"<(?:think|thinking|thought)>"),
    2: (
        r"</(?:\w+:)?(?:think|thinking|thought)>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>"
        r"|<channel\|>|<\|channel\|> ?final\b.{0,40}?<\|message\|>|assistantfinal",
        r"<(?:\w+:)?(?:think|thinking|thought)>|\[THINK\]|◁think▷|<\|begin_of_thought\|>"
        # gpt-oss writes in channels. Without its special tokens, their names run into the text.
        r"|<\|(?:channel\|?|start\||end\||return\|)>|^(?-i:analysis(?=[A-Z]))",
    ),
}
_PATTERNS = {
    conventions: [re.compile(mark, re.IGNORECASE) for mark in marks]
    for conventions, marks in _MARKS.items()
}


def without_thinking(text: str, conventions: int = NEWEST_CONVENTIONS) -> str:
    """The answer in a reply. Some models write only the closing mark; an open block has none."""
    ends, begins = _PATTERNS[conventions]
    return begins.split(ends.split(text)[-1])[0].strip()
