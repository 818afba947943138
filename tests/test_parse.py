import json

import pytest
from helpers import FIXTURES
from hypothesis import given
from hypothesis import strategies as st

from fsra import parse_action
from fsra.agents.forms import read_action
from fsra.agents.parse import parse_released
from fsra.agents.weights import parse_weights
from fsra.llm.request import Reply

CASES = [json.loads(line) for line in (FIXTURES / "replies.jsonl").read_text("utf-8").splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_known_replies(case):
    assert parse_action(case["reply"]) == case["action"]


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("**Action**: -0.35", -0.35),
        ("ACTION = +1.0", 1),
        ("Action:\r\n\r\n**-0.2**", -0.2),
        ("### 4. Action\n- **0.3** (moderate buy)", 0.3),
        ("4) Trading decision: -0.7", -0.7),
        ("Action: 0,4", 0.4),
        ("Action: −.5", -0.5),
        ("Action: Buy 25% of the cash", 0.25),
        ("Action: sell 100%", -1),
        ("Action: -40 %", -0.4),
        ("Action: 0.3 (sell)", -0.3),
        ("Action: 0.3 (buy the dip, do not sell)", 0.3),
        ("Action: SELL, 0.5", -0.5),
        ("Action: Hold (0.0)", 0),
        ("Action: Buy -0.3", None),
        ("Action: Buy 1 BTC", None),
        ("Action: 0.2-0.6", None),
        ("Action: 0.5 (range 0.2-0.6)", 0.5),
        ("Action: 0.5 - 20% above the average", 0.5),
        ("Action: buy/sell/hold", None),
        ("Action: 2", None),
        ("Action: 150%", None),
        ("Action: 61,240.5", None),
        ("Action: 0.4\nFinal action: 1.5", None),
        ("Action: 0.4\nThis action is a buy.", 0.4),
        ("Action: 0.4\nPrevious action: -0.9", 0.4),
        ("Action: 0.4\nIf it falls, action: -0.9", 0.4),
        ("Yesterday's action: 0.8", None),
        ("The price action is 0.5% up.", None),
        ("Action (-1 to 1): -1", -1),
        ("Action [-1, 1]: 0.7", 0.7),
        ("Action: $-0.3$", -0.3),
        (r"$\boxed{\text{Action: } -0.6}$", -0.6),
        (r"\boxed{-0.6}", -0.6),
        ("<action>0.3</action>", 0.3),
        ("| **Action** | 0.2 |", 0.2),
        ("{'action': -0.1}", -0.1),
        ('{"Action": "sell", "size": 0.4}', -0.4),
        ('{"action": 0.1, "previous": {"action": 0.9}}', 0.1),
        ('{"reasoning": "Action: 0.9 was wrong", "action": 0}', 0),
        ('{"decision": {"action": 0.6}}', 0.6),
        ('{"action": true}', None),
        ('{"action": NaN}', None),
        ('Last time: {"action": 0.9}\nAction: 0.1', 0.1),
        ("Action:\n1. Watch the flows\n2. Wait", None),
        ("Confidence:\n0.9", None),
        ("I weigh it all.\n\n-0.3", -0.3),
    ],
)
def test_other_replies_of_those_kinds(reply, action):
    assert parse_action(reply) == action


@given(
    st.integers(-100, 100),
    st.sampled_from(
        ["Action: {}", "**Action:** {}", "4. Action: `{}`", "My action is {}.", '{{"action": {}}}']
    ),
    st.sampled_from("-−–‑"),
    st.sampled_from(
        ["", "RSI is 70.3.\n", "<think>Action: 0.9</think>", "Yesterday's action: 0.8\n"]
    ),
    st.sampled_from(["", "\nWeights 0.7/0.3", "\nStop at $2,240.15.", "\nConfidence: 0.9"]),
)
def test_an_action_survives_any_dress(hundredths, form, minus, before, after):
    number = str(hundredths / 100).replace("-", minus)
    assert parse_action(before + form.format(number) + after) == hundredths / 100


@given(st.text() | st.text(alphabet='Action: -01.5%{}"[]\\\n<>/think'))
def test_any_text_gives_an_action_in_range_or_none(text):
    action = parse_action(text)
    assert action is None or -1 <= action <= 1


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("Action: 1", None),
        ("-0.25", -0.2),
        ("Action: −0.4", 0.4),
        ("Action: -0.5 after a 10.8% drop", 0.8),
        ("Action: 0.5 (range 0.2-0.6)", -0.6),
        ("Action: 0.5, stop at $2,240.15", 0.1),
    ],
)
def test_the_released_parser_keeps_its_misreadings(reply, action):
    assert parse_released(reply) == action


@pytest.mark.parametrize(
    ("text", "finish", "form", "action"),
    [
        ('{"outlook": "bearish"}', "stop", "outlook", -0.5),
        ("Bullish.", "stop", "outlook", 0.5),
        ('{"outlook": "neutral"}', "stop", "outlook", 0),
        ("It is not bullish", "stop", "outlook", None),
        ('{"outlook": "bullish', "length", "outlook", None),
        ('{"action": 0.2', "length", "json", None),
        ("Action: 0.2", "length", "text", None),
        ("Action: 0.2\nBecause the", "length", "text", 0.2),
        ("Action: 0.2", "content_filter", "text", None),
    ],
)
def test_decision_forms(text, finish, form, action):
    assert read_action(Reply(text, finish), form) == action


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("**Fact weight:** 0.7\n**Subjectivity weight:** 0.3", (0.7, 0.3)),
        ('{"fact_weight": 0.25, "subjectivity_weight": 0.75}', (0.25, 0.75)),
        ("about 60% weighting on factual information and 40% on subjectivity", (0.6, 0.4)),
        ("factual 0.8 / subjective 0.2", (0.8, 0.2)),
        ("Fact weight: 0.9. Subjectivity weight: 0.9", None),
        ('{"outlook": "bullish"}', None),
    ],
)
def test_weights(text, weights):
    assert parse_weights(text) == weights
