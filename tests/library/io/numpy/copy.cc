// Reads each .npz file that it is given, and writes it again beside it, stored and compressed.
#include <string>

#include <weft/weft.h>

int main(int count, char** arguments) {
  for (int i = 1; i < count; ++i) {
    const std::string path = arguments[i];
    const auto arrays = weft::io::load_npz(path);
    weft::io::save_npz(path + ".stored", arrays);
    weft::io::save_npz(path + ".compressed", arrays, {.compressed = true});
  }
}
