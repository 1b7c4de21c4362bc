// An ordinary program that knows nothing of Weft, and loads ./plugin.so twice.
#include <iostream>

#include <dlfcn.h>

int main() {
  int threads = 0;
#pragma omp parallel num_threads(2) reduction(+ : threads) default(none)
  ++threads;

  for (int time = 0; time < 2 && threads > 0; ++time) {
    void* plugin = dlopen("./plugin.so", RTLD_NOW);
    if (plugin == nullptr) {
      std::cerr << dlerror() << "\n";
      return 1;
    }
    std::cout << reinterpret_cast<int (*)()>(dlsym(plugin, "compute"))() << "\n";
    dlclose(plugin);
  }
}
