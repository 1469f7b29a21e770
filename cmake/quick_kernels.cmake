# The quick profile optimises the GPU's code only as far as ptxas needs: on wholly unoptimised reductions it crashes.
# The flags go on files, since nvcc takes no second level, and one file of CUTLASS kernels is four times slower with them.
function(torchbuild_optimise_kernels_less)
  set(kernels "")
  if(TARGET torch_cuda)
    get_target_property(kernels torch_cuda SOURCES)
    list(FILTER kernels INCLUDE REGEX "\\.cu$")
    list(FILTER kernels EXCLUDE REGEX "RowwiseScaledMM\\.cu$")
  endif()
  if(kernels)
    set_property(SOURCE ${kernels} TARGET_DIRECTORY torch_cuda APPEND PROPERTY COMPILE_OPTIONS -Xcicc=-O1 -Xptxas=-O0)
  endif()
  list(LENGTH kernels count)
  torchbuild_report(quick_kernels ${count})
endfunction()

cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL torchbuild_optimise_kernels_less)
