#pragma once

#include <nghttp2/nghttp2.h>

namespace stopbank::http {

// nghttp2 makes about twenty small allocations for each request, in bursts that overflow malloc's own cache.
nghttp2_mem* http2_memory();

}  // namespace stopbank::http
