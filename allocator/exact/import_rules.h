// What a function without hooks or a wrapper is taken to do with its arguments.
#pragma once

#include "base/text.h"

namespace oakum::exact {

// A rule has a letter for each argument, up to the last that matters.
enum Use : char {
  kIgnores = '-',
  kReadsString = 's',
  kReadsNumber = 'd',  // from a string, which may go on for much longer
  kReadsBlock = 'b',   // whose size is the next argument
  kReadsLinks = 'l',   // the two pointers at the start of a list's node
  kUpdatesLinks = 'L',
  kReadsNode = 'n',  // the four words at the start of a tree's node
  kUpdatesNode = 'N',
  kUpdatesLock = 'M',  // of the size of a mutex
  kBorrows = 'x',      // does anything with it, now or later
  kBorrowsAll = 'X',   // the same with what it points to
};

// `library` is the name of the file that defines `function`. An empty rule needs no watching.
const char* rule_for(View function, View library);

}  // namespace oakum::exact
