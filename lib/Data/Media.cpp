#include "Data/Media.h"

#include "Support/Error.h"

#include <dlfcn.h>

namespace lathe {

const Media &media() {
  // It is found through the run path of the program or library that this is linked into.
  static const Media *const loaded = [] {
    void *module = dlopen("liblathe-media.so", RTLD_NOW | RTLD_LOCAL);
    const void *table = module ? dlsym(module, "lathe_media_v1") : nullptr;
    LATHE_REQUIRE(table,
                  "images and sound are read with GraphicsMagick and libsndfile; install them, "
                  "or give the data as an .npz file (",
                  dlerror(), ")");
    return static_cast<const Media *>(table);
  }();
  return *loaded;
}

} // namespace lathe
