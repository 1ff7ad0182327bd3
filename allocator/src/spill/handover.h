// Hands a spill file to the node's encryptor, or to the wiper of `oakum run`. See abi/segment.h.
#pragma once

#include "os/file.h"

namespace oakum::os::handover {

// Sends the request, but only to root. On failure the socket is not open, and has the errno.
File ask_encryptor(const Path& socket_path, const File& file);
// The device; or not open, with the refusal's errno, or with EINPROGRESS if no answer has come.
// Anything but one of the encryptor's dm-crypt devices is ENOTBLK.
File await_device(const File& socket, Millis patience);

// The file is overwritten once this process, and all that it forks from now on, have ended or made
// an exec. Nothing is sent to a socket of another user's, except root's.
void give_to_wiper(View socket_name, const File& file);

}  // namespace oakum::os::handover
