// Has the Python probe look for holders: before a save that asks for them, and at the end.
#pragma once

#include "preload/python_api.hpp"

namespace allocscope::preload {

// The probe calls this with its function that searches, and again after each fork.
Object* offer_holders_from_python(Object* self, Object* function);

// For the end of the recording. It does nothing if Python can no longer run.
void let_probe_finish();

}  // namespace allocscope::preload
