"""Compare a running reference server with Transformers, on the same q8_0 weights.

Run it with the Python that `make serve` set up, and with the same MODEL and PORT:
.model/tools/bin/python scripts/check_server.py
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

ROOT = Path(__file__).resolve().parents[1]
MODEL = os.environ.get("MODEL", "smollm2-360m")
WEIGHTS = Path(os.environ.get("FSRA_MODEL_DIR", ROOT / ".model")) / MODEL
LENGTHS = (200, 600, 1300)  # characters of each prompt
LIMIT = 0.5  # llama.cpp's own kernels round to 8 and 16 bits, which moves a log-probability too


def complete(prompt: list[int]) -> list[dict[str, Any]]:
    body = json.dumps({"prompt": prompt, "n_predict": 24, "temperature": 0, "n_probs": 1})
    url = f"http://127.0.0.1:{os.environ.get('PORT', 8080)}/completion"
    with urlopen(Request(url, body.encode(), {"Content-Type": "application/json"})) as response:
        return json.load(response)["completion_probabilities"]


def round_to_q8_0(matrix: torch.Tensor) -> None:
    blocks = matrix.view(-1, 32)
    scale = blocks.abs().amax(1, keepdim=True) / 127
    steps = blocks * torch.where(scale > 0, 1 / scale, 0)
    blocks.copy_(steps.sign() * (steps.abs() + 0.5).floor() * scale.half().float())


@torch.no_grad()
def main() -> bool:
    tokenizer = AutoTokenizer.from_pretrained(WEIGHTS)
    text = (ROOT / "docs" / "statistics.md").read_text("utf-8")
    turn = "<|im_start|>user\n{}\nSummarise this.<|im_end|>\n<|im_start|>assistant\n"
    prompts = [tokenizer(turn.format(text[700 * n :][:k])).input_ids for n, k in enumerate(LENGTHS)]
    with ThreadPoolExecutor() as pool:  # at once, so that they share batches
        replies = list(pool.map(complete, prompts))
    model = AutoModelForCausalLM.from_pretrained(WEIGHTS, dtype=torch.float32)
    for matrix in model.parameters():
        if matrix.dim() == 2:
            round_to_q8_0(matrix)
    same, gaps = 0, []
    for prompt, reply in zip(prompts, replies, strict=True):
        tokens = torch.tensor([prompt + [token["id"] for token in reply]])
        logits = model(tokens, logits_to_keep=len(reply) + 1).logits[0, :-1]
        for token, expected in zip(reply, logits.log_softmax(-1), strict=True):
            same += int(expected.argmax()) == token["id"]
            gaps.append(abs(float(expected[token["id"]]) - token["logprob"]))
    print(f"{same} of {len(gaps)} tokens agree; log-probabilities differ by up to {max(gaps):.3f}.")
    return max(gaps) > LIMIT


if __name__ == "__main__":
    sys.exit(main())
