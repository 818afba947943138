import pytest
from helpers import FIXTURES, ROOT

import fsra
from fsra.errors import InputError

DEBATE = str(ROOT / "data/workspace/debate.toml")


def first_day(lab, strategy):
    return lab.run(strategy, regimes="reasoning").one().decisions[0].calls


def test_a_debate_is_unrolled_and_each_turn_hears_all_before_it(live):
    calls = first_day(live(), DEBATE)
    turns = ["bull_round_1", "bear_round_1", "bull_round_2", "bear_round_2", "risk_manager"]
    assert list(calls) == turns
    assert "The debate so far" not in calls["bull_round_1"].prompt
    for number, turn in enumerate(turns):
        heard = [other for other in turns if calls[other].report in calls[turn].prompt]
        assert heard == turns[:number]
    assert f"\nBear round 1: {calls['bear_round_1'].report}\n" in calls["risk_manager"].prompt
    assert '"Action:"' in calls["risk_manager"].prompt


def test_any_role_or_input_can_be_ablated_by_name(live):
    assert fsra.variants(DEBATE) == [DEBATE, f"{DEBATE}:no_bull", f"{DEBATE}:no_bear"]
    calls = first_day(live(), f"{DEBATE}:no_bull+no_news")
    assert list(calls) == ["bear_round_1", "bear_round_2", "risk_manager"]
    assert not {"debate", "articles"} & set(calls["bear_round_1"].prompt.split())
    assert "fact" not in first_day(live(), "fs_reasoning:no_fact")
    agent = fsra.load_agent(DEBATE)
    assert [own.variant for own in fsra.variants(agent)] == ["full", "no_bull", "no_bear"]
    with pytest.raises(InputError, match="Did you mean 'no_bear'"):
        fsra.load_agent(f"{DEBATE}:no_baer")


def test_a_profile_gives_all_rounds_of_a_role_another_model(live):
    calls = first_day(live(fsra.load_model("fake", roles={"bear": "other"})), DEBATE)
    assert [call.request.model.name for call in calls.values()] == ["fake", "other"] * 2 + ["fake"]


def test_an_agent_file_of_format_1_still_opens(live):
    agent = fsra.load_agent(str(FIXTURES / "format_1/agent.toml"))
    assert (agent.name, agent.weighs, agent.market_days) == ("panel", True, 5)
    assert first_day(live(), agent)["trade"].request.key.startswith("89c1598868948e34")


def test_a_file_as_windows_saves_it_gives_the_same_prompts(live, file):
    text = (ROOT / "data/workspace/debate.toml").read_text().replace("\n", " \r\n")
    saved = file(text, "Debate.TOML", "utf-8-sig")
    plain, other = (first_day(live(), str(path))["risk_manager"] for path in (DEBATE, saved))
    assert plain.prompt == other.prompt


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '[roles.a]\nprompt = "{newz}"',
            "roles.a: Unknown slot or role 'newz'. Did you mean 'news'",
        ),
        ('[roles.a]\nprompt = "{b}"\n[roles.b]\nprompt = "{a}"', "reads b, which comes later"),
        ('[roles.a]\npromt = "x"', "Did you mean 'prompt'"),
        ("[roles.a]", "needs either its `prompt`"),
        ('[roles.a]\nprompt = "x"\nrounds = 2', "the last role trades"),
        ('[roles.a]\nprompt = "x"\nrounds = 0', "Give 1 to 20"),
        ('[roles.a]\nprompt = "x"\nslots.all = ["a"]', "never uses the slot {all}"),
        ('[roles.a]\ntemplate = "absent"', "There is no template absent.txt"),
        ('[roles.news]\nprompt = "x"', "'news' is taken"),
        ("[roles]", "has no roles"),
        ("format = 2\n[roles]", "format 2"),
    ],
)
def test_a_mistake_in_the_file_is_named(file, text, message):
    with pytest.raises(InputError, match=message):
        fsra.load_agent(str(file(text, "agent.toml")))


@pytest.mark.parametrize("name", ["../private", "ABSOLUTE", "link", "linked/private"])
def test_a_template_cannot_leave_the_agent_s_folder(tmp_path, name):
    (tmp_path / "private.txt").write_text("A private note")
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/link.txt").symlink_to(tmp_path / "private.txt")
    (tmp_path / "theirs/linked").symlink_to(tmp_path)
    name = name.replace("ABSOLUTE", str(tmp_path / "private"))
    (tmp_path / "theirs/a.toml").write_text(f"[roles.t]\ntemplate = '{name}'")
    with pytest.raises(InputError, match="leads outside"):
        fsra.load_agent(str(tmp_path / "theirs/a.toml"))


@pytest.mark.parametrize(
    "slot",
    ["{ prices }", "{prices }", "{{ prices }}", "{prices:.2f}", "{prices[-1]}", "{prices!r}"],
)
def test_what_is_nearly_a_slot_is_refused(file, tmp_path, slot):
    with pytest.raises(InputError, match=r"Write \{prices\}"):
        fsra.Lab().run(str(file(f"[roles.t]\nprompt = '{slot}'", "a.toml")))
    file(f"{{news}}\n\n{slot}\n\n{{answer}}", "news_trade.txt")
    with pytest.raises(InputError, match=r"Write \{prices\}"):
        fsra.Lab(prompts=tmp_path).estimate("news_only")


def test_other_braces_in_a_prompt_are_text(file):
    text = '{prices} Say {"action": 0.3}, {action: 0.3}, { } or one of {buy, sell}.'
    agent = fsra.load_agent(str(file(f"[roles.t]\nprompt = '{text}'", "a.toml")))
    assert agent.texts["t"].startswith(text)


@pytest.mark.parametrize(
    "text",
    [
        "name = " + "[" * 5000 + "]" * 5000,
        "name = " + "{a = " * 5000 + "1" + "}" * 5000,
        "name" + ".a" * 200_000 + " = 1",
        "[name" + '."a"' * 200_000 + "]",
        "market_days = " + "9" * 5000,
        "#" * 6_000_000,
    ],
    ids=range(6),
)
def test_a_file_past_the_limits_is_refused(file, text):
    with pytest.raises(InputError, match=r"too deeply|not valid TOML|too large"):
        fsra.load_agent(str(file(text, "a.toml")))
