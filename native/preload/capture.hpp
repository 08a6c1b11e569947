// The recording of a process that `allocscope run` started, from its start or fork to its end.
#pragma once

namespace allocscope::preload {

// False in a child of vfork, which shares its parent's memory, and where nothing is recorded.
bool is_recorded_process();
// Takes the last sample and closes the recording. Not for signal handlers.
void end_recording();

}  // namespace allocscope::preload
