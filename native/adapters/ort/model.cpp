#include "adapters/ort/model.hpp"

#include <array>
#include <climits>
#include <cstdlib>
#include <map>
#include <set>

#include "core/fork_safe_mutex.hpp"
#include "core/journal.hpp"

namespace allocscope::ort {
namespace {

// A new model gets the first name that no other has: the short, the longer, or a numbered one.
const Model& find_or_add(const std::string& key, const Model& wanted, const std::string& longer) {
  struct Models {
    ForkSafeMutex mutex;
    std::map<std::string, Model> by_key;
    std::set<std::string> names;
  };
  static Models& models = *new Models;
  const std::lock_guard guard(models.mutex);
  const auto [entry, is_new] = models.by_key.try_emplace(key, Model{"", wanted.source});
  std::string& name = entry->second.name;
  const std::string numbered = longer + " #" + std::to_string(models.by_key.size());
  for (const std::string& choice : {wanted.name, longer, numbered}) {
    if (name.empty() && models.names.insert(choice).second) name = choice;
  }
  return entry->second;
}

std::string last_parts(std::string_view path, int count) {
  size_t start = path.size();
  for (; count > 0 && start != std::string_view::npos && start > 0; --count) {
    start = path.rfind('/', start - 1);
  }
  return std::string(path.substr(start + 1));  // from 0 where there are no more slashes
}

}  // namespace

const Model& Model::of_file(const char* path) {
  std::array<char, PATH_MAX> buffer{};
  const std::string real = realpath(path, buffer.data()) == nullptr ? path : buffer.data();
  // A link keeps its own name, as in a model hub's cache, where the files are named by their
  // hashes.
  const std::string_view given = path;
  const std::string folder(given.substr(0, given.rfind('/') + 1));
  const char* real_folder = realpath(folder.empty() ? "." : folder.c_str(), buffer.data());
  const std::string name = last_parts(given, 1);
  return find_or_add(real, {name, real_folder == nullptr ? real : real_folder + ("/" + name)},
                     last_parts(given, 2));
}

const Model& Model::of_bytes(std::string_view bytes) {
  // A few hundred pieces tell models apart, and leave the pages of a mapped one mostly untouched.
  constexpr size_t kPieces = 256;
  constexpr size_t kPieceBytes = 256;
  size_t hash = bytes.size();
  for (size_t at = 0; at < bytes.size(); at += std::max(kPieceBytes, bytes.size() / kPieces)) {
    hash = (hash * 31) + std::hash<std::string_view>{}(bytes.substr(at, kPieceBytes));
  }
  const std::string size = std::to_string(bytes.size());
  Journal::instance().note("{\"model_bytes\":[" + size + "]}");
  return find_or_add(std::to_string(hash), {"model", "model from " + size + " bytes"}, "model");
}

void allocate_for(const Model* model) {
  Journal::heap_labels().model = model == nullptr ? nullptr : model->source.c_str();
}

}  // namespace allocscope::ort
