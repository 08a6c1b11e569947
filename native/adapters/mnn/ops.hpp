#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "adapters/mnn/library.hpp"
#include "core/owner.hpp"

namespace allocscope::mnn {

// The ops of one run, from the callbacks that MNN makes under Session_Debug. They are native so
// that a run needs no GIL: MNN holds its interpreter's lock while it calls them.
class OpLog {
 public:
  using Place = std::tuple<int64_t, uint64_t, uint64_t>;  // allocation id, offset, size
  // Start, end, name, type, and those of its outputs that lie in the owner's blocks.
  using Row = std::tuple<int64_t, int64_t, std::string, std::string, std::vector<Place>>;

  // Returns MNN's error code.
  int run(const Interpreter* interpreter, const Session* session);
  // Hears every Module that runs between these two.
  void listen();
  static void stop_listening();

  [[nodiscard]] std::vector<Row> rows(Owner& owner) const;

 private:
  struct Op {
    int64_t start = 0;
    int64_t end = 0;
    std::string name{};
    std::string type{};
    std::vector<Block> outputs{};
  };

  Callback before();
  Callback after();

  std::vector<Op> ops_;
};

}  // namespace allocscope::mnn
