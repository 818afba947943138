"""A stand-in for a model server, on loopback. Its replies are scripted and say so."""

import hashlib
import json
import re
import secrets
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def tag(prompt):
    return hashlib.sha256(prompt.encode()).hexdigest()[:12]


def scripted(prompt):
    """A reply that depends on every character of the prompt, so any change shows downstream."""
    number = int(tag(prompt), 16)
    action = (number % 21 - 10) / 10
    if '"rationale"' in prompt:
        words = {"decision": ("buy", "sell", "hold")[number % 3]}
        cited = [int(shown) for shown in re.findall(r"<note id=(\d+)", prompt)[-2:]]
        return json.dumps({"rationale": f"Scripted {tag(prompt)}.", "cited": cited, **words})
    if '"outlook"' in prompt:
        return json.dumps({"outlook": ("bullish", "bearish", "neutral")[number % 3]})
    if "one JSON object" in prompt:
        return json.dumps({"fact_weight": 0.7, "subjectivity_weight": 0.3, "action": action})
    if '"Action:"' in prompt:
        return (
            f"Scripted {tag(prompt)}.\nFact weight: 0.6\nSubjectivity weight: 0.4\nAction: {action}"
        )
    return f"Scripted report {tag(prompt)}."


def completion(body, text=None, finish="stop", usage=None, **message):
    prompt = body["messages"][0]["content"]
    text = scripted(prompt) if text is None else text
    return {
        "model": body["model"],
        "choices": [{"message": {"content": text, **message}, "finish_reason": finish}],
        "usage": usage or {"prompt_tokens": len(prompt) // 3, "completion_tokens": 20},
    }


def example_of(schema, definitions=None):
    """A value that fits a JSON schema. Numbers are random, so that only a replay repeats them."""
    definitions = definitions or schema.get("$defs", {})
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    schema = schema.get("anyOf", [schema])[0]
    if "enum" in schema:
        return secrets.choice(schema["enum"])
    if schema.get("type") == "object":
        parts = schema.get("properties", {})
        return {name: example_of(part, definitions) for name, part in parts.items()}
    simple = {"integer": 3, "string": "SYN", "array": [], "boolean": True}
    return simple.get(schema.get("type"), secrets.randbelow(2001) / 1000 - 1)


def with_tools(body, _=None):
    """Answers an outside agent in either API: it calls a tool once, and then gives a number."""
    is_chat, id_ = "messages" in body, secrets.token_hex(8)
    talk = json.dumps(body["messages" if is_chat else "input"])
    tools = [tool.get("function", tool) for tool in body.get("tools", [])]
    form = body.get("response_format", {}).get("json_schema") or body.get("text", {}).get("format")
    text, call = json.dumps(example_of((form or {}).get("schema", {}))), None
    if tools and "call_id" not in talk:
        arguments = json.dumps(example_of(tools[0]["parameters"]))
        call = {"name": tools[0]["name"], "arguments": arguments}
    if is_chat:
        message = {"role": "assistant", "content": None if call else text}
        if call:
            message["tool_calls"] = [{"id": f"call_{id_}", "type": "function", "function": call}]
        finish = "tool_calls" if call else "stop"
        return {
            **{"id": id_, "object": "chat.completion", "created": 1, "model": body["model"]},
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
        }
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "role": "assistant", "content": [part]}
    if call:
        item = {"type": "function_call", "call_id": f"call_{id_}", **call}
    return {
        **{"id": id_, "object": "response", "created_at": 1, "model": body["model"]},
        **{"status": "completed", "instructions": body.get("instructions"), "tools": []},
        **{"tool_choice": "auto", "parallel_tool_calls": True},
        "output": [{"id": f"item_{id_}", "status": "completed", **item}],
        "usage": {
            **{"input_tokens": 100, "output_tokens": 20, "total_tokens": 120},
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def error(status, message="No.", headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers or {}


DROP = object()


class Drip(bytes):
    """A whole HTTP response, which is sent a byte at a time."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def send(self, status, content, headers=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.send(*self.server.get(self.path))

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.keys.add(self.headers["Authorization"])
        if self.path == "/v1/embeddings":
            server.embedded += body["input"]
            vectors = [
                [b - 128 for b in hashlib.sha256(t.encode()).digest()] for t in body["input"]
            ]
            data = [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]
            return self.send(200, {"data": data, "usage": {"prompt_tokens": len(data)}})
        if self.path not in ("/v1/chat/completions", "/v1/responses"):
            return self.send(404, b"404 page not found")
        with server.lock:
            server.requests.append(body)
            server.last_headers = self.headers
            number = len(server.requests)
            server.active += 1
            server.peak = max(server.peak, server.active)
        time.sleep(server.latency)
        answer = server.respond(body, number) or completion(body)
        with server.lock:
            server.active -= 1
        if answer is DROP:
            self.close_connection = True
        elif isinstance(answer, Drip):
            for byte in answer:
                self.wfile.write(bytes([byte]))
                time.sleep(0.002)
        else:
            self.send(*(answer if isinstance(answer, tuple) else (200, answer)))


class FakeServer(ThreadingHTTPServer):
    """Set `respond(body, number)` to answer with something other than the scripted reply."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, latency=0.0):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url, self.latency = f"{self.root}/v1", latency
        self.requests, self.keys, self.lock = [], set(), threading.Lock()
        self.active = self.peak = 0
        self.last_headers = None
        self.embedded = []
        self.models = ["fake", "other"]
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def respond(self, body, number):
        return None

    def get(self, path):
        if path != "/v1/models":
            return 404, b"404 page not found"
        return 200, {"data": [{"id": name} for name in self.models]}

    @property
    def prompts(self):
        return [body["messages"][0]["content"] for body in self.requests]

    def handle_error(self, request, client_address):
        pass  # clients hang up on purpose

    def __exit__(self, *_):
        self.shutdown()
        with suppress(OSError):
            self.server_close()
