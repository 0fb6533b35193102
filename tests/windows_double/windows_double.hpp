// Makes Wine as strict as Windows, for the program that links this. It replaces some of that program's imports.
//
// Sections and copy-on-write views are charged to a commit limit, handles need the documented rights, timeouts end on
// a 15.6 ms tick, and a job may refuse children. Breaking a rule of the documentation fails the call and is counted.
#pragma once

#include <cstdint>

namespace windows_double {

/// Lets this process commit only this many more bytes for sections and views. A negative number means no limit.
void limit_commit(std::int64_t bytes);
/// Makes CreateProcessW fail when it is asked to put the child in a job.
void refuse_jobs(bool refuse);
/// Makes VirtualProtect fail, as security software may.
void refuse_patches(bool refuse);
/// Makes GetFinalPathNameByHandleW fail when it is asked for a drive letter, as it does on a RAM disk.
void hide_drive_letters(bool hide);
/// Treats the handle as one on which another thread's call waits. Windows would not return from asking for its name.
void mark_busy(void* handle);
/// Returns how many rules have been broken since the last call.
int take_violations();

}  // namespace windows_double
