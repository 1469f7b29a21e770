# Finds, compiles and links what PyTorch will, with the same initial cache, in a few seconds.
cmake_minimum_required(VERSION 3.18)
project(TorchbuildPreflight C CXX)

# A library, for the target's Python to load as it will load torch.
add_library(probe SHARED probe.cpp)
# Only for a program does the linker check the libraries' own needs, and PyTorch has one.
file(WRITE "${CMAKE_BINARY_DIR}/main.cpp" "extern \"C\" int probe(); int main() { return probe(); }\n")
add_executable(program "${CMAKE_BINARY_DIR}/main.cpp")
target_link_libraries(program PRIVATE probe)

if(USE_MPI)
  find_package(MPI REQUIRED)
  target_link_libraries(probe PUBLIC MPI::MPI_CXX ${CMAKE_DL_LIBS})
  target_compile_definitions(probe PRIVATE PROBE_MPI)
endif()

# PyTorch compiles with the compiler's flag and links this library by itself.
if(OpenMP_libomp_LIBRARY)
  target_compile_options(probe PRIVATE -fopenmp)
  target_link_libraries(probe PRIVATE "${OpenMP_libomp_LIBRARY}")
endif()

# Given only in a second run, so that a failure is known to be CUDA's.
if(DEFINED PROBE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES ${PROBE_CUDA_ARCHITECTURES})
  set(CMAKE_CUDA_STANDARD ${CMAKE_CXX_STANDARD})
  set(CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS} $ENV{CUDAFLAGS} $ENV{TORCH_NVCC_FLAGS}")
  enable_language(CUDA)
  add_executable(cuda_probe cuda_probe.cu)
  # The HPC SDK and conda keep the maths libraries' headers outside the toolkit's own folder.
  target_include_directories(cuda_probe PRIVATE ${CMAKE_INCLUDE_PATH})
  if(USE_SYSTEM_NCCL)
    target_include_directories(cuda_probe PRIVATE "${NCCL_INCLUDE_DIRS}")
    target_link_libraries(cuda_probe PRIVATE "${NCCL_LIBRARIES}")
    target_compile_definitions(cuda_probe PRIVATE PROBE_NCCL)
  endif()
  if(USE_CUDNN)
    target_include_directories(cuda_probe PRIVATE "${CUDNN_INCLUDE_PATH}")
    target_link_libraries(cuda_probe PRIVATE "${CUDNN_LIBRARY_PATH}")
    target_compile_definitions(cuda_probe PRIVATE PROBE_CUDNN)
  endif()
endif()
