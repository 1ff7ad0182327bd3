// Stands in front of libstdc++'s configuration, so that std::string's code is compiled into the
// program, with hooks, instead of being taken from the library. Its assertion mode does the same.
#include_next <bits/c++config.h>

#undef _GLIBCXX_EXTERN_TEMPLATE
#define _GLIBCXX_EXTERN_TEMPLATE -1  // NOLINT(bugprone-macro-parentheses)
