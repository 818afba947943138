import json

import pytest
from helpers import FIXTURES
from hypothesis import given
from hypothesis import strategies as st

from fsra import parse_action
from fsra.agents.forms import parse_weights, read_action
from fsra.agents.investorbench import read_answer
from fsra.agents.parse import parse_released
from fsra.agents.portfolio import read_targets
from fsra.llm.request import Reply

CASES = [json.loads(line) for line in (FIXTURES / "replies.jsonl").read_text("utf-8").splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_known_replies(case):
    allowed = [case["action"], None] if case.get("or_unreadable") else [case["action"]]
    assert parse_action(case["reply"]) in allowed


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


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("Action: 0.3\nAn action of -1.0 is out of the question.", 0.3),
        ("Action: 0.3\nHad flows been weak, my action would be -0.5.", 0.3),
        ("Action: -0.2\n> Action: 0.9\nThat was the bull's view.", -0.2),
        ("Action: 0.1\nThe analyst said:\nAction: 0.9", 0.1),
        ("Action: 0.1\nThe note read “Buy. Action: 0.9”.", 0.1),
        ("Action: 0.2\n\nIf it breaks out:\n- Action: 0.7", 0.2),
        ("Action: 0.2\n\n### Bear scenario\nAction: -0.7", 0.2),
        ("Action: 0.2\nAction (if support fails): -0.7", 0.2),
        ("Action: 0.2\nTomorrow's action: 0.6", 0.2),
        ("Action: 0.2\nWere it cheaper, the action is 0.6.", 0.2),
        ("Decision: Buy\nAction: 0.3", 0.3),
        ("Final decision: buy\nAction: 0.3", 0.3),
        ("4. Action: 0.5\n\nAction: 0.5", 0.5),
        ("Given the flows, my action is 0.3.", 0.3),
        ("Action: 0.3\nIn short, the action is 0.3.", 0.3),
        ("Weighing both, the action is -0.1.", -0.1),
        ("Momentum is weak, so action: -0.2", -0.2),
        ("In a breakout, action: 0.9\nFinal action: 0.2", 0.2),
        ("I recommend an action of -0.3.", -0.3),
        ("Action: about 0.3", 0.3),
        ("Action: **0.3** 📈", 0.3),
        ("Action: -0.4 with weights 0.7/0.3", -0.4),
        ("Action: 0.3 (a cautious buy: facts are good but the mood is mixed)", 0.3),
        ("Action: -0.2 (sell 20% of holdings)", -0.2),
        ("Action: 0.5 (spend 50% of cash)", 0.5),
        ("Action: 0 (no trade)", 0),
        ("Action: Sell everything", -1),
        ("Action: -0.1, because yesterday's purchase was early.", -0.1),
        ("3. Risk: sell if it falls 5%\n4. Action: 0.4", 0.4),
        ("Risk: use a stop-loss in case it falls\nAction: 0.4", 0.4),
        ("Subjectivity weight: 0.3\n\nAction: 0.4", 0.4),
        ("Fact weight: 0.7, Subjectivity weight: 0.3, Action: 0.4", 0.4),
        ('Here is my decision: {"action": 0.3}', 0.3),
        ("| Asset | Action |\n|:--|--:|\n| BTC | 0.4 |", 0.4),
        ("analysisWe could say Action: 0.9.assistantfinalAction: 0.1", 0.1),
        ("<|channel|>final<|message|>Action: 0.3<|return|>", 0.3),
    ],
)
def test_only_the_statement_of_todays_action_is_read(reply, action):
    assert parse_action(reply) == action


@pytest.mark.parametrize(
    "reply",
    [
        "Action: 0.2 to 0.4",
        "Action: 0.2 – 0.4",
        "Action: 20-30%",
        "Action: 20% to 30%",
        "Action: between 0.2 and 0.4",
        "Action: 0.3 ± 0.1",
        "Action: [0.2, 0.4]",
        "Action: 0.3 or 0.5",
        "Action: 0.3 (or maybe 0.5)",
        "Action: up to 0.5",
        "Action: 1/3",
        "Action: 0.5?",
        "Action: 0.5 if the price holds, otherwise -0.2",
        "Action: 0.5 (if volume confirms)",
        "Action: Hold if it stays flat",
        "Action: hold or sell",
        "Action: 0.8 was yesterday's choice.",
        "Action: 0.6, but on balance 0.2 is wiser.",
        "Action: 0.6\n\nActually, make that 0.2.",
        "Action: 0.6\nAction: -0.4",
        "Action: 0.3 (hold)",
        "Action: 0.3 (this means that I sell 30%)",
        "Action: -0.3 (buy)",
        "Action: do not buy 0.5",
        "Decision: Sell\nAction: 0.3",
        "Bull case: Action: 0.6",
        "If it rallies, action: 0.6",
        "In a breakout, action: 0.9",
        "For a bullish outcome: action: 0.9",
        "Last week: Action: 0.5. I cannot decide today.",
        "The reflection suggests: Action: -0.6",
        "Action: 0.3\n\nOn a close below 60k, updated action: -0.5",
        "For example:\nAction: 0.5",
        'The adviser wrote "Action: -0.9".',
        "An action of 1.0 would be reckless.",
        "| Scenario | Action |\n|---|---|\n| Up | 0.6 |\n| Down | -0.4 |",
        "| Action | 0.6 | -0.4 |",
        '{"action": 0.6}\n{"action": -0.4}',
        '{"bull_case": {"action": 0.6}}',
        '{"action": [0.2, 0.4]}',
        "Fact weight:\n0.7",
        "[THINK]Action: 0.4",
        "<|channel|>analysis<|message|>Action: 0.4",
    ],
)
def test_a_reply_in_doubt_is_unreadable(reply):
    assert parse_action(reply) is None


def test_conventions_1_keep_their_misreading():
    reply = Reply("Action: 0.3\nAn action of 1.0 would be reckless.", "stop")
    assert [read_action(reply, "text", conventions=n) for n in (1, 2)] == [1.0, 0.3]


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


APART = [
    "Action: 0.4\nSide: sell",
    "Side: SELL\nAction: 0.4",
    "**Action:** 0.4\n**Direction:** Short",
    "Action: 0.4\nDirection: down",
    "Action: 0.4\nTrade direction: bearish",
    "Action: 40%\nOrder type: market sell",
    "Action: 0.4\nSide:\n- sell",
    "Action: 0.4\n\n### Side\nSell",
    "Action: 0.4\nBuy or sell: sell",
    "Action: 0.4\nWhat I do: sell",
    "Action: 0.4, side: sell",
    "Action: 0.4 | Side: sell",
    "Action: 0.4\n(sell)",
    "SELL\nAction: 0.4",
    "Action: 0.4. Sell 40% of the holdings.",
    "Action:\n- Size: 0.4\n- Side: sell",
    "Action:\n  - 0.4\n  - Sell",
    "The trend has broken, so I will sell part of my holdings.\nAction: 0.4",
    "Action: 0.4\nDirection: sell, because the price fell yesterday",
    "Action: 0.4\nSide: sell (when the market opens)",
    "Action: 0.4\nTarget position: short",
    "Action: 0.4 of my holdings, to be sold",
    "Sell BTC.\nAction: 0.4",
    "We should exit part of the position.\nAction: 0.4",
    "Action: 0.4\nI am reducing my holdings.",
    '{"action": 0.4, "side": -1}',
    '{"action": 0.4, "sell": true}',
    "I recommend selling.\nAction: 0.4",
    "Action: 0.4\nThis is a sell.",
    "Action: -0.4\nSide: buy",
    "I'm buying the dip.\nAction: -0.4",
    "| Side | Action |\n|---|---|\n| Sell | 0.4 |",
    "| Action | Side |\n|---|---|\n| 0.4 | short |",
    "| Action | 0.4 |\n| Side | Sell |",
    "<action>0.4</action><side>sell</side>",
    '{"reasoning": "If in doubt, get out.", "confidence": 0.8, "type": "sell", "action": 0.4}',
    '{"action": 0.4, "order": {"side": "sell"}}',
    '{"action": 0.4, "trade_direction": "SHORT"}',
    "{'action': 0.4, 'side': 'sell'}",
    '{"action": 0.4}\nSide: sell',
    '{"action": 0.4, "is_buy": false}',
    "Action: 0.4\nSide: Sell/Short",
    "Action: 0.4\nSide: S",
    "Action: 0.4\nSide: take profit",
    "Action: 0.4\nMarket side: sell",
    "Action: 0.4\nCurrent decision: sell",
    "Action: 0.4\nThis sells 40% of the holdings.",
]


@pytest.mark.parametrize("reply", APART)
def test_a_size_is_never_traded_against_a_direction_that_stands_apart(reply):
    assert parse_action(reply) is None


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("Action: 0.4\nSide: buy", 0.4),
        ("Action: -0.4\nSide: sell", -0.4),
        ("MACD signal: sell\nSMA: sell\nAction: 0.4", 0.4),
        ("Market direction: down\nHorizon: short\nAction: 0.4", 0.4),
        ("Current position: long\nAction: -0.4", -0.4),
        ("Action: 0.4\nI will sell if it falls 5%.", 0.4),
        ("Action: 0.4\nI will not sell today.", 0.4),
        ("Action: 0.4\nStop-loss: sell", 0.4),
        ("Yesterday's side: sell\nAction: 0.4", 0.4),
        ("I must choose: buy, sell or hold.\nAction: -0.4", -0.4),
        ("The sell-off is over. Short-term risk is low.\nAction: 0.4", 0.4),
        ("There is a sell signal, which I ignore.\nAction: 0.4", 0.4),
        ("<think>Side: sell</think>Action: 0.4", 0.4),
    ],
)
def test_a_direction_that_agrees_or_is_about_something_else_changes_nothing(reply, action):
    assert parse_action(reply) == action


@pytest.mark.parametrize("mark", ["- ", "  - ", "* ", "\t* ", "• ", "+ ", "– ", "1. ", "- Size: "])
@pytest.mark.parametrize("label", ["Action:", "**Action:**\n", "4. Action:  ", "### Action"])
@pytest.mark.parametrize("action", [0.4, -0.4])
def test_a_number_in_a_bullet_is_read(label, mark, action):
    assert parse_action(f"Flows are steady.\n{label}\n{mark}{action}\n") == action


@pytest.mark.parametrize(
    ("reply", "action"),
    [("Action:\n− 0.4", -0.4), ("Action:\n• Sell 0.4", -0.4), ("Action:\n- 0.4\n- -0.2", None)],
)
def test_what_only_looks_like_a_bullet_of_one_size(reply, action):
    assert parse_action(reply) == action


@pytest.mark.parametrize(
    ("text", "then", "now"), [(APART[0], 0.4, None), ("Action:\n• 0.4", None, 0.4)]
)
def test_a_reply_that_was_stored_earlier_keeps_its_reading(text, then, now):
    origin = {"server": "other"}
    assert read_action(Reply(text, "stop", {}, origin), "text") == then
    assert read_action(Reply(text, "stop", {}, {**origin, "strict": True}), "text") == now


def targets_of(text, **origin):
    found = read_targets(Reply(text, "stop", {}, origin), dict.fromkeys(["BTC", "ETH"]), "json")
    return None if found.targets is None else list(found.targets)


@pytest.mark.parametrize(
    "more",
    [
        '"side": "short"',
        '"sides": {"BTC": "long", "ETH": "short"}',
        '"orders": {"ETH": "sell"}',
        '"short": ["ETH"]',
        '"detail": {"ETH": {"confidence": 0.8, "side": "short"}}',
        '"reasoning": "I am long BTC, and take a short position in ETH."',
    ],
)
def test_weights_are_never_traded_against_their_words(more):
    text = f'{{"weights": {{"BTC": 0.3, "ETH": 0.2}}, {more}}}'
    assert targets_of(text) is None
    assert targets_of(text, server="stored earlier") == [0.3, 0.2]


@pytest.mark.parametrize(
    "more",
    [
        '"sides": {"BTC": "long", "ETH": "short"}',
        '"reasoning": "Long BTC, short ETH. I sell BTC down to 0.3, and will not short BTC."',
        '"reasoning": "BTC is short-term bullish, and I would short BTC if it fell."',
    ],
)
def test_weights_that_agree_with_their_words_are_traded(more):
    assert targets_of(f'{{"weights": {{"BTC": 0.3, "ETH": -0.2}}, {more}}}') == [0.3, -0.2]


@pytest.mark.parametrize(
    ("text", "position"),
    [
        ('{"rationale": "Flows are up.", "decision": "buy"}', 1),
        ('{"decision": "buy", "side": "short"}', None),
        ('{"decision": "sell"}\nOr, for the bold:\n{"decision": "buy"}', None),
    ],
)
def test_the_memory_agent_takes_no_position_against_its_words(text, position):
    assert read_answer(Reply(text, "stop"), []).position == position
