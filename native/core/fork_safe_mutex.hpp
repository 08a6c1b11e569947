#pragma once

#include <mutex>

namespace allocscope {

// A mutex that is held across fork, so that the child never finds it locked by a thread that no
// longer exists. It comes before the journal's locks in the order of locking.
class ForkSafeMutex : public std::mutex {
 public:
  ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();
};

}  // namespace allocscope
