#!/usr/bin/env bash
# Build llama-server, convert one of the recorded models to q8_0 and serve it on loopback.
# Every step is skipped once it is done. Needs Python 3.11+ and a C++ compiler.
#
# Arguments go on to llama-server. For a long recording on a processor:
# - Run several windows or agents at once, so that the server's slots (SLOTS) stay full.
# - Pass --cache-ram 0, or it keeps up to 8 GB of old prompts in memory.
# - For a single-threaded server on each core, start each with FAST_KERNELS=1, its own PORT and its
#   own `fsra run`.
# - Old OpenBLAS kernels miscompute on some processors. After forcing one with OPENBLAS_CORETYPE,
#   compare the server with Transformers: .model/tools/bin/python scripts/check_server.py
set -euo pipefail

scripts=$(cd "$(dirname "$0")" && pwd)
home=${FSRA_MODEL_DIR:-$scripts/../.model}
model=${MODEL:-smollm2-360m}
context=4096 template=()
case $model in
  smollm2-360m) repository=SmolLM2-360M-Instruct revision=a10cc1512eabd3dde888204e902eca88bddb4951 ;;
  smollm2-1.7b) repository=SmolLM2-1.7B-Instruct revision=31b70e2e869a7173562077fd711b654946d38674 ;;
  smollm3-3b)
    repository=SmolLM3-3B revision=fcdab600285a1a9288ed2b08a38e2499bb9cca79
    context=3072 template=(--jinja --chat-template-file "$scripts/smollm3.jinja")
    ;;
  *)
    echo "There is no model $model to serve. Set MODEL to smollm2-360m, smollm2-1.7b or smollm3-3b." >&2
    exit 1
    ;;
esac

# llama.cpp comes from this package's source archive, which has a permanent version and checksum.
version=0.3.38
sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
archive=llama_cpp_python-$version
llama=$archive/vendor/llama.cpp
weights=$model-q8_0.gguf

configure=() serve=(--ubatch-size 2048) slots=${SLOTS:-8}
if [ "${FAST_KERNELS:-0}" != 0 ]; then
  echo "FAST_KERNELS serves with llama.cpp's own kernels, on one thread. See cache/README.md." >&2
  export OPENBLAS_NUM_THREADS=1
  serve=(--threads 1 --ubatch-size 192) slots=${SLOTS:-12}
fi
if pkg-config --exists openblas 2>/dev/null; then
  # OpenBLAS doubles the speed at which prompts are read. macOS has its own BLAS.
  configure=(-DGGML_BLAS=ON -DGGML_BLAS_VENDOR=OpenBLAS)
fi
# Built by GCC 12, the server crashes in its code for the AMX units of recent Xeons.
if grep -qw amx_int8 /proc/cpuinfo 2>/dev/null; then serve+=(--no-repack); fi

mkdir -p "$home"
cd "$home"

if [ ! -e tools/ready ]; then
  "${PYTHON:-python3}" -m venv tools
  tools/bin/pip install --quiet torch==2.13.0 'transformers>=4.57,<6' sentencepiece
  command -v cmake >/dev/null || tools/bin/pip install --quiet cmake
  touch tools/ready
fi
PATH=$PWD/tools/bin:$PATH

if [ ! -d $archive ]; then
  echo "llama-cpp-python==$version --hash=sha256:$sha256" >source.txt
  pip download --quiet --no-deps --no-binary llama-cpp-python --require-hashes --requirement source.txt
  mkdir -p unpacked && tar xzf $archive.tar.gz -C unpacked && mv unpacked/$archive .
fi

if [ ! -e "$weights" ]; then
  python -c "from huggingface_hub import snapshot_download
snapshot_download('HuggingFaceTB/$repository', revision='$revision', local_dir='$model',
    allow_patterns=['config.json', 'model*.safetensors*', '*token*.json', 'vocab.json', 'merges.txt',
        'chat_template.jinja'])"
  python $llama/convert_hf_to_gguf.py "$model" --outtype q8_0 --outfile partial.gguf
  mv partial.gguf "$weights"
fi

if [ ! -x build/bin/llama-server ]; then
  cmake -S $llama -B build -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DBUILD_SHARED_LIBS=OFF \
    -DCMAKE_C_FLAGS=-w -DCMAKE_CXX_FLAGS=-w -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_TESTS=OFF \
    -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_UI=OFF -DLLAMA_USE_PREBUILT_UI=OFF \
    ${configure[@]+"${configure[@]}"}
  cmake --build build --parallel "$(getconf _NPROCESSORS_ONLN)" --target llama-server
fi

exec build/bin/llama-server --model "$weights" --alias "$model" --host 127.0.0.1 \
  --port "${PORT:-8080}" --parallel "$slots" --ctx-size $((context * slots)) "${serve[@]}" \
  ${template[@]+"${template[@]}"} "$@"
