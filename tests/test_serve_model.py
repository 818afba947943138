"""What `make serve` starts, with a stand-in that prints its arguments for a finished build."""

import os
import subprocess

import pytest
from helpers import ROOT
from jinja2 import Template


@pytest.fixture
def serve(tmp_path):
    for folder in ("tools/ready", "llama_cpp_python-0.3.38", "build/bin"):
        (tmp_path / folder).mkdir(parents=True)
    server = tmp_path / "build/bin/llama-server"
    server.write_text('#!/bin/sh\necho "$@"\n')
    server.chmod(0o755)

    def start(model, **settings):
        (tmp_path / f"{model}-q8_0.gguf").touch()
        env = {"PATH": os.environ["PATH"], "FSRA_MODEL_DIR": str(tmp_path), "MODEL": model}
        command = ["bash", ROOT / "scripts/serve_model.sh"]
        return subprocess.run(command, env=env | settings, capture_output=True, text=True)

    return start


@pytest.mark.parametrize("model", ["smollm2-360m", "smollm2-1.7b", "smollm3-3b"])
def test_each_recorded_model_is_served_on_loopback_under_its_profiles_name(serve, model):
    started = serve(model)
    assert (started.returncode, started.stderr) == (0, "")
    assert f"--alias {model} --host 127.0.0.1 --port 8080" in started.stdout
    assert ("smollm3.jinja" in started.stdout) == (model == "smollm3-3b")


def test_fast_kernels_still_serves_on_one_thread_with_a_note(serve):
    started = serve("smollm3-3b", FAST_KERNELS="1")
    assert started.returncode == 0
    assert "--parallel 12 --ctx-size 36864 --threads 1" in started.stdout
    assert "llama.cpp's own kernels" in started.stderr


def test_an_unknown_model_is_refused_with_the_known_ones(serve):
    started = serve("other")
    assert started.returncode == 1
    assert "Set MODEL to smollm2-360m, smollm2-1.7b or smollm3-3b" in started.stderr


def test_the_template_adds_tools_and_changes_no_recorded_prompt():
    render = Template((ROOT / "scripts/smollm3.jinja").read_text()).render
    asked = [{"role": "user", "content": "Hi"}]
    assert render(messages=asked, add_generation_prompt=True) == (
        "<|im_start|>system\n## Metadata\n\nReasoning Mode: /no_think\n\n<|im_end|>\n"
        "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n"
    )
    call = {"function": {"name": "price", "arguments": "{}"}}
    asked += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "7"}]
    prompt = render(messages=asked, tools=[{"function": {"name": "price"}}])
    assert '<tools>\n{"name": "price"}\n</tools>' in prompt
    assert '<tool_call>\n{"name": "price", "arguments": {}}\n</tool_call><|im_end|>' in prompt
