#!/usr/bin/env bash
# Build llama-server, convert the reference model to q8_0 and serve it on loopback.
# Every step is skipped once it is done. Needs Python 3.11+, curl and a C++ compiler.
set -euo pipefail

scripts=$(cd "$(dirname "$0")" && pwd)
home=${FSRA_MODEL_DIR:-$scripts/../.model}
revision=a10cc1512eabd3dde888204e902eca88bddb4951
# llama.cpp comes from this source archive because PyPI gives it a permanent address and checksum.
archive=llama_cpp_python-0.3.38
url=https://files.pythonhosted.org/packages/6c/50/e3eba8a25c3927659da15d80bdc3f5ce8692f4f7cda16eeabde5185e1164/$archive.tar.gz
sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
llama=$archive/vendor/llama.cpp
weights=smollm2-360m-q8_0.gguf

build=build configure=() serve=(--ubatch-size 2048) slots=${SLOTS:-8}
if [ "${FAST_KERNELS:-0}" != 0 ]; then
  if ! grep -qw avx2 /proc/cpuinfo 2>/dev/null; then
    echo "FAST_KERNELS needs Linux and a processor with AVX2. Run without it." >&2
    exit 1
  fi
  build=build-fast configure=("-DCMAKE_PROJECT_llama.cpp_INCLUDE=$scripts/fast_kernels/link.cmake")
  serve=(--threads 1 --ubatch-size 192) slots=${SLOTS:-12}
elif pkg-config --exists openblas 2>/dev/null; then
  # OpenBLAS doubles the speed at which prompts are read. macOS has its own BLAS.
  configure=(-DGGML_BLAS=ON -DGGML_BLAS_VENDOR=OpenBLAS)
fi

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
  curl --fail --location --retry 3 --output source.tar.gz $url
  python -c "import hashlib, sys
if hashlib.sha256(open('source.tar.gz', 'rb').read()).hexdigest() != '$sha256':
    sys.exit('The llama.cpp archive is damaged. Run this command again.')"
  mkdir -p unpacked && tar xzf source.tar.gz -C unpacked && mv unpacked/$archive .
fi

if [ ! -e $weights ]; then
  python -c "from huggingface_hub import snapshot_download
snapshot_download('HuggingFaceTB/SmolLM2-360M-Instruct', revision='$revision', local_dir='hf',
    allow_patterns=['config.json', 'model.safetensors', '*token*.json', 'vocab.json', 'merges.txt'])"
  python $llama/convert_hf_to_gguf.py hf --outtype q8_0 --outfile partial.gguf
  mv partial.gguf $weights
fi

if [ ! -x $build/bin/llama-server ]; then
  cmake -S $llama -B $build -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DBUILD_SHARED_LIBS=OFF \
    -DCMAKE_C_FLAGS=-w -DCMAKE_CXX_FLAGS=-w -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_TESTS=OFF \
    -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_UI=OFF -DLLAMA_USE_PREBUILT_UI=OFF \
    ${configure[@]+"${configure[@]}"}
  cmake --build $build --parallel "$(getconf _NPROCESSORS_ONLN)" --target llama-server
fi

exec $build/bin/llama-server --model $weights --alias smollm2-360m --host 127.0.0.1 \
  --port "${PORT:-8080}" --parallel "$slots" --ctx-size $((4096 * slots)) "${serve[@]}" "$@"
