#include "Support/Crc32c.h"

#include <gtest/gtest.h>

namespace lathe {

TEST(Crc32c, GivesTheStandardCheckValue) { EXPECT_EQ(crc32c("123456789"), 0xe3069283); }

TEST(Crc32c, ContinuesFromAnyPoint) {
  const StringRef text = "a text that is longer than a few words of eight bytes";
  for (size_t cut = 0; cut <= text.size(); ++cut)
    EXPECT_EQ(crc32c(text.drop_front(cut), crc32c(text.take_front(cut))), crc32c(text));
}

} // namespace lathe
