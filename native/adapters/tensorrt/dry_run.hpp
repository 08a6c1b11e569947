// Dry runs send one request through a short-lived owner that holds no memory.
#pragma once

#include "core/owner.hpp"

namespace allocscope::tensorrt {

// What a dry run's owner handed to its backend. A request that it refused leaves zeros.
struct DryRunTrail {
  uint64_t last_allocation_id = 0;  // counting from 1
  uint64_t last_release_id = 0;     // the id that the owner's ledger had for the freed block
  uint64_t last_stream = 0;
};

struct DryRun {
  Counters counters;
  DryRunTrail trail;
};

// Throws std::invalid_argument for a line other than 8, 10 and 11.
OwnerOptions owner_options(int line);

// One allocation through the line's virtual table.
DryRun dry_run(int line, uint64_t size, uint64_t alignment);
// Attach, allocate, release and detach. A stream of 0 makes the calls synchronous.
DryRun ledger_dry_run(int line, uint64_t size, uint64_t alignment, const char* target_name,
                      uint64_t stream);

}  // namespace allocscope::tensorrt
