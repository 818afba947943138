# Read inside llama.cpp's build. Deferred, because its targets do not exist yet.
set(FAST_KERNELS ${CMAKE_CURRENT_LIST_DIR}/kernels.cpp)
cmake_language(DEFER CALL target_sources ggml-cpu PRIVATE ${FAST_KERNELS})
cmake_language(DEFER CALL target_link_options llama-server PRIVATE
  LINKER:--wrap=llamafile_sgemm,--wrap=ggml_compute_forward_flash_attn_ext)
