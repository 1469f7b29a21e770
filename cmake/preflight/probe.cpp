// Names the MPI library that the loader chose. It calls nothing that needs a launcher.
#ifdef PROBE_MPI
#include <mpi.h>

#include <dlfcn.h>
#endif

#include <condition_variable>
#include <exception>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

// Never called. It needs the symbols of libstdc++ that PyTorch needs and that came late.
__attribute__((visibility("default"))) std::string* like_pytorch(std::condition_variable& signal,
    std::unique_lock<std::mutex>& lock, std::vector<std::string>& texts, std::size_t count) noexcept {
  try {
    signal.wait(lock);
    texts.back().replace(0, 1, texts.front());
    return texts.get_allocator().allocate(count);
  } catch (const std::exception&) {
    std::exception_ptr problem = std::current_exception();
    return nullptr;
  }
}

extern "C" __attribute__((visibility("default"))) int probe() {
  int threads = 0;
#pragma omp parallel num_threads(2) reduction(+ : threads)
  threads += 1;
  std::stringstream line;
  line << "probe threads=" << threads;

#ifdef PROBE_MPI
  char version[MPI_MAX_LIBRARY_VERSION_STRING];
  int length = 0;
  MPI_Get_library_version(version, &length);
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&PMPI_Init), &info);
  line << " library=" << (info.dli_fname ? info.dli_fname : "");
#endif
  std::cout << line.str() << std::endl;
  return 0;
}
